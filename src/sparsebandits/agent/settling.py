"""Closing decisions in an agent's ledger, and what the policy then learns."""

import math
from collections import Counter

import numpy as np

from sparsebandits.agent.ledger import Block, Pending
from sparsebandits.agent.state import AgentState
from sparsebandits.core.errors import InputError
from sparsebandits.core.policy import has_limits
from sparsebandits.core.types import Indices, Mask, Name, Vector
from sparsebandits.loop.silence import zero_of
from sparsebandits.loop.turns import Played
from sparsebandits.storage.events import Combined, Reviewed, Revised, Settled, SettledMany


def settle(state: AgentState, event: Settled, holds: bool = False) -> None:
    """Settle a pending decision. It stays pending if the policy refuses the reward."""
    (number, reward, expired, now), silence = event, state.silence
    pending, is_learned = state.ledger.entry(number), True
    is_unheard = expired and bool(_are_unheard(state, np.array([number]))[0])
    reward = None if is_unheard else reward
    if silence.has_presumed and silence.are_counted(np.array([number]))[0]:
        is_learned = not expired and reward != zero_of(state.settings.default_reward)
        state.loop.wait_again(np.array([pending.example.model] * is_learned, dtype=np.intp))
    if is_learned and (holds or state.holds_rewards()):
        state.held.singles.append((Played(pending.example, pending.time), reward))
    elif is_learned:
        state.loop.learn(pending, reward)
    if pending.reward is None:  # or it was noted with its first reward
        is_row = is_learned and not is_unheard
        silence.close(number, silence.column_of(pending.arm), now, None if expired else reward, is_row)
    state.ledger.close(number, expired or reward is None)
    state.scorebook.hear(number, reward, is_told=not expired)
    if reward is not None and not expired:
        state.ledger.mark(number, reward)
    if reward is not None and is_learned:
        _tally(state, pending.arm, 1, reward)
        state.timeline.note_reward(number, reward)


def settle_many(state: AgentState, event: SettledMany) -> None:
    """The same for many, which are learned together where they can be held as arrays."""
    (numbers, rewards, expired, now), silence = event, state.silence
    for held, rows, places in state.ledger.located(numbers):
        if isinstance(held, Pending):
            settle(state, event.one(places[0]), holds=True)
            continue
        own, paid, is_silent = numbers[places], rewards[places], expired[places]
        is_counted, is_unheard = silence.are_counted(own), is_silent & _are_unheard(state, own)
        paid[is_unheard] = np.nan
        is_learned = ~is_counted | (~is_silent & (paid != zero_of(state.settings.default_reward)))
        state.loop.wait_again(held.examples.models[rows[is_counted & is_learned]])
        _hold(state, held, rows[is_learned], paid[is_learned])
        columns = np.array([*map(silence.column_of, held.arms)])[held.examples.arms[rows]]
        are_rows, is_new = is_learned & ~is_unheard, np.isnan(held.rewards[rows])
        told = np.where(is_silent, np.nan, paid)[is_new]
        silence.close_many(own[is_new], columns[is_new], now, told, are_rows[is_new])
        state.scorebook.hear_many(own, paid, ~is_silent)
        state.ledger.mark_many(own[~is_silent], paid[~is_silent])
        state.ledger.close_rows(held, rows, is_silent | np.isnan(paid))
    if not state.holds_rewards():
        state.held.teach(state.loop)


def combine(state: AgentState, event: Combined) -> None:
    """Note what a decision's rewards now come to. Its first tells how long rewards take."""
    pending, silence = state.ledger.entry(event.number), state.silence
    if pending.reward is None:
        silence.close(event.number, silence.column_of(pending.arm), event.time, event.reward, True)
    state.ledger.combine(event.number, event.reward)
    state.scorebook.hear(event.number, None, is_told=True, is_open=True)


def review(state: AgentState, event: Reviewed) -> None:
    """Teach the zeros that are due, with the rewards that were held for them. Their decisions go on waiting."""
    default, ledger = state.settings.default_reward, state.ledger
    zeros, spared, last, is_overdrawn = state.silence.review(
        default, event.time, event.most if state.settings.combine == "first" else 0, event.is_final
    )
    if len(zeros) and has_limits(state.loop.policy) and not _has_room(state, zeros):
        zeros, spared = zeros[:0], np.union1d(zeros, spared)
    for numbers, reward in ((spared, math.nan), (zeros, zero_of(default))):
        for held, rows, places in ledger.located(numbers):
            if isinstance(held, Block):
                _hold(state, held, rows, np.full(len(rows), reward))
                continue
            state.held.singles.append((held.copied(), reward if reward == reward else None))
            if reward == reward:
                _tally(state, held.arm, 1, reward)
                state.timeline.note_reward(numbers.item(places[0]), reward)
    state.held.teach(state.loop, ledger.entry(int(last)).time if 0 < last < math.inf else last, is_overdrawn)


def revise(state: AgentState, event: Revised) -> None:
    """Bring the counts into line with corrected or retracted rewards. The policy has to learn afresh."""
    if event.summed is not None:
        state.scorebook.unfold(event.summed)
    for number, arm, before, now in event.changes:
        state.scorebook.hear(number, now, is_told=True)
        count, total = (now is not None) - (before is not None), (now or 0.0) - (before or 0.0)
        _tally(state, arm, count, total)
        state.timeline.note_reward(number, total, count)
        if now is not None:
            state.ledger.clear_expiry(number)
            state.ledger.mark(number, now)
    for number, reward in event.waiting:
        state.ledger.combine(number, reward)
    state.retracted += [] if event.span is None else [event.span]
    state.must_relearn = True


def _are_unheard(state: AgentState, numbers: Indices) -> Mask:
    """Whether the silence of each of these decisions says nothing, since a reward would have been lost or retracted."""
    found = np.isin(numbers, state.excused) if len(state.excused) else np.zeros(len(numbers), dtype=bool)
    for before, last in state.silence.unheard():
        found |= (before < numbers) & (numbers <= last)
    return found


def _hold(state: AgentState, block: Block, rows: Indices, rewards: Vector) -> None:
    """Put these rows of a block with what is to be learned, and count their rewards."""
    if len(rows):
        state.held.blocks.append((block.examples.take(rows), block.times[rows], rewards))
    is_paid: Mask = rewards == rewards
    played, paid = block.examples.arms[rows[is_paid]], rewards[is_paid]
    counts, totals = np.bincount(played), np.bincount(played, paid)
    for position in counts.nonzero()[0].tolist():
        _tally(state, block.arms[position], counts.item(position), totals.item(position))
    state.timeline.note_rewards(block.numbers[rows[is_paid]], paid)


def _has_room(state: AgentState, zeros: Indices) -> bool:
    counts = Counter(state.ledger.entry(number).example.model for number in zeros.tolist())
    try:
        state.loop.policy.check_room(state.loop.problem.width, counts + state.held.by_model())
    except InputError:
        return False
    return True


def _tally(state: AgentState, arm: Name | None, rewards: int, total: float) -> None:
    state.tallies[arm][1] += rewards
    state.tallies[arm][2] += total
