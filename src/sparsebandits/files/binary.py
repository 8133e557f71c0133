"""Files that are not plain text. A small one can stand for a vast table, so each is measured first."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, listed, notices, quoted
from sparsebandits.files.header import TITLE_ROWS, count_names

_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def unpacked(data: bytes) -> bytes:
    """The content of a gzip, bzip2 or xz file, or of a zip of one file. Other bytes come back as they are."""
    openers: dict[bytes, Callable[[io.BytesIO], Any]] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open}
    openers |= {rb"\xfd7zXZ": lzma.open, rb"PK\x03\x04": _only_member}
    opener = next((opener for magic, opener in openers.items() if re.match(magic, data)), None)
    try:
        if opener is None or (packed := opener(io.BytesIO(data))) is None:
            return data
        while packed.read(2**24):
            limits.check_file("bytes once unpacked", packed.tell())
        return bytes(opener(io.BytesIO(data)).read())
    except _DAMAGE as error:
        raise InputError(f"The archive is damaged or locked ({error}).") from None


def _only_member(file: io.BytesIO) -> Any:
    """The one file in a zip; None for a workbook, which is a zip too."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
    if any(name.startswith("xl/") or name == "mimetype" for name in names):
        _check_workbook(archive)
        return None
    if len(names) != 1:
        raise InputError(f"A zip must hold one file, and this holds {listed(names) or 'none'}. Unpack the table.")
    return archive.open(names[0])


def read_sheet(data: bytes, expected: set[str]) -> list[list[str]]:
    """The rows of the first visible sheet that names an expected column, or else of the largest."""
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    try:
        book = load_workbook(io.BytesIO(data))
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in visible}
    except CalamineError:
        raise InputError("This is not a spreadsheet that can be read. Save it as xlsx or CSV.") from None
    filled = {name: [list(map(_as_text, row)) for row in rows] for name, rows in sheets.items() if rows}
    if not filled:
        raise InputError(
            "The spreadsheet is empty" + ", but for hidden sheets" * (len(visible) < len(book.sheet_names)) + "."
        )
    naming = (name for name in filled if any(count_names(row, expected) for row in filled[name][:TITLE_ROWS]))
    chosen = next(naming, max(filled, key=lambda name: sum(map(len, filled[name]))))
    if len(filled) > 1:
        notices.info(f"Read the sheet {quoted(chosen)}, one of {len(filled)}.")
    return filled[chosen]


def _as_text(cell: object) -> str:
    """A number keeps every digit, and 1.234 gains a zero so that it cannot pass for thousands."""
    if isinstance(cell, float):
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(cell).removesuffix(".0"))
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _check_workbook(book: zipfile.ZipFile) -> None:
    """A sheet is read as a full rectangle, so one far-off cell can make it enormous."""
    limits.check_file("bytes once unpacked", sum(member.file_size for member in book.infolist()))
    for name in book.namelist():
        if "worksheets/" in name:
            rows = columns = 0
            with book.open(name) as sheet:
                while piece := sheet.read(2**24):
                    filled = re.findall(rb' r="([A-Z]{1,3})(\d{1,9})"[^>]*>(?<!/>)', piece)
                    rows = max([rows, *(int(row) for _, row in filled)])
                    columns = max([columns, *map(_column_number, {letters for letters, _ in filled})])
            limits.at_most("cells in the sheet", rows * columns, limits.TABLE_CELLS // 10, "Save it as CSV.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
