"""A whole log, read once and kept in a temporary file, so that memory does not follow its length."""

import array
import contextlib
import gzip
import itertools
import marshal
import os
import re
import tempfile
import weakref
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted, unknown
from sparsebandits.core.records import Situation
from sparsebandits.core.types import Name
from sparsebandits.files.text import checked_encoding
from sparsebandits.files.vw import dsjson, text
from sparsebandits.files.vw.events import Event, Features, Skips

Format = Literal["vw", "dsjson"]
Arms = Annotated[int, Ge(1), Le(limits.ARMS)]
RARE = "(rare features)"
_MOST_LINE = 2**26
_FEW_NAMES, _MOST_NAMES, _MOST_COUNTED, _COMMON = 64, 1000, 200_000, 0.01
_LOOKS = {
    "dsjson": re.compile(r'^\s*\{.*"(_label_?[cC]ost|_multi)"', re.M),
    "vw": re.compile(r"^(shared\b|\d+:[-+\d.e]+:[\d.e-]+ ).*\|", re.M),
}


class Names:
    """The features of the contexts, or of the actions. Vowpal Wabbit leaves zeros out, where we would miss a value.

    So a common number gets its zeros back. Rare names, such as the words of a text, become the items of one list.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.samples: Features = {}
        self.records = 0
        self.kept: set[str] = set()
        self.zeros: dict[Name, Any] = {}

    def count(self, records: list[Features]) -> None:
        """Note the names of some records."""
        self.records += len(records)
        self.counts.update(itertools.chain.from_iterable(records))
        for record in records:
            self.samples.update(record)
        if len(self.counts) > _MOST_COUNTED:
            self.counts = Counter(dict(self.counts.most_common(_MOST_COUNTED // 4)))
            self.samples = {name: self.samples[name] for name in self.counts}

    def settle(self) -> None:
        """Choose the names that stand as they are."""
        least = 0 if len(self.counts) <= _FEW_NAMES else _COMMON * self.records
        leading = self.counts.most_common(_MOST_NAMES)
        self.kept = {name for name, count in leading if count >= least or not isinstance(self.samples[name], float)}
        self.zeros = {name: 0.0 for name in sorted(self.kept) if isinstance(self.samples[name], float)}
        self.counts, self.samples = Counter(), {}

    def completed(self, record: Features, drop: Collection[Name]) -> dict[Name, Any]:
        """The record as an agent takes it."""
        found = self.zeros | record
        if not record.keys() <= self.kept:
            rare = [(name, found.pop(name)) for name in record if name not in self.kept]
            found[RARE] = [f"{n}={v}" if isinstance(v, str) else n for n, v in rare[: limits.LIST_ITEMS]]
        return {name: value for name, value in found.items() if name not in drop} if drop else found


class VwLog:
    """For each labelled event, the position that was `played`, its reward, its probability and its count."""

    def __init__(
        self, source: Any, format: str, arms: int | None, drop: Iterable[Name], encoding: str | None = None
    ) -> None:
        if format not in ("vw", "dsjson"):
            raise unknown("format", format, ("vw", "dsjson"))
        if not isinstance(source, str | os.PathLike):
            raise InputError("A log in one of Vowpal Wabbit's formats must be given as the name of its file.")
        self.contexts, self.actions, skips = Names(), Names(), Skips()
        handle, self.spool = tempfile.mkstemp(".events")
        weakref.finalize(self, Path(self.spool).unlink, True)
        with os.fdopen(handle, "wb") as spool, _lines(Path(source), encoding) as lines:
            is_plain = self._keep(
                text.events_in(lines, arms, skips) if format == "vw" else dsjson.events_in(lines, skips), spool
            )
        self.remarks = [f"{source}: {remark}" for remark in skips.remarks()]
        if not len(self):
            raise InputError(
                f"{source} has no labelled event in the format {format}. {' '.join(skips.remarks())}".strip()
            )
        if is_plain:
            self.arms: list[Name] = list(range(1, (arms or int(self.played.max()) + 1) + 1))
            if arms is None:
                self.remarks.append(
                    f"{source} does not say how many actions there were, so the highest that was played, "
                    f"{len(self.arms):,}, is taken for that. If there were more, give --arms."
                )
        elif arms is not None:
            self.remarks.append(
                f"{source} lists each event's actions, so the number of arms that was given is ignored."
            )
        for names in (self.contexts, self.actions):
            names.settle()
        self.names = [*sorted(self.contexts.kept | self.actions.kept), RARE]
        self.drop = set(drop)
        for name in self.drop.difference(self.names):
            raise unknown("feature", name, self.names)

    def __len__(self) -> int:
        return len(self.rewards)

    def situations(self, rows: Iterable[int], only_played: bool = False) -> Iterator[Situation]:
        """What was on offer in these events, or just the action that was played."""
        with Path(self.spool).open("rb", buffering=0) as spool:
            for row in rows:
                spool.seek(self.starts[row])
                context, actions, names = marshal.loads(spool.read(self.starts[row + 1] - self.starts[row]))
                names, played = names if actions else self.arms, int(self.played[row])
                if only_played:
                    names, actions = names and [names[played]], actions and [actions[played]]
                is_bare = names is not None and not self.actions.kept
                records = None if is_bare else [self.actions.completed(own, self.drop) for own in actions]
                yield Situation(self.contexts.completed(context, self.drop), names, records)

    def _keep(self, events: Iterable[Event], spool: IO[bytes]) -> bool:
        """Store the events, and say whether their actions are mere numbers."""
        self.starts, facts, named, is_plain = array.array("q", [0]), array.array("d"), dict[Name, None](), False
        for event in events:
            self.starts.append(self.starts[-1] + spool.write(marshal.dumps(event[:3])))
            facts.extend(event[3:])
            self.contexts.count([event.context])
            self.actions.count(event.features or [])
            if event.names and len(named) < limits.ARMS:
                named.update(dict.fromkeys(event.names))
            is_plain = event.features is None
        played, self.rewards, self.probabilities, self.counts = np.array(facts).reshape(-1, 4).T
        self.played, self.arms = played.astype(np.intp), list(named)
        return is_plain


@contextlib.contextmanager
def hinted(source: Any) -> Iterator[None]:
    """If a file is refused as a table, and looks like one of these logs, say so instead."""
    try:
        yield
    except InputError:
        start = ""
        with contextlib.suppress(InputError, TypeError), _lines(Path(source)) as lines:
            start = "".join(text for _, text in itertools.islice(lines, 20))
        for format in (format for format, looks in _LOOKS.items() if looks.search(start)):
            way = f"Read it with --format {format}, or format={quoted(format)}."
            raise InputError(f"{source} is no table, but looks like a log of Vowpal Wabbit's. {way}") from None
        raise


@contextlib.contextmanager
def _lines(path: Path, encoding: str | None = None) -> Iterator[Iterator[tuple[int, str]]]:
    """Numbered lines, from a file that may be gzipped. Any fault within the block is put down to the file."""

    def numbered(file: IO[str]) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE), ""), 1):
            if len(line) == _MOST_LINE:
                raise InputError(f"line {number} is longer than the limit of {_MOST_LINE:,} characters.")
            yield number, line

    try:
        with path.open("rb") as raw:
            opener: Any = gzip.open if raw.read(2) == b"\x1f\x8b" else open
        with opener(path, "rt", encoding=checked_encoding(encoding or "utf-8-sig"), errors="backslashreplace") as file:
            yield numbered(file)
    except UnicodeError as error:
        raise InputError(f"{path} is not text in {encoding} ({error}).") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip file is damaged ({error}).") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
