"""Which decisions are waiting for a reward, and what became of the others."""

import bisect
from collections import OrderedDict
from dataclasses import dataclass

from sparsebandits.core.errors import InputError, quoted
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Name
from sparsebandits.loop.turns import Played


@dataclass(eq=False)
class Pending(Played):
    """A decision that waits. `made_at` is by the wall's clock; `arm` is None if anonymous.

    Where rewards are combined, `reward` is what they come to so far.
    """

    arm: Name | None
    made_at: float
    reward: float | None = None


class Ledger(Stateful):
    """Settles each decision once, in memory that hardly grows.

    An id is a token and a running number. A number that was issued and is not pending is settled, and
    one bit says whether it expired. Each opening of a file brings a new token, so an agent that goes on
    from an old copy can never reissue an id, or take another's reward for its own.
    """

    def __init__(self) -> None:
        self.issued = 0
        self.pending: OrderedDict[int, Pending] = OrderedDict()
        self.first_numbers: list[int] = []
        self.tokens: list[str] = []
        self.expired_bits = bytearray()
        self.expired = 0

    def issue(self, token: str, pending: Pending) -> str:
        """Enter a decision, and return its id."""
        self.issued += 1
        if not self.tokens or self.tokens[-1] != token:
            self.first_numbers.append(self.issued)
            self.tokens.append(token)
        self.pending[self.issued] = pending
        return f"{token}-{self.issued}"

    def id_of(self, number: int) -> str:
        """The id that a number was issued under."""
        return f"{self.tokens[bisect.bisect(self.first_numbers, number) - 1]}-{number}"

    def find(self, id: object) -> int | None:
        """The number behind an id, if this ledger issued it."""
        digits = id.rpartition("-")[2] if isinstance(id, str) else ""
        number = int(digits) if digits.isdecimal() and len(digits) < 20 else 0
        return number if 1 <= number <= self.issued and self.id_of(number) == id else None

    def number_of(self, id: object) -> int:
        """The same, but an id never issued is an error."""
        number = self.find(id)
        if number is None:
            raise InputError(f"This agent issued no decision with the id {quoted(id)}. Pass a decision's `id`.")
        return number

    def has_expired(self, number: int) -> bool:
        """Whether a settled decision expired, rather than got its reward."""
        return number // 8 < len(self.expired_bits) and bool(self.expired_bits[number // 8] >> number % 8 & 1)

    def expire(self, number: int) -> None:
        """Settle a pending decision as expired."""
        self.expired_bits.extend(bytes(max(number // 8 + 1 - len(self.expired_bits), 0)))
        self.expired_bits[number // 8] |= 1 << number % 8
        self.expired += 1
        del self.pending[number]

    def overdue(self, rule: int | tuple[float] | None, now: float, ahead: int = 0) -> list[int]:
        """The pending numbers that the rule expires, now or once `ahead` more decisions are made."""
        found: list[int] = []
        if rule is not None:
            for number, pending in self.pending.items():
                if self.issued + ahead - number < rule if isinstance(rule, int) else now - pending.made_at < rule[0]:
                    break
                found.append(number)
        return found
