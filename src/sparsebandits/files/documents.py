"""TOML and JSON: a file of settings, or of records."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.files.text import opened


def read_document(path: Path) -> dict[str, Any]:
    """A TOML or JSON file as a mapping."""
    try:
        limits.at_most("bytes in a TOML or JSON file", path.stat().st_size, limits.SPEC_BYTES)
        text = opened(path.read_bytes(), str(path)).read().lstrip("\ufeff")
        is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
        document = json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"The file nests more than {limits.NESTING} levels deep.") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"This is not valid TOML or JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError("The file must hold a table of keys and their values.")
    return document


def records_in(text: str) -> list[dict[str, Any]]:
    """The objects of JSON Lines, or of one JSON array."""
    decoder, gap = json.JSONDecoder(object_pairs_hook=_without_repeats), re.compile(r"[\s\ufeff]*")
    records, place = [], 0
    try:
        while (place := gap.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            found, place = decoder.raw_decode(text, place)
            records += found if isinstance(found, list) else [found]
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}") from None
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"Row {number} is {quoted(record)}. Each must be a JSON object.")
    return records


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"The key {quoted(key)} is given twice.")
        found[key] = value
    return found
