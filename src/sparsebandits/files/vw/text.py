"""The text formats: --cb, with an event a line, and --cb_adf, with a line for each action."""

import itertools
import re
from collections.abc import Iterable, Iterator

from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, quoted
from sparsebandits.files.vw.events import Event, Features, Skips, add, label

Line = tuple[int, str]
_LINES_TO_TELL_BY = 2000
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[nN]a[nN]", re.ASCII)
_UNLABELLED = "events have no label, and were skipped"


def events_in(lines: Iterator[Line], arms: int | None, skips: Skips) -> Iterator[Event]:
    """The labelled events. `arms` is the K of --cb K."""
    lines = (line for line in lines if not line[1].startswith("#"))
    first = list(itertools.islice(lines, _LINES_TO_TELL_BY))
    has_actions, lines = _has_action_lines(first, arms), itertools.chain(first, lines)
    for block in _blocks(lines) if has_actions else ([line] for line in lines if line[1].strip()):
        if event := _with_actions(block, skips) if has_actions else _plain(block[0], arms, skips):
            yield event


def features_in(text: str) -> Features:
    """All that follows a line's first bar. A name like `a=x` is taken for the level x of a, which means the same."""
    features: Features = {}
    for part in text.split("|"):
        prefix, scale, words = "", 1.0, part.split()
        if words and not part[0].isspace():
            space, colon, size = words.pop(0).partition(":")
            prefix, scale = f"{space}." * bool(space), _number(size) if colon else 1.0
        unnamed = 0
        for word in words:
            name, colon, text = word.partition(":")
            value: float | str = scale
            if colon:
                value = scale * _number(text) if _NUMBER.fullmatch(text) else text
                if not name:
                    name, unnamed = str(unnamed), unnamed + 1
            elif "=" in word[1:-1] and scale == 1:
                name, _, value = word.partition("=")
            if value:
                if prefix + name in features:
                    add(features, prefix + name, value)
                else:
                    features[prefix + name] = value
    return features


def _has_action_lines(lines: list[Line], arms: int | None) -> bool:
    """In --cb most lines have a label. In --cb_adf each run of lines has at most one, and perhaps a shared line."""
    if any(text.lstrip().startswith("shared") for _, text in lines):
        return True
    runs = [[":" in text.partition("|")[0] for _, text in block] for block in _blocks(lines)]
    several = [sum(run) <= 1 for run in runs if len(run) > 1]
    return (arms is None or len(runs) > 1) and 2 * sum(several) > len(several)


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    for is_blank, run in itertools.groupby(lines, lambda line: not line[1].strip()):
        if not is_blank:
            block = list(itertools.islice(run, limits.ARMS + 2))
            limits.at_most(f"actions in the event at line {block[0][0]}", len(block) - 1, limits.ARMS)
            yield block


def _with_actions(block: list[Line], skips: Skips) -> Event | None:
    """The labelled line's position says which action was played, whatever number its label has."""
    context: Features = {}
    actions: list[Features] = []
    outcome = None
    for number, text in block:
        try:
            words, features = _parts(text)
            if words[:1] == ["shared"]:
                if number != block[0][0]:
                    raise InputError("A shared line must come first in its event. Is a blank line missing above it?")
                context = features
                continue
            if words and (observed := _observed(words, number, skips)):
                if outcome:
                    raise InputError("An event can have only one labelled action. Is a blank line missing?")
                outcome = len(actions), observed[1], observed[2]
            actions.append(features)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    if outcome is None:
        skips.note(_UNLABELLED, block[0][0])
    return outcome and Event(context, actions, None, *outcome)


def _plain(line: Line, arms: int | None, skips: Skips) -> Event | None:
    number, text = line
    try:
        words, features = _parts(text)
        observed = _observed(words, number, skips)
        if observed and not observed[0].isdecimal():
            raise InputError(f"The action must be a number from 1, not {quoted(observed[0])}.")
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None
    if observed is None:
        skips.note(_UNLABELLED, number)
    elif not 1 <= int(observed[0][:18]) <= (arms or limits.ARMS):
        skips.note(f"events have an action outside 1 to {arms or limits.ARMS:,}, and were skipped", number)
    else:
        return Event(features, None, None, int(observed[0]) - 1, observed[1], observed[2])
    return None


def _parts(text: str) -> tuple[list[str], Features]:
    """The words of the label, less any tag, and the features."""
    head, bar, rest = text.partition("|")
    words = head.split()
    if words and (words[-1].startswith("'") or (bar and not head[-1].isspace())):
        words = words if words == ["shared"] else words[:-1]
    if words[:1] in (["ccb"], ["slates"]):
        raise InputError(
            f"This is a multi-slot log ({'CCB' if words[0] == 'ccb' else 'slates'}), which cannot be read."
        )
    if not bar and words != ["shared"] and not all(":" in word for word in words):
        raise InputError("There is no | before the features, so this is not Vowpal Wabbit's text format.")
    return words, features_in(rest)


def _observed(words: list[str], line: int, skips: Skips) -> tuple[str, float, float] | None:
    """The first entry with a cost and a probability above 0: its action, its reward, and that probability."""
    for word in words:
        action, *numbers = word.split(":")
        if len(numbers) > 2:
            raise InputError(f"A label is action:cost:probability, not {quoted(word)}.")
        cost, probability = [*map(_number, numbers), 0.0, 0.0][:2]
        if probability > 0:
            return action, *label(cost, probability, line, skips)
    return None


def _number(text: str) -> float:
    if not (_NUMBER.fullmatch(text) and abs(number := float(text)) <= limits.MAGNITUDE):
        raise InputError(f"{quoted(text)} is not a finite number.")
    return number
