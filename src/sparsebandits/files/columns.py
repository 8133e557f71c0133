"""What a column holds: numbers, dates, yes and no, categories, free text or lists."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from sparsebandits.core import limits
from sparsebandits.core.cells import MISSING, TRUTH, level_of, moment_in, quantity_in
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.core.types import Mask, Vector
from sparsebandits.files.dates import MONTH, Dates, best_readings, proven_order
from sparsebandits.files.notation import FEW, UNKNOWN, Notation, is_measure
from sparsebandits.files.numerals import Decimal, numeral_in
from sparsebandits.files.tables import Table

_NO_NUMBER = re.compile(r"[+-]?inf(inity)?|#[a-z0/]+[!?]")
_NOT_DATES = "Its kind is date, so every value must be a date, or a number of seconds since 1970."
_MICROSECONDS_A_DAY = 86_400e6
_FIRST_CELLS = 1000
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|index|uuid|key)$|^id[\W_]|^unnamed: \d+$)|[a-z]I[dD]$")


class ColumnParser:
    """Reads a table's columns as values. `decimal` and `dates` settle what a column's own cells leave open.

    `kinds` overrules the guess. A category is left as it is typed. `notations` are those that an agent already knows
    for some columns, and gain those of the others as they are read.
    """

    def __init__(
        self,
        table: Table,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        kinds: Mapping[str, str] | None = None,
        notations: Mapping[str, Notation] | None = None,
    ) -> None:
        self.table, self.given_mark, self.dates, self.kinds = table, decimal, dates, kinds or {}
        self.categories = {name for name, kind in self.kinds.items() if kind == "category"}
        self.notations = dict(notations or {})
        #: Columns whose text stays text, though it may spell numbers.
        self.as_text: set[str] = set()
        self._evidence = functools.cache(self._evidence_in)

    @functools.cached_property
    def decimal(self) -> Decimal | None:
        """The mark that was given, or that most columns prove."""
        texts = [name for name, kind in self.table.frame.schema.items() if kind == pl.String and not self.given_mark]
        votes = Counter(self._evidence(name)[0] for name in texts if name not in self.categories)
        if votes["point"] == votes["comma"]:
            return self.given_mark
        return "point" if votes["point"] > votes["comma"] else "comma"

    def numbers(self, name: str, advice: str = "It must be a number.") -> pl.Series:
        """The column as numbers, refusing any other value. Missing is null."""
        numbers, strays = self._numbers_and_strays(name, is_sure=True)
        if strays.any():
            raise self.table.fault(name, strays, advice)
        return pl.Series(name, numbers, nan_to_null=True)

    def values(self, name: str, keep_case: bool = True) -> pl.Series:
        """The column as floats where it is numbers or yes and no; else as lists, ISO dates or text."""
        column, kind = self.table.frame[name], self.kinds.get(name)
        if (lists := _as_lists(column, guess=kind != "text")) is not None:
            return lists
        if column.dtype in (pl.Date, pl.Datetime):
            if kind == "category":  # spelled as a live one is
                return pl.Series(name, [moment and moment.isoformat() for moment in column], pl.String)
            return (column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column).dt.to_string("iso:strict")
        if kind in ("category", "text") and not (column.dtype.is_float() or column.dtype.is_temporal()):
            return column if column.dtype.is_integer() or column.dtype == pl.Boolean else column.cast(pl.String)
        if (
            kind is None
            and column.dtype == pl.String
            and (name in self.as_text or (keep_case and self._are_codes(name)))
        ):
            return column
        numbers, strays = self._numbers_and_strays(name, kind == "number" or bool(self._known(name).unit))
        if not strays.any():
            return pl.Series(name, numbers, nan_to_null=True)
        cells, found = column.cast(pl.String).to_list(), numbers[numbers == numbers]
        odd, is_varied = list(dict.fromkeys(itertools.compress(cells, strays.tolist()))), len(np.unique(found)) > FEW
        failed_sums = column.dtype.is_numeric() or all(_NO_NUMBER.fullmatch(level_of(cell)) for cell in odd)
        few_strays = strays.sum() <= 0.1 * len(found) or (len(odd) <= 5 and strays.sum() < len(found))
        if kind == "number" or (kind != "date" and (failed_sums or (is_varied and few_strays))):
            bounds = {cell: quantity_in(cell) for cell in odd}  # such as "<5", from a test that has a floor
            if lost := [cell for cell in odd if bounds[cell] is None]:
                notices.warning(f"{quoted(name)} holds numbers, so these count as missing: {listed(lost, 4)}.")
            numbers[strays] = [bounds[cell] for cell in itertools.compress(cells, strays)]
            return pl.Series(name, numbers, nan_to_null=True)
        read = self._dates(name, cells, odd, int((strays | (numbers == numbers)).sum()))
        if not read and is_varied and strays.sum() < len(found):
            notices.warning(f"{quoted(name)} is read as categories, since beside numbers it holds {listed(odd, 4)}.")
        return pl.Series(name, list(map((read or _spellings(cells, keep_case)).get, cells)), pl.String)

    def features(self, names: list[str], keep_case: bool = True) -> pl.DataFrame:
        """These columns as values, less the empty ones and the identifiers."""
        columns = [self.values(name, keep_case) for name in names]
        if empty := [column.name for column in columns if column.null_count() == len(column)]:
            notices.info(f"Left out empty columns: {listed(empty)}.")
        if identifiers := [column.name for column in columns if column.name not in self.kinds and _identifies(column)]:
            notices.info(f"Left out identifier columns: {listed(identifiers)}. To keep one, give it a --kind.")
        left_out = {*empty, *identifiers}
        return pl.DataFrame([column for column in columns if column.name not in left_out])

    def _numbers_and_strays(self, name: str, is_sure: bool) -> tuple[Vector, Mask]:
        """What can be read as a number, and where a value cannot."""
        column = self.table.frame[name]
        if column.dtype.is_nested():
            raise InputError(f"{self.table.source}: {quoted(name)} holds lists, and must hold single values.")
        if column.dtype.is_temporal():
            unit = pl.Duration("us") if column.dtype in (pl.Duration, pl.Time) else pl.Datetime("us")
            column = column.cast(unit).cast(pl.Int64) / _MICROSECONDS_A_DAY
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            numbers = column.cast(pl.Float64).to_numpy()
        else:
            numbers = self._parsed(name, column.cast(pl.String), is_sure)
        strays = np.abs(numbers) > limits.MAGNITUDE
        return np.where(strays, np.nan, numbers), strays

    def _parsed(self, name: str, column: pl.Series, is_sure: bool) -> Vector:
        """Text as numbers, NaN where it is missing, and infinite where it is no number."""
        months = (MONTH.fullmatch(cell) for cell in _cells(column) if cell and _tidy(cell) not in MISSING)
        if not is_sure and next(months, None) and all(months):  # 01.2024 is no decimal
            return np.where(column.fill_null("") == "", np.nan, np.inf)
        mark, open_cell = self._evidence(name)
        mark = mark or self._known(name).decimal
        is_open = mark is None and open_cell is not None
        if is_open or (mark == "comma" and self.decimal == "point" and column.n_unique() <= FEW):
            mark = self.decimal
        plain = column
        if mark == "comma":  # Polars's own replace costs a query for each column
            plain = pl.Series([c and c.replace(".", "?").replace(",", ".") for c in column.to_list()], dtype=pl.String)
        numbers = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
        rest = np.isnan(numbers)
        cells = list(itertools.compress(column.to_list(), rest.tolist())) if rest.any() else []
        levels = {cell: level for cell in set(cells) if cell and (level := _tidy(cell)) not in MISSING}
        numerals = {cell: numeral for cell in levels if (numeral := numeral_in(cell))}
        units = Counter(numeral.unit for numeral in numerals.values() if numeral.unit)
        unit = min(units, key=lambda unit: (-units[unit], unit), default="")
        if words := [cell for cell, numeral in numerals.items() if numeral.unit == unit and not numeral.is_plain()]:
            if (
                (is_sure or is_measure(words))
                and len(words) == len(numerals) > len(levels) / 2
                and not np.any(numbers[~rest])
            ):
                notices.info(f"Read {quoted(name)} as numbers, less the {quoted(unit)} beside each.")
            else:
                unit = ""
        read = {cell: numeral.value(mark) for cell, numeral in numerals.items() if numeral.unit in ("", unit)}
        scaled = [cell for cell in read if "%" in cell or re.search(r"[^\W\d]", numerals[cell].unit)]
        if scaled and np.any(np.abs(numbers[~rest]) > 1):
            cell = min(scaled)
            notices.warning(
                f"{quoted(name)} mixes bare numbers with the like of {quoted(cell)}, taken as {read[cell]}."
            )
        if len(units) > 1 and units.total() > max(FEW, len(levels) / 2):
            notices.warning(f"{quoted(name)} mixes the units {listed(sorted(units), 4)}. Convert them to one.")
        if rest.all() and all(level in TRUTH for level in levels.values()):
            read = {cell: TRUTH[level] for cell, level in levels.items()}
        read |= {cell: np.inf for cell in levels if read.get(cell) is None}
        numbers[rest] = list(map(read.get, cells))
        if is_open and open_cell and np.isfinite(numbers).sum() > np.isinf(numbers).sum():
            self._check_settled(name, column, open_cell, bool(unit))
        if np.isfinite(numbers).sum() > np.isinf(numbers).sum() and ((words and unit) or mark == "comma"):
            self.notations[name] = replace(self._known(name), unit=unit if words else None, decimal=mark or "point")
        return numbers

    def _are_codes(self, name: str) -> bool:
        """Whether a frame holds a few whole numbers as text, which a live agent takes for levels."""
        column = self.table.frame[name]
        is_typed = self.table.separator is None and name not in self.table.mixed
        return is_typed and column.n_unique() <= FEW and column.str.contains(r"^\d+$").all()

    def _known(self, name: str) -> Notation:
        return self.notations.get(name, UNKNOWN)

    def _evidence_in(self, name: str) -> tuple[Decimal | None, str | None]:
        """The decimal mark that a column's first telling cells prove, and a cell that reads both ways."""
        proofs, open_cell = Counter[Decimal | None](), None
        column = self.table.frame[name].cast(pl.String)
        for cell in _cells(column, marks=".,"):
            if cell and ("." in cell or "," in cell):
                if (numeral := numeral_in(cell)) and numeral.is_open():
                    open_cell = open_cell or cell
                elif not numeral or numeral.point != numeral.comma:
                    proofs[numeral and ("comma" if numeral.point is None else "point")] += 1
                    if (proofs.total() >= 5 and proofs[None] < 3) or proofs[None] > 50:
                        break
        best: Decimal = "comma" if proofs["comma"] > proofs["point"] else "point"
        return best if proofs[best] >= max(proofs[None], 1) else None, open_cell

    def _check_settled(self, name: str, column: pl.Series, cell: str, has_unit: bool) -> None:
        """Ask about 1,234 where commas do not part the cells; and about 1.234 where it may well be thousands."""
        separator, has_whole = self.table.separator, not column.str.contains(r"[.,]|^\D*0?\D*$").all()
        is_foreign = self.decimal is None and separator not in (",", None)
        in_doubt = (
            is_foreign if "," in cell else (has_whole and (is_foreign or has_unit)) or (is_foreign and separator == ";")
        )
        if in_doubt and not self.given_mark and self.decimal != "comma":
            cause = "Its mark may be for decimals or thousands. Say which with --decimal comma or --decimal point."
            raise self.table.fault(name, column.eq_missing(cell), cause)

    def _dates(self, name: str, cells: list[str | None], odd: list[str], present: int) -> dict[str, str]:
        """Each cell's ISO text, if most that are present are dates."""
        is_sure, sample = self.kinds.get(name) == "date", [cell for cell in odd[:20] if re.search(r"\d", cell)]
        if not (is_sure or (sample and best_readings(sample, None)[0].dates)):
            return {}
        (order, dates, years), *rivals = best_readings(odd, given := self.dates or self._known(name).dates)
        for rival in rivals if given is None and len(dates) > len(odd) / 2 else []:
            if two_ways := {cell for cell, moment in dates.items() if rival.dates.get(cell, moment) != moment}:
                cause = f"It could be either way round. Say --dates {order} or --dates {rival.order}."
                raise self.table.fault(name, np.array([cell in two_ways for cell in cells]), cause)
        lost = [cell for cell in dict.fromkeys(cells) if cell and cell not in dates and _tidy(cell) not in MISSING]
        if is_sure and lost:
            raise self.table.fault(name, np.array([cell == lost[0] for cell in cells]), _NOT_DATES)
        if sum(cell in dates for cell in cells) <= present / 2:
            return {}
        if lost:
            notices.warning(f"{quoted(name)} holds dates, so these count as missing: {listed(lost, 4)}.")
        if years:
            span, (cell, moment) = f"{years[0]} to {years[-1]}", next(iter(dates.items()))
            notices.warning(
                f"Took the two-digit years of {quoted(name)} for {span}, and {quoted(cell)} for {moment[:10]}. "
                "If not, write the years in full."
            )
        if given or not rivals:
            self.notations[name] = Notation(
                dates=given or proven_order(odd) or (order if order == "year-first" else None)
            )
        return dates


