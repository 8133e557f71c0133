"""One number, as people write it."""

import functools
import re
import unicodedata
from typing import Literal, NamedTuple

from sparsebandits.core.cells import level_of

Decimal = Literal["point", "comma"]

_UNIT = r"[^-−–—\d\s().,+%<>=≤≥'#][^-−–—\d\s(),+%]{0,9}?"
_NUMERAL = re.compile(
    rf"'?(?P<sign>[-−–+]?) ?(?P<before>{_UNIT} ?)??(?P<inner>[-−–+]?)"
    r"(?P<digits>(?:\d|(?<![^\W\d])[.,]\d)(?:[\d.,]*\d)?(?:e[+-]?\d+)?|[-–—])"  # a dash is an accountant's zero
    rf"(?:[.,][-–]|(?P<last>-))? ?(?P<percent>%?)(?P<after>{_UNIT})?"
)
_FORMS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?(e.*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(e.*)?"),
}


class Numeral(NamedTuple):
    """The value if the decimal mark is a point, the value if it is a comma, and the currency or word beside it."""

    point: float | None
    comma: float | None
    unit: str

    def is_open(self) -> bool:
        """Whether it reads two ways, as 1,234 does."""
        return None not in self and self.point != self.comma

    def is_plain(self) -> bool:
        """Whether it is a number by itself. One beside a word, as in "lot 7", may be a name."""
        return self.unit in ("", "usd", "eur", "gbp") or "Sc" in map(unicodedata.category, self.unit)

    def value(self, mark: Decimal | None) -> float | None:
        """Programs write points even among people's commas, but a comma among points may part a list."""
        return self.comma if mark == "comma" and self.comma is not None else self.point


@functools.lru_cache(maxsize=4096)
def numeral_in(text: str) -> Numeral | None:
    """The number that a text spells, if it spells one."""
    text = re.sub(r"^([^\d(]*)\((.*\d.*)\)(\D*)$", r"-\1\2\3", level_of(text)) if len(text) < 100 else ""
    if not (found := _NUMERAL.fullmatch(re.sub(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", text))):
        return None
    before, digits = found["before"] or "", found["digits"]
    unit, signs = (before + (found["after"] or "")).strip(), found["sign"] + found["inner"] + (found["last"] or "")
    scale = (-1 if signs.strip("+") else 1) * (0.01 if found["percent"] else 1)
    if digits in "-–—":
        numeral = Numeral(0.0, 0.0, unit)
    else:
        point = scale * float(digits.replace(",", "")) if _FORMS["."].fullmatch(digits) else None
        comma = scale * float(digits.replace(".", "").replace(",", ".")) if _FORMS[","].fullmatch(digits) else None
        numeral = Numeral(point, comma, unit)
    # Letters that lead a number make a code of it, as in "rs123" or "E11.9", unless they are short and stand apart.
    stands_apart = before.endswith((" ", ".")) or (len(before) > 1 and not digits.isdigit() and not signs)
    is_code = before and not numeral.is_plain() and not (stands_apart and len(before.strip(" .")) <= 3)
    is_void = numeral[:2] == (None, None) or len(signs) > 1 or (digits in "-–—" and not unit)
    return None if is_code or is_void else numeral
