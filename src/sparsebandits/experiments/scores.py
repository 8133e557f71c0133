"""The stored trials of an experiment, summed up."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sparsebandits.core.types import Indices, Matrix, Vector
from sparsebandits.experiments.experiment import pairs_of
from sparsebandits.experiments.folder import DOCUMENT, EVERYTHING, Folder, Task
from sparsebandits.experiments.revisions import agree
from sparsebandits.experiments.runner import FAILURES
from sparsebandits.numerics.intervals import Interval, mean_interval

_CURVE_POINTS = 200
#: On a table, a gap of this much reward a round is no lead.
NEGLIGIBLE = 0.002
_MEASURES = ("regret", "regret_fixed_arm", "reward", "features_read", "seconds", "cost", "net_reward", "net_regret")


@dataclass(eq=False)
class Score:
    """One policy's finished trials on one environment. Curves are cumulative, trials × `steps`.

    Of its `totals`, the net regret is the regret plus the reward that all its costs were worth.
    """

    environment: dict[str, Any]
    policy: dict[str, Any]
    trials: list[int]
    steps: Indices
    regret: Matrix
    regret_fixed_arm: Matrix
    totals: dict[str, Vector]
    details: list[dict[str, Any]]

    @property
    def label(self) -> str:
        """The policy's label."""
        return str(self.policy["label"])

    def minus(self, other: "Score", measure: str = "net_regret") -> Vector:
        """This score less the other, over the trials that both finished. These met the same rounds."""
        _, mine, theirs = np.intersect1d(self.trials, other.trials, return_indices=True)
        return self.totals[measure][mine] - other.totals[measure][theirs]

    def interval(self, measure: str = "regret") -> Interval:
        """The mean over trials, with its interval."""
        return self.possible(self.totals[measure], measure)

    def possible(self, values: Vector, measure: str = "regret") -> Interval:
        """The mean of some regrets or rewards, with an interval that is cut to what this problem allows."""
        if self.is_table() and measure in ("regret", "reward"):
            return mean_interval(values).within(0, float(self.steps[-1]) if measure == "regret" else 1)
        is_never_negative = measure == "regret" and values.min() >= 0  # a probe can beat every arm on offer
        return mean_interval(values).within(0 if is_never_negative else -math.inf, math.inf)

    def behind(self, group: Sequence["Score"]) -> Interval:
        """Its net regret less that of the group's best. Any pair could have come out so, so all pairs hold at once.

        Shuffles of a table meet the same rows, so they do not show how a fresh table would differ. That variance is
        taken from how the gap moves between neighbouring runs of rounds, where learning hardly changes it.
        """
        best, shared, pairs = group[0], 0.0, max(math.comb(len(group), 2), 1)
        _, mine, theirs = np.intersect1d(self.trials, best.trials, return_indices=True)
        if self.is_table() and len(mine) and (runs := len(self.steps)) > 2:
            gaps = np.diff(self.regret[mine] - best.regret[theirs], prepend=0)
            shared = float((np.diff(gaps) ** 2).mean()) * runs / 2
        most = math.inf
        if self.is_table() and not self.environment.get("reward_per_cost"):
            most = float(self.steps[-1])
        return mean_interval(self.minus(best), pairs, shared).within(-most, most)

    def loses_to_one_arm(self) -> bool:
        """Whether the best single arm, which reads nothing, nets more."""
        totals = self.totals
        return bool((totals["net_regret"] - totals["regret"] + totals["regret_fixed_arm"]).mean() > 0)

    def is_level(self, group: Sequence["Score"]) -> bool:
        """Whether its gap to the group's first could be chance, or is too small to be called one."""
        gap = self.behind(group)
        least = NEGLIGIBLE * self.steps[-1] if self.is_table() else 0.01 * abs(group[0].totals["net_regret"].mean())
        return bool(gap.low <= 0 or gap.value <= least)

    def is_table(self) -> bool:
        """Whether its trials are shuffles of one table."""
        return bool(self.environment["type"] == "table")


