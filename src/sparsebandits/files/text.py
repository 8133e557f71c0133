"""Bytes as text."""

import io

from sparsebandits.core.errors import InputError, notices, quoted

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def opened(data: bytes, source: str, encoding: str | None = None) -> io.TextIOWrapper:
    """The text, with every line ending as \\n. With no `encoding` it is Unicode or Windows-1252."""
    import chardet

    if encoding is None:
        # chardet names none for a short text that holds a control character.
        found = chardet.detect(data, include_encodings=[*_UNICODE, "cp1252"], max_bytes=len(data) + 1)
        encoding = found["encoding"] or "utf-8"
        if encoding == "Windows-1252":
            notices.warning(f"Read {source} as Windows-1252. If it is not, give --encoding, or save it as UTF-8.")
    return io.TextIOWrapper(io.BytesIO(data), checked_encoding(encoding))


def checked_encoding(name: str) -> str:
    """The name, if Python knows it for an encoding of text."""
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except (LookupError, ValueError, TypeError):
        raise InputError(f"Unknown encoding {quoted(name)}. Names are Python's, such as cp1251 or gbk.") from None
