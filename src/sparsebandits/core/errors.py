"""The one error that a user's mistake raises, and the notices that do not stop a run."""

import difflib
import functools
import logging
from collections.abc import Iterable

notices = logging.getLogger("sparsebandits")


class InputError(ValueError):
    """Bad input. The message names the cause, and nothing has been changed."""


@functools.lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """A warning that would otherwise come with every call."""
    notices.warning(message)


def quoted(name: object, most: int = 80) -> str:
    """A user's name or value, short and printable, as it stands in a message."""
    text = printable(str(name))
    return f'"{text[: most - 1]}…"' if len(text) > most else f'"{text}"'


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    everything = list(names)
    shown = ", ".join(quoted(name) for name in everything[:most])
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, pointing to the nearest."""
    by_folded = {str(option).casefold(): option for option in known}
    wanted = str(name).casefold()[:200]
    nearest = difflib.get_close_matches(wanted, by_folded, n=1, cutoff=0.5)
    nearest = nearest or [option for option in by_folded if wanted and wanted in option]
    if nearest and str(by_folded[nearest[0]]) == str(name):
        hint = f"The one that is known is {'text' if isinstance(by_folded[nearest[0]], str) else 'a number'}."
    elif nearest:
        hint = f"Did you mean {quoted(by_folded[nearest[0]])}?"
    else:
        hint = f"Choose from {listed(by_folded.values(), 24)}." if by_folded else "None is expected here."
    if what in ("policy", "column") and "," in wanted:
        hint += " To give several, repeat the option."
    elif what in ("policy", "environment", "model"):
        hint += " If it is your own, load it with --plugin FILE."
    return InputError(f"Unknown {what} {quoted(name)}. {hint}")


def refusal(who: str, error: InputError) -> InputError:
    """A policy's refusal with its name in front. One in lower case goes on from the name."""
    return InputError(f"{who}{': ' if str(error)[:1].isupper() else ' '}{error}")
