"""Whether an agent can take a call, asked before anything is changed."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from sparsebandits.agent.answers import Decision, Request
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.errors import InputError, listed, quoted, warn_once
from sparsebandits.core.policy import has_limits
from sparsebandits.core.records import Situation, records_in, spans_of

# One call learns from no more overdue decisions than this, and two for each of its own.
_MOST_EXPIRED = 2048


def check_has_features(state: AgentState) -> None:
    """Refuse to buy where there is nothing to name."""
    if not state.loop.problem.features:
        raise InputError("The agent knows no features to request. Give it `features`.")


def open_requests(state: AgentState, requests: Sequence[Request | str | None]) -> list[str | None]:
    """The ids of these requests, each of which must be open, and be given once."""
    ids: list[str | None] = []
    served = set()
    for request in requests:
        id = request.id if isinstance(request, Request) else request
        if id is None:
            if state.loop.problem.is_priced:
                raise InputError(
                    "Where features have prices, pass `read`, a function that gives a feature's value. "
                    "Or call `request()` first, read those features, and pass it as `request`."
                )
        elif not isinstance(id, str):
            raise InputError("`request` must be what `request()` returned, or its id.")
        elif id not in state.requests:
            raise InputError(f"The request {quoted(id)} is not open. {_what_became_of(state, id)}")
        elif id in served:
            raise InputError("A request serves one decision, and one is given twice.")
        served.add(id)
        ids.append(id)
    return ids


def _what_became_of(state: AgentState, id: str) -> str:
    """A caller who never heard the answer to a step can go on from here."""
    for later, order in state.orders.items():
        if id in order.earlier:
            return f"It has been answered, and {quoted(later)} now asks for {listed(order.asked) or 'nothing more'}."
    return "Each serves one decision: ask for a new one."


def check_decisions(state: AgentState, calls: list[Call], now: float, contexts: Contexts | None = None) -> None:
    """Refuse these decisions unless all can be made, and all that they expire can be learned."""
    loop, count = state.loop, sum(call.top for call in calls)
    check_widths(state, [call.situation for call in calls])
    if has_limits(loop.policy):
        rounds = [(call.situation, None if call.order else state.requests.get(call.request or "")) for call in calls]
        rewards = _by_model(state, _with_rewards(state, overdue_before(state, count, now)))
        loop.check_room(rounds, rewards, contexts)


def notice_unpriced(state: AgentState, calls: list[Call]) -> None:
    """A new arm that is taken for free would pass the real bill."""
    offered = {arm for call in calls for arm in call.situation.arms or ()}
    if free := offered.difference(state.purse.arm_costs, state.settings.arms or ()):
        warn_once(f"`arm_costs` has no price for {listed(sorted(free, key=str)[:1])}. An arm without one is free.")


def overdue_before(state: AgentState, decisions: int, now: float) -> list[int]:
    """What is to be expired before so many decisions are made. A large backlog is shared among the next calls."""
    ledger, most = state.ledger, _MOST_EXPIRED + 2 * decisions
    overdue = ledger.overdue(state.settings.expire_after, now, decisions, most)
    excess = min(ledger.waiting + decisions - state.settings.max_pending, most)
    return overdue if excess <= len(overdue) else list(itertools.islice(ledger.numbers(), excess))


def overdue_for(state: AgentState, numbers: list[int], now: float) -> list[int]:
    """The same before these decisions are rewarded. If one is overdue it is among those, whatever the backlog."""
    ledger, rule, most = state.ledger, state.settings.expire_after, _MOST_EXPIRED + 2 * len(numbers)
    if len(overdue := ledger.overdue(rule, now, 0, most)) < most:
        return overdue
    late = (n for n in numbers if (held := ledger.holder(n)) and ledger.is_overdue(n, held.made_at, rule, now))
    return sorted({*overdue, *late})


def check_rewards(state: AgentState, numbers: list[int], overdue: list[int]) -> None:
    """Refuse rewards unless they can be learned, along with what is overdue."""
    if has_limits(state.loop.policy):
        learned = [*_with_rewards(state, overdue), *filter(state.ledger.holder, set(numbers).difference(overdue))]
        state.loop.policy.check_room(state.loop.problem.width, _by_model(state, learned))


def _with_rewards(state: AgentState, overdue: list[int]) -> list[int]:
    return [number for number in overdue if state.on_expiry(number).reward is not None]


def _by_model(state: AgentState, numbers: list[int]) -> Counter[int]:
    """How many of these pending decisions, and of the rewards that are held, each model would learn from."""
    return Counter(state.ledger.entry(number).example.model for number in numbers) + state.held.by_model()


def check_widths(state: AgentState, situations: Iterable[Situation]) -> None:
    """Refuse a vector or matrix whose positions cannot mean what they have meant."""
    declared, known, offset = len(state.settings.features or ()), list(state.widths), state.matrix_offset
    for situation in situations:
        spans = context, matrix = spans_of(situation)
        if context is None and matrix is None:
            continue
        if matrix is not None:
            if offset not in (None, matrix[0]):
                raise InputError(
                    "A matrix's features count on from the context vector's, so give that always or never."
                )
            offset = matrix[0]
        widths = [span and span[1] - span[0] for span in spans]
        total = sum(filter(None, widths))
        if declared and (total > declared or (total < declared and not records_in(situation))):
            raise InputError(
                f"Got {total} values, but the agent has {declared} features. An array keeps its full width."
            )
        for side, (what, width) in enumerate(zip(("context", "matrix of arms"), widths, strict=True)):
            if width is not None and not declared and known[side] not in (None, width):
                raise InputError(f"The {what} has {width} features, but earlier ones had {known[side]}.")
            known[side] = known[side] if width is None else width


def check_own_ids(state: AgentState, ids: list[str]) -> None:
    """Refuse a new id of the caller's that is one of the agent's, since a reward could then mean either."""
    tokens = tuple(state.ledger.tokens)
    for id in ids:
        if id.startswith(tokens):
            raise InputError(
                f"The id {quoted(id)} is like those that this agent issues. Give one of your own, or none."
            )


def answered(state: AgentState, id: str) -> Decision | None:
    """The decision that was made under an id of the caller's. A new one must be fit for use."""
    if (earlier := state.answered(id)) is None:
        check_own_ids(state, [id])
    return earlier
