"""Which decisions are waiting for a reward, and what became of the others."""

import bisect
import operator
import struct
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from sparsebandits.core.examples import Examples
from sparsebandits.core.stateful import Stateful
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.loop.turns import Played

_MARKS, _PRIME = 2**19, 65_521


@dataclass(eq=False)
class Pending(Played):
    """A decision that waits. `made_at` is by the wall's clock; `arm` is None if anonymous.

    Where rewards are combined, `reward` is what they come to so far.
    """

    arm: Name | None
    made_at: float
    reward: float | None = None


@dataclass(eq=False)
class Block(Stateful):
    """The same for the decisions of one batch among these `arms`, by their rising `numbers`. No reward is NaN."""

    numbers: Indices
    examples: Examples
    times: Indices
    arms: Sequence[Name]
    made_at: float
    rewards: Vector
    is_waiting: Mask

    def row_of(self, number: int) -> int | None:
        """Where this decision stands, if it waits here."""
        row = int(self.numbers.searchsorted(number))
        return row if row < len(self.numbers) and self.numbers[row] == number and self.is_waiting[row] else None

    def pending(self, row: int) -> Pending:
        """A copy of one decision."""
        example, reward = self.examples[row], self.rewards.item(row)
        arm = self.arms[example.arm]
        return Pending(example, self.times.item(row), arm, self.made_at, reward if reward == reward else None)

    def close(self, rows: Indices | int) -> None:
        """Settle these. Once few are left, the memory of the others is freed."""
        self.is_waiting[rows] = False
        if 4 * np.count_nonzero(self.is_waiting) < len(self.numbers):
            self.compact()

    def compact(self) -> None:
        """Hold nothing more of those that are settled."""
        left = self.is_waiting.nonzero()[0]
        self.numbers, self.times, self.rewards = self.numbers[left], self.times[left], self.rewards[left]
        self.examples, self.is_waiting = self.examples.take(left), self.is_waiting[left]


#: A number of later decisions, or a tuple of seconds.
Expiry = int | tuple[float] | None