@dataclass(eq=False)
class Scores:
    """Every pair with a finished trial, in the document's order, and what is lacking."""

    document: dict[str, Any]
    cells: list[Score] = field(default_factory=list)
    failures: list[dict[str, Any]] = field(default_factory=list)
    missing: int = 0
    #: The labels of policies whose trials are from more than one revision, as when folders were merged by hand.
    mixed: list[str] = field(default_factory=list)
    #: `auto` with every feature read, where `compare` played that for reference.
    everything: Score | None = None

    @classmethod
    def read(cls, folder: Folder) -> "Scores":
        """Sum up a folder."""
        scores = cls(folder.document)
        for e, p in pairs_of(folder.document):
            score = _score(folder, e, p)
            scores.missing += folder.document["trials"] - len(score.trials)
            if score.trials:
                scores.cells.append(score)
            revisions = [folder.revision_in(p, details) for details in score.details]
            if score.label not in scores.mixed and not all(agree(revisions[0], other) for other in revisions):
                scores.mixed.append(score.label)
        if (folder.path / FAILURES).exists():
            scores.failures = json.loads((folder.path / FAILURES).read_bytes())
        if (folder.path / EVERYTHING / DOCUMENT).exists():
            scores.everything = next(iter(cls.read(Folder.open(folder.path / EVERYTHING)).cells), None)
        return scores

    def by_environment(self) -> dict[str, list[Score]]:
        """Each environment's scores, from the least net regret up."""
        groups: dict[str, list[Score]] = {}
        for score in self.cells:
            groups.setdefault(score.environment["label"], []).append(score)
        return {label: sorted(group, key=lambda s: s.totals["net_regret"].mean()) for label, group in groups.items()}

    def summary(self) -> pl.DataFrame:
        """One row for each environment and policy, ranked within each environment."""
        rows = []
        for label, group in self.by_environment().items():
            for rank, score in enumerate(group, 1):
                regret, behind, terms = score.interval(), score.behind(group), score.environment
                deviation = score.totals["regret"].std(ddof=1) if len(score.trials) > 1 else 0.0
                means = [score.totals[measure].mean() for measure in _MEASURES]
                sizes = label, score.label, len(score.trials), terms["horizon"]
                prices = terms["budget"], terms.get("reward_per_cost"), *means[5:7]
                rows.append((*sizes, regret.value, deviation, *means[1:5], rank, *regret[1:], *behind, *prices))
        schema: dict[str, Any] = {
            "environment": pl.String,
            "policy": pl.String,
            "trials": pl.Int64,
            "horizon": pl.Int64,
        }
        schema |= dict.fromkeys(("regret", "regret_sd", *_MEASURES[1:5]), pl.Float64) | {"rank": pl.Int64}
        later = "regret_low regret_high behind behind_low behind_high budget reward_per_cost cost net_reward"
        return pl.DataFrame(rows, schema | dict.fromkeys(later.split(), pl.Float64), orient="row").fill_nan(None)


def _score(folder: Folder, e: int, p: int) -> Score:
    environment, policy = folder.document["environments"][e], folder.document["policies"][p]
    horizon = environment["horizon"]
    steps = np.unique(np.linspace(1, horizon, _CURVE_POINTS).round().astype(np.intp))
    trials, regret, fixed, totals, details = [], [], [], [], []
    for trial in range(folder.document["trials"]):
        if (outcome := folder.read(Task(e, p, trial))) is not None:
            rounds = outcome.rounds
            trials.append(trial)
            details.append(outcome.details)
            regret.append(rounds["regret"].cumsum()[steps - 1])
            fixed.append(rounds["regret_fixed_arm"].cumsum()[steps - 1])
            reward, read = rounds["reward"].mean(), rounds["features_read"].mean()
            cost = rounds["cost"].mean() if "cost" in rounds else read if environment.get("costs") is None else np.nan
            charge = rate * cost if (rate := environment.get("reward_per_cost")) else 0.0
            net = reward - charge, regret[-1][-1] + charge * horizon
            totals.append((regret[-1][-1], fixed[-1][-1], reward, read, outcome.details["seconds"], cost, *net))
    columns = np.array(totals).reshape(-1, len(_MEASURES)).T
    named = dict(zip(_MEASURES, columns, strict=True))
    return Score(environment, policy, trials, steps, np.array(regret), np.array(fixed), named, details)
