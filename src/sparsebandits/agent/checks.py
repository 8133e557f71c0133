"""Whether an agent can take a call, asked before anything is changed."""

from collections.abc import Sequence

from sparsebandits.agent.answers import Request
from sparsebandits.agent.state import AgentState, Call
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, listed, quoted
from sparsebandits.core.records import JOINT_MODEL, Situation, records_in, spans_of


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
                    "Under a budget or `reward_per_cost`, pass `read`, a function that gives a feature's value. "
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


def most_decisions(state: AgentState) -> int:
    """How many decisions one call may make. Those that expire by count make room for each other."""
    settings = state.settings
    return limits.HORIZON if isinstance(settings.expire_after, int) else settings.max_pending


def check_decisions(state: AgentState, calls: list[Call], now: float) -> None:
    """Refuse these decisions unless all can be made, and all that they expire can be learned."""
    settings, count = state.settings, sum(call.top for call in calls)
    check_widths(state, [call.situation for call in calls])
    if len(state.ledger.pending) + count > settings.max_pending:
        _check_pending(state, count, now)
    learns_on_expiry = settings.default_reward is not None or settings.combine != "first"
    if not learns_on_expiry and state.loop.policy.most_columns is None:
        return
    rewards: dict[int, int] = {}
    if learns_on_expiry:
        rewards = _by_model(state, _with_rewards(state, state.ledger.overdue(settings.expire_after, now, count)))
        if (
            settings.default_reward is not None
            and isinstance(settings.expire_after, int)
            and count > settings.expire_after
        ):
            # Some of these will expire too, and any model may get them.
            for model in range(JOINT_MODEL, len(state.loop.encoder.arm_numbers) + 1):
                rewards[model] = rewards.get(model, 0) + count - settings.expire_after
    readings = (None if call.order else state.requests.get(call.request or "") for call in calls)
    state.loop.check_room([(call.situation, reading) for call, reading in zip(calls, readings, strict=True)], rewards)


def check_reward(state: AgentState, number: int, overdue: list[int]) -> None:
    """Refuse a reward unless it can be learned, along with all that is overdue."""
    learned = _with_rewards(state, overdue)
    if number in state.ledger.pending and number not in overdue:
        learned = [*learned, number]
    state.loop.policy.check_room(state.loop.problem.width, _by_model(state, learned))


def _with_rewards(state: AgentState, overdue: list[int]) -> list[int]:
    return [number for number in overdue if state.on_expiry(number).reward is not None]


def _by_model(state: AgentState, numbers: list[int]) -> dict[int, int]:
    """How many of these pending decisions each model would learn from."""
    counts: dict[int, int] = {}
    for number in numbers:
        model = state.ledger.pending[number].example.model
        counts[model] = counts.get(model, 0) + 1
    return counts


def check_widths(state: AgentState, situations: Sequence[Situation]) -> None:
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


def _check_pending(state: AgentState, count: int, now: float) -> None:
    settings, ledger = state.settings, state.ledger
    waiting = len(ledger.pending) + count - len(ledger.overdue(settings.expire_after, now, count))
    if isinstance(settings.expire_after, int):
        waiting = min(waiting, settings.expire_after)
    if min(waiting, count) > settings.max_pending:
        raise InputError(f"This call makes {count:,} decisions, but max_pending is {settings.max_pending:,}.")
    if waiting > settings.max_pending:
        raise InputError(
            f"{len(ledger.pending):,} decisions are waiting for rewards, and max_pending is "
            f"{settings.max_pending:,}. Send their rewards, or `configure` its `expire_after` or `max_pending`."
        )