class Ledger(Stateful):
    """Settles each decision once, in memory that hardly grows.

    An id is a token and a running number. A number that was issued and is not pending is settled, and
    one bit says whether it expired. Each opening of a file brings a new token, so an agent that goes on
    from an old copy can never reissue an id, or take another's reward for its own.
    """

    def __init__(self) -> None:
        self.issued = self.waiting = 0
        #: What waits, oldest first. A block is under the first number that it had, and `blocks` lists those.
        self.pending: OrderedDict[int, Pending | Block] = OrderedDict()
        self.blocks: list[int] = []
        self.first_numbers: list[int] = []
        self.tokens: list[str] = []
        self.expired_bits = bytearray()
        self.expired = self.conflicts = 0
        #: How many decisions had been made at the last conflict.
        self.conflicted_at = 0
        #: The number of the last decision before the latest call. A batch is one moment, so it expires none of its own.
        self.before_call = 0
        #: Two bytes for each of the latest rewards, by its number in a ring, to tell it from another. 0 is unknown.
        self.marks = bytearray()

    def issue(self, token: str, held: Pending | Block) -> int:
        """Enter a decision or a block of them, and return the first number."""
        first, count = self.issued + 1, 1
        if not self.tokens or self.tokens[-1] != token:
            self.first_numbers.append(first)
            self.tokens.append(token)
        if isinstance(held, Block):
            self.blocks.append(first)
            count = len(held.numbers)
        self.pending[first], self.issued, self.waiting = held, self.issued + count, self.waiting + count
        return first

    def holder(self, number: int) -> Pending | Block | None:
        """What holds this decision, if it waits."""
        held = self.pending.get(number)
        if held is None and (place := bisect.bisect(self.blocks, number)):
            held = self.pending[self.blocks[place - 1]]
        return None if isinstance(held, Block) and held.row_of(number) is None else held

    def entry(self, number: int) -> Pending:
        """A decision that waits. One of a block is a copy."""
        held = self.holder(number)
        assert held is not None
        return held if isinstance(held, Pending) else held.pending(held.row_of(number) or 0)

    def located(self, numbers: Indices) -> list[tuple[Pending | Block, Indices, Indices]]:
        """Of these rising numbers, those that wait: each holder, with their rows in it and their places here."""
        found, is_left = list[tuple[Pending | Block, Indices, Indices]](), np.ones(len(numbers), dtype=bool)
        owners = np.searchsorted(self.blocks, numbers, side="right") - 1
        for owner in np.unique(owners[owners >= 0]).tolist():
            block, places = self.pending[self.blocks[owner]], np.arange(*owners.searchsorted([owner, owner + 1]))
            assert isinstance(block, Block)
            rows = np.minimum(block.numbers.searchsorted(numbers[places]), len(block.numbers) - 1)
            is_here = (block.numbers[rows] == numbers[places]) & block.is_waiting[rows]
            is_left[places[is_here]] = False
            found += [(block, rows[is_here], places[is_here])] * bool(is_here.any())
        for place in is_left.nonzero()[0][:, None]:
            if isinstance(held := self.pending.get(numbers.item(place.item())), Pending):
                found.append((held, place, place))
        return sorted(found, key=lambda part: part[2][0])

    def numbers(self) -> Iterator[int]:
        """Those that wait, oldest first."""
        return chain.from_iterable(_waiting_in(*item) for item in self.pending.items())

    def combined(self) -> dict[int, float]:
        """What the rewards so far come to, for each waiting decision that has had any."""
        found: dict[int, float] = {}
        for first, held in self.pending.items():
            if isinstance(held, Block):
                has_any = held.is_waiting & (held.rewards == held.rewards)
                found.update(zip(held.numbers[has_any].tolist(), held.rewards[has_any].tolist(), strict=True))
            elif held.reward is not None:
                found[first] = held.reward
        return found

    def combine(self, number: int, reward: float | None) -> None:
        """Note what a waiting decision's rewards now come to."""
        if isinstance(held := self.holder(number), Block):
            held.rewards[held.row_of(number)] = np.nan if reward is None else reward
        elif held is not None:
            held.reward = reward

    def so_far(self, number: int) -> float | None:
        """What they come to, if it has had any."""
        if not isinstance(held := self.holder(number), Block):
            return held.reward if held else None
        return None if np.isnan(reward := held.rewards.item(held.row_of(number) or 0)) else reward

    def id_of(self, number: int) -> str:
        """The id that a number was issued under."""
        return f"{self.tokens[bisect.bisect(self.first_numbers, number) - 1]}-{number}"

    def find(self, id: object) -> int | None:
        """The number behind an id, if this ledger issued it."""
        digits = id.rpartition("-")[2] if isinstance(id, str) else ""
        number = int(digits) if digits.isdecimal() and len(digits) < 20 else 0
        return number if 1 <= number <= self.issued and self.id_of(number) == id else None

    def find_many(self, ids: list[str]) -> Indices:
        """The same for many, with 0 for None."""
        ends = [id[id.rfind("-") + 1 :] for id in ids]
        numbers = np.array([int(end) if end.isdecimal() and len(end) < 19 else 0 for end in ends], dtype=np.intp)
        numbers[numbers > self.issued] = 0
        starts = ["", *(f"{token}-" for token in self.tokens)]
        places = np.searchsorted(self.first_numbers, numbers, side="right").tolist()
        issued = list(map(operator.add, map(starts.__getitem__, places), map(str, numbers.tolist())))
        return numbers if issued == ids else numbers * np.array(list(map(operator.eq, issued, ids)))

    def mark(self, number: int, reward: float) -> None:
        """Remember a decision's reward."""
        if number > self.issued - _MARKS:
            if (place := 2 * (number % _MARKS)) >= len(self.marks):
                self.marks += bytes(place + 2 - len(self.marks))
            self.marks[place : place + 2] = _mark_of(reward).to_bytes(2, "little")

    def mark_many(self, numbers: Indices, rewards: Vector) -> None:
        """The same for many."""
        if (is_late := numbers > self.issued - _MARKS).any():
            places = numbers[is_late] % _MARKS
            self.marks += bytes(max(2 * int(places.max()) + 2 - len(self.marks), 0))
            np.frombuffer(self.marks, "<u2")[places] = (rewards[is_late] + 0.0).view(np.uint64) % _PRIME + 1

    def differs(self, number: int, reward: float) -> bool:
        """Whether a decision is known to have had another reward than this."""
        place = 2 * (number % _MARKS)
        mark = int.from_bytes(self.marks[place : place + 2], "little")
        return number > self.issued - _MARKS and mark not in (0, _mark_of(reward))

    def note_conflicts(self, count: int) -> None:
        """So many rewards have differed from earlier ones."""
        self.conflicts, self.conflicted_at = self.conflicts + count, self.issued

    def compact(self) -> None:
        """Hold nothing more of the settled decisions of any block."""
        for held in map(self.pending.get, self.blocks):
            assert isinstance(held, Block)
            held.compact()

    def clear_expiry(self, number: int) -> None:
        """Count a settled decision as rewarded."""
        if self.has_expired(number):
            self.expired_bits[number // 8] ^= 1 << number % 8
            self.expired -= 1

    def has_expired(self, number: int) -> bool:
        """Whether a settled decision expired, rather than got its reward."""
        return number // 8 < len(self.expired_bits) and bool(self.expired_bits[number // 8] >> number % 8 & 1)

    def close(self, number: int, expired: bool) -> None:
        """Settle a waiting decision."""
        if isinstance(held := self.holder(number), Block):
            self.close_rows(held, np.array([held.row_of(number)]), np.array([expired]))
            return
        del self.pending[number]
        self.waiting -= 1
        if expired:
            self._mark_expired(np.array([number]))

    def close_rows(self, block: Block, rows: Indices, expired: Mask) -> None:
        """Settle waiting decisions of a block."""
        place = bisect.bisect(self.blocks, block.numbers[0]) - 1
        if expired.any():
            self._mark_expired(block.numbers[rows[expired]])
        block.close(rows)
        self.waiting -= len(rows)
        if not len(block.numbers):
            del self.pending[self.blocks.pop(place)]

    def _mark_expired(self, numbers: Indices) -> None:
        self.expired_bits.extend(bytes(max(numbers.item(-1) // 8 + 1 - len(self.expired_bits), 0)))
        np.bitwise_or.at(
            np.frombuffer(self.expired_bits, np.uint8), numbers >> 3, (1 << (numbers & 7)).astype(np.uint8)
        )
        self.expired += len(numbers)

    def is_overdue(self, number: int, made_at: float, rule: Expiry, now: float, ahead: int = 0) -> bool:
        """Whether the rule expires a decision, now or once `ahead` more are made."""
        if rule is None:
            return False
        return number <= self._last_counted_out(rule, ahead) if isinstance(rule, int) else now - made_at >= rule[0]

    def overdue(self, rule: Expiry, now: float, ahead: int = 0, most: int | None = None) -> list[int]:
        """The waiting numbers that it expires, or the `most` oldest of them."""
        return [] if rule is None else list(islice(self._overdue(rule, now, ahead), most))

    def _last_counted_out(self, rule: int, ahead: int) -> int:
        return self.issued + ahead - rule if ahead else min(self.issued - rule, self.before_call)

    def made_before(self, moment: float) -> list[int]:
        """The waiting numbers from before a time."""
        older = (item for item in self.pending.items() if item[1].made_at < moment)
        return [number for item in older for number in _waiting_in(*item)]

    def _overdue(self, rule: Expiry, now: float, ahead: int) -> Iterator[int]:
        for first, held in self.pending.items():
            if not self.is_overdue(first, held.made_at, rule, now, ahead):
                return
            last = self._last_counted_out(rule, ahead) if isinstance(rule, int) else self.issued
            yield from _waiting_in(first, held, last)


def _mark_of(reward: float) -> int:
    return int.from_bytes(struct.pack("<d", reward + 0.0), "little") % _PRIME + 1


def _waiting_in(first: int, held: Pending | Block, last: int | None = None) -> list[int]:
    if isinstance(held, Pending):
        return [first]
    own = slice(None if last is None else held.numbers.searchsorted(last, side="right"))
    numbers: list[int] = held.numbers[own][held.is_waiting[own]].tolist()
    return numbers
