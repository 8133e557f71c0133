"""A fitted policy tree. It can be loaded and asked without any numerical library."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from sparsebandits.core.errors import InputError, listed, printable
from sparsebandits.core.wording import money, number
from sparsebandits.files.atomic import write_atomically
from sparsebandits.trees.question import ORDERS, Part, Question, Relation, either, literal, named

FORMAT, DEEPEST = 1, 24
MISSING = "A value that is missing or new answers no, unless the step names it."
_KIND, _MOST_BYTES = "sparsebandits policy tree", 2**24


class Leaf(NamedTuple):
    """Gives the first of its `arms` that is on offer. That `share` of the rows came here."""

    arms: tuple[str | int, ...]
    share: float


class Split(NamedTuple):
    """It `buys` the features that its path has not, at a `cost` in all. The last is the one that it asks about."""

    question: Question
    buys: tuple[str | int, ...]
    cost: float
    yes: "Leaf | Split"
    no: "Leaf | Split"


def splits_in(node: Leaf | Split) -> list[Split]:
    """In the order in which they are numbered."""
    return [node, *splits_in(node.yes), *splits_in(node.no)] if isinstance(node, Split) else []


@dataclass(frozen=True, repr=False)
class PolicyTree:
    """A rule that a person can follow. Printing gives it as numbered steps, and a notebook shows its flowchart.

    `fit_tree` makes one. Its figures come from cross-validation: each row is scored by a tree that was grown in the
    same way without it.

    Attributes:
        value: Its mean reward, net of its costs.
        low: The lower end of a 95% interval for that.
        high: The upper end.
        cost: The mean cost of a decision: the features on its path, and its arm.
        single: The value of the best single arm, found in the same way; NaN if some arm cannot always be given.
        rows: How many rows it was fitted on.
    """

    _root: Leaf | Split
    value: float
    low: float
    high: float
    cost: float
    single: float
    rows: int
    #: A true label, an arm, and how many rows had both.
    _tally: tuple[tuple[str | int, str | int, int], ...] = ()

    @property
    def leaves(self) -> int:
        """The number of its paths."""
        return len(splits_in(self._root)) + 1

    def decide(
        self, context: Any = None, arms: Iterable[str | int] | None = None, *, read: Callable[[Any], Any] | None = None
    ) -> str | int:
        """The arm for one case, which is always the same.

        Args:
            context: A mapping, a Series or a vector of raw values. Without `read`, a feature that it lacks is missing.
            arms: Those that are on offer, if not all are. It then gives the best of them.
            read: Called once for each feature on the path that the context lacks. None means missing.
        """
        if read is not None and not callable(read):
            raise InputError("`read` must be a function that takes the name of a feature and gives its value.")
        ranked, offered = self._walk(context, read)[0].arms, None if arms is None else list(arms)
        if (arm := next((arm for arm in ranked if offered is None or arm in offered), None)) is None:
            raise InputError(f"The tree can give only {listed(ranked)} here, and none of those is on offer.")
        return arm

    def sql(self) -> str:
        """One CASE expression for SQLite that gives the same arms, from columns that are named as the features are.

        Lists must be stored as JSON. Text that `decide` refuses as a number is read by its leading digits.
        """
        return _sql(self._root, "") if isinstance(self._root, Split) else f"CASE WHEN 1 THEN {_sql(self._root, '')} END"

    def flowchart(self) -> str:
        """A picture in SVG that fits a sheet of A4 or letter paper."""
        from sparsebandits.trees.flowchart import flowchart  # which needs this file's records

        return flowchart(self._root)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON. That holds its questions and its figures, and no row of data.

        Args:
            path: The file, which `load` reads.
        """
        figures = {name: value if value == value else None for name, value in vars(self).items() if name[0] != "_"}
        document = {"kind": _KIND, "format": FORMAT, **figures, "tally": self._tally, "root": _as_json(self._root)}
        write_atomically(Path(path), json.dumps(document, indent=1).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The tree that `save` wrote.

        Args:
            path: Its file.
        """
        try:
            with Path(path).open("rb") as file:
                document = json.loads(file.read(_MOST_BYTES))
            if document["kind"] == _KIND and document["format"] > FORMAT:
                raise InputError(f"{path} is in format {document['format']}, from a newer sparsebandits. Upgrade.")
            figures = (document[name] for name in ("value", "low", "high", "cost", "single"))
            value, low, high, cost, single = (math.nan if own is None else float(own) for own in figures)
            tally = tuple((str(truth), str(arm), int(count)) for truth, arm, count in document["tally"])
            return cls(_from_json(document["root"], 0), value, low, high, cost, single, int(document["rows"]), tally)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            raise InputError(f"{path} does not hold a policy tree, or it is damaged.") from None

    def _walk(self, context: Any, read: Callable[[Any], Any] | None) -> tuple[Leaf, list[Split]]:
        """The leaf of a case, and the way there."""
        node, path, known = self._root, [], _by_name(context)
        while isinstance(node, Split):
            for name in (name for name in node.buys if str(name) not in known):
                alike = [value for key, value in known.items() if key.strip().lower() == str(name).strip().lower()]
                known[str(name)] = alike[0] if alike else read(name) if read else None
            path.append(node)
            node = node.yes if node.question.answer(known.get(str(node.question.feature))) else node.no
        return node, path

    def _steps(self) -> list[str]:
        """One or two sentences for each question."""
        splits = splits_in(self._root)
        places = {id(split): place for place, split in enumerate(splits, 1)}

        def then(node: Leaf | Split) -> str:
            return f"give {named(node.arms[0])}" if isinstance(node, Leaf) else f"go to step {places[id(node)]}"

        steps = []
        for split in splits:
            bought = f"Read {either([*map(str, split.buys)], 'and')}, for {money(split.cost)}. " if split.cost else ""
            steps.append(
                f"{places[id(split)]}. {bought}If {split.question}, {then(split.yes)}. Otherwise {then(split.no)}."
            )
        return [*steps, MISSING] if steps else [f"Always {then(self._root)}. No question was shown to do better."]

    def _worth(self) -> str:
        """What it earns."""
        what = f"It {'nets' if self.cost else 'earns'} {number(self.value)} a decision"
        interval = "" if math.isnan(self.low) else f" (95% interval: {number(self.low)} to {number(self.high)})"
        text = f"{what}{interval}, on rows that it was not fitted on."
        if isinstance(self._root, Split) and not math.isnan(self.single):
            text += f" The best single arm earns {number(self.single)}."
        return text + f" A decision costs {money(self.cost)} on average." * bool(self.cost)

    def _outcomes(self) -> list[str]:
        """What it did with each true label, on the same rows."""
        found = []
        for truth in dict.fromkeys(truth for truth, *_ in self._tally):
            own = {f"{named(arm)} to {count:,}": count for label, arm, count in self._tally if label == truth}
            found.append(f"Of {sum(own.values()):,} whose truth was {named(truth)}, it gave {either([*own], 'and')}.")
        return found

    def _repr_svg_(self) -> str:
        return self.flowchart()

    def __repr__(self) -> str:
        return "\n".join(map(printable, [*self._steps(), "", self._worth(), *self._outcomes()]))


def _by_name(context: Any, prefix: str = "") -> dict[str, Any]:
    """A file cannot tell the feature 1 from "1", so names are text. A nested mapping has a feature for each leaf."""
    if isinstance(context, str | bytes) or not isinstance(context, Iterable | None) or getattr(context, "ndim", 1) != 1:
        raise InputError("The context must be one case: a mapping, a Series or a vector.")
    found: dict[str, Any] = {}
    for name, value in () if context is None else context.items() if hasattr(context, "items") else enumerate(context):
        found |= _by_name(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return found


def _sql(node: Leaf | Split, indent: str) -> str:
    if isinstance(node, Leaf):
        return literal(node.arms[0])
    lines, inner = ["CASE"], indent + "  "
    while isinstance(node, Split):
        lines.append(f"{inner}WHEN {node.question.sql()} THEN {_sql(node.yes, inner)}")
        node = node.no
    return "\n".join([*lines, f"{inner}ELSE {_sql(node, inner)}", f"{indent}END"])


def _as_json(node: Leaf | Split) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return node._asdict()
    usual = Question._field_defaults
    asked = {key: value for key, value in node.question._asdict().items() if key not in usual or value != usual[key]}
    return node._asdict() | {"question": asked, "yes": _as_json(node.yes), "no": _as_json(node.no)}


def _from_json(node: Mapping[str, Any], depth: int) -> Leaf | Split:
    """Whatever is wrong raises an error that `load` explains. What passes is safe to put in SQL."""
    if "arms" in node:
        first, *others = _names(node["arms"])
        return Leaf((first, *others), float(node["share"]))
    asked = Question(**node["question"])
    (feature,), (before, after) = _names([asked.feature]), map(str, asked.unit)
    texts = [tuple(map(str, own)) for own in (asked.spellings, asked.words)]
    replacements = tuple((str(old), str(new)) for old, new in asked.replacements)
    is_text = asked.relation in ("one of", "has")
    is_sound = asked.part in get_args(Part) and asked.relation in get_args(Relation) and math.isfinite(asked.bound)
    is_sound &= asked.dates in ("", *ORDERS)
    if depth > DEEPEST or not is_sound or is_text != (asked.part in ("text", "weekday")) or is_text != all(texts):
        raise ValueError
    facts = asked.part, asked.relation, float(asked.bound), texts[0], texts[1], bool(asked.is_exact)
    yes, no = (_from_json(node[side], depth + 1) for side in ("yes", "no"))
    return Split(
        Question(feature, *facts, (before, after), replacements, asked.dates),
        _names(node["buys"]),
        float(node["cost"]),
        yes,
        no,
    )


def _names(given: Sequence[Any]) -> tuple[str | int, ...]:
    if not isinstance(given, list) or not set(map(type, given)) <= {str, int}:
        raise TypeError
    return tuple(given)
