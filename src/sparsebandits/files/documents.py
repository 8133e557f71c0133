"""Reading a file of settings."""

import json
import tomllib
from pathlib import Path
from typing import Any

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.files.delimited import decoded


def read_document(path: Path) -> dict[str, Any]:
    """A TOML or JSON file as a mapping."""
    try:
        limits.at_most("bytes in a TOML or JSON file", path.stat().st_size, limits.SPEC_BYTES)
        text = decoded(path.read_bytes()).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"The key {quoted(key)} is given twice.")
        found[key] = value
    return found
