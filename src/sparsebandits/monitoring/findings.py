"""Is it healthy? What can be wrong, and what the calls themselves show."""

import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

# Of the latest calls of a kind, so many must have been refused, and such a share, the last within so many seconds.
_LATEST, _FEWEST_REFUSED, _REFUSED_SHARE, _MEMORY = 100, 5, 0.1, 3600.0


class Finding(NamedTuple):
    """Something that is wrong with a running agent.

    Attributes:
        code: One of "rewards-stopped", "rewards-slow", "rewards-changed", "calls-refused", "conflicts",
            "feature-missing", "feature-kind", "feature-range", "money-out", "cap-wasted", "cap-binds" and "disk".
        message: What was seen, in words.
    """

    code: str
    message: str


def is_alarming(findings: list[Finding]) -> bool:
    """A cap that binds is worth knowing of, but is no fault."""
    return any(finding.code != "cap-binds" for finding in findings)


CODES = (
    *("disk", "calls-refused", "money-out", "rewards-stopped", "rewards-slow", "rewards-changed", "conflicts"),
    *("feature-missing", "feature-kind", "feature-range", "cap-wasted", "cap-binds"),
)


class Calls:
    """How the latest calls have gone in this process. None of it is stored, since a refused call changes nothing."""

    def __init__(self) -> None:
        self.latest: dict[str, deque[bool]] = {}
        #: By kind: when one was last refused, and why.
        self.refusals: dict[str, tuple[float, str]] = {}
        #: What the disk said, if no write has succeeded since.
        self.disk_failure: str | None = None

    def note(self, kind: str, refusal: str | None = None) -> None:
        """Note a call, with the cause if it was refused."""
        if kind not in self.latest:
            self.latest[kind] = deque(maxlen=_LATEST)
        self.latest[kind].append(refusal is not None)
        if refusal is not None:
            self.refusals[kind] = time.time(), refusal

    def findings(self) -> Iterator[Finding]:
        """A disk that fails, and the kind of call that is refused most."""
        if self.disk_failure is not None:
            yield Finding("disk", f"The database cannot be written. {self.disk_failure}")
        recent = {
            kind: [*self.latest[kind]] for kind, (at, _) in [*self.refusals.items()] if time.time() - at < _MEMORY
        }
        for kind, calls in sorted(recent.items(), key=lambda item: -sum(item[1]))[:1]:
            if sum(calls) >= max(_FEWEST_REFUSED, _REFUSED_SHARE * len(calls)):
                count = f"{sum(calls)} of the last {len(calls)} calls {kind} were refused"
                yield Finding("calls-refused", f"{count}. The last was told: {self.refusals[kind][1]}")