def _spellings(cells: list[str | None], keep_case: bool) -> dict[str | None, str | None]:
    """Each level as it is typed, but for spacing. One with a single spelling may be tidied, or be null."""
    typed = {cell: " ".join((cell or "").split()).strip("\u200b") for cell in dict.fromkeys(cells)}
    levels = {text: None if _tidy(text) in MISSING else level_of(_tidy(text)) for text in typed.values()}
    counts = Counter(levels.values())
    read = {
        text: text if counts[level] > 1 else level and (text if keep_case else _tidy(text))
        for text, level in levels.items()
    }
    return {cell: read[text] or None for cell, text in typed.items()}


def _cells(column: pl.Series, marks: str = "") -> Iterator[str | None]:
    """A column's text, for a reader who may soon have seen enough. Later cells come only if they hold some marks."""
    yield from column[:_FIRST_CELLS].to_list()
    if len(rest := column[_FIRST_CELLS:]):
        yield from (rest.filter(rest.str.contains_any(list(marks))) if marks else rest).to_list()


@functools.lru_cache(maxsize=4096)
def _tidy(cell: str) -> str:
    """Unlike `level_of` it keeps "ß", as the fingerprints of stored results do."""
    return " ".join(unicodedata.normalize("NFKC", cell).split()).strip(" \u200b").lower().rstrip(".")


