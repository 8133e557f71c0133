"""The service's figures, for Prometheus."""

import math
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sparsebandits.core.errors import printable
from sparsebandits.monitoring.findings import CODES
from sparsebandits.reports.agent_tables import SHOWN_FEATURES, arm_label, most_played
from sparsebandits.reports.inspection import Inspection

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)


class Metrics(Collector):
    """The calls are counted as they come, and the agent is looked at when the figures are asked for."""

    def __init__(self, look: Callable[[], Inspection]) -> None:
        self.look = look
        self.registry = CollectorRegistry()
        self.calls = Counter("sparsebandits_calls", "Calls answered.", ["route", "status"], registry=self.registry)
        self.seconds = Histogram(
            "sparsebandits_call_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=self.registry
        )
        self.known: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def count(self, route: str, status: int, seconds: float) -> None:
        """Note one call."""
        if (route, status) not in self.known:
            self.known[route, status] = self.calls.labels(route, status), self.seconds.labels(route)
        calls, times = self.known[route, status]
        calls.inc()
        times.observe(seconds)

    def text(self) -> bytes:
        """All the figures."""
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        found = self.look()
        for name, count in (("decisions", found.decisions), ("rewarded", found.rewarded), ("expired", found.expired)):
            yield CounterMetricFamily(f"sparsebandits_{name}", f"The agent's count: {name}.", count)
        yield CounterMetricFamily("sparsebandits_conflicts", "Rewards that conflicted with others.", found.conflicts)
        waiting = found.decisions - found.rewarded - found.expired
        yield GaugeMetricFamily("sparsebandits_pending", "Decisions that wait for a reward.", waiting)
        # Labels are few, since each is a series for good; and distinct, though the arms 7 and "7" are spelled alike.
        arms = {printable(arm_label(arm)): tally for arm, tally in reversed(most_played(found).items())}
        made = CounterMetricFamily("sparsebandits_arm_decisions", "Decisions for the most played arms.", labels=["arm"])
        means = GaugeMetricFamily(
            "sparsebandits_arm_mean_reward", "Of different people: see the lifts.", labels=["arm"]
        )
        for arm, (count, _, mean) in arms.items():
            made.add_metric([arm], count)
            if mean is not None:
                means.add_metric([arm], mean)
        relevance = GaugeMetricFamily("sparsebandits_relevance", "The most relevant features.", labels=["feature"])
        leading = list(found.relevance.items())[:SHOWN_FEATURES]
        for feature, value in {printable(str(name)): value for name, value in reversed(leading)}.items():
            relevance.add_metric([feature], value)
        yield from (made, means, relevance, *_answers(found))


def _answers(found: Inspection) -> Iterator[Metric]:
    for part, name in (("value", "lift"), ("low", "lift_low"), ("high", "lift_high")):
        yield GaugeMetricFamily(f"sparsebandits_{name}", f"Over the baseline: {part}.", getattr(found.lift, part))
    lifts = GaugeMetricFamily("sparsebandits_arm_lift", "The lift over each single arm.", labels=["arm", "part"])
    for arm, lift in {printable(str(lift.against)): lift for lift in found.lifts[1:]}.items():
        for part in ("value", "low", "high"):
            lifts.add_metric([arm, part], getattr(lift, part))
    health = GaugeMetricFamily("sparsebandits_health_findings", "Findings of each kind.", labels=["code"])
    for code in CODES:
        health.add_metric([code], sum(finding.code == code for finding in found.health))
    yield from (lifts, health, CounterMetricFamily("sparsebandits_spent", "What features and arms cost.", found.spent))
    if math.isfinite(allowed := found.spending.allowed):
        yield GaugeMetricFamily("sparsebandits_money_left", "Of what `spend` allows.", allowed - found.spending.spent)
        price = found.spending.reward_per_cost
        yield GaugeMetricFamily("sparsebandits_reward_per_cost", "The price that makes it last.", price)