def _as_lists(column: pl.Series, guess: bool) -> pl.Series | None:
    """Lists of numbers or of text, where it holds lists, or text that spells them as JSON or Python does."""
    is_bracketed = (
        guess and column.dtype == pl.String and str(column[column.is_not_null().arg_max() or 0]).startswith("[")
    )
    if is_bracketed and column.str.contains(r"(?s)^\[.*\]$").all():
        items = column.str.extract_all(r""""[^"]*"|'[^']*'|[^\s,\[\]]+""")
        if items.explode().str.contains(r"^[\"']").any() or column.str.contains(r"^\[[\d\s,.e+-]*\]$").all():
            quoted_items = items.explode().str.contains(r"^[\"']").any()
            bare = pl.element().str.strip_chars("\"'") if quoted_items else pl.element().cast(pl.Float64, strict=False)
            column = items.list.eval(bare)
    if not isinstance(column.dtype, pl.List):
        return None
    limits.at_most(
        f"items in a list of {quoted(column.name)}",
        np.max(column.list.len().fill_null(0).to_numpy()),
        limits.LIST_ITEMS,
    )
    if not (column.dtype.inner.is_numeric() or column.dtype.inner == pl.Boolean):
        return column.cast(pl.List(pl.String))
    number = pl.element().cast(pl.Float64)
    return column.list.eval(pl.when(number.abs() <= limits.MAGNITUDE).then(number))


def _identifies(column: pl.Series) -> bool:
    """Whether nearly every row has a value of its own that measures nothing."""
    named = bool(_IDENTIFIER.search(column.name))
    if column.dtype.is_nested() or not (named or column.dtype == pl.String or column.min() in (0, 1)):
        return False
    present = len(column) - column.null_count()
    if present < (5 if named else 20) or column.n_unique() - column.has_nulls() < 0.9 * present:
        return False
    values = column.drop_nulls()
    if column.dtype == pl.String:
        words = values.str.extract_all(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[^\s,;|]+").explode()
        is_text = len(words) > 2 * words.n_unique() + 2  # its words recur
        return not (is_text or moment_in(values[0]))
    # Unnamed, only a row counter is taken for one: a run of days or years is a feature.
    counts_rows = values[0] in (0, 1) and (values.diff().drop_nulls() == 1).mean() > 0.9  # type: ignore[operator]
    return bool((values == values.round()).all() and (named or counts_rows))
