import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandits as sb
from sparsebandits.policies.baselines import Uniform

X = np.random.default_rng(0).normal(size=200).round(3)
TABLE = pl.DataFrame({"x": X, "reward:a": X, "reward:7": -X, "truth": np.where(X > 0, "ill", "well")})
LOSS = {"treat": {"ill": 0, "well": 1}, "wait": {"ill": 5, "well": 0}}


def believed(table, arms, **arguments):
    (agent := sb.Agent(arms, "linucb", seed=0)).warm_start(table, **arguments)
    return {arm: found.mean for arm, found in agent.predict({"x": 1.0}).items()}


@pytest.mark.parametrize("rewards", [{"a": "reward:a", 7: "reward:7"}, "reward:*", ["reward:*"]])
def test_every_reward_teaches_what_the_table_melted_by_hand_does(rewards):
    table = TABLE.with_columns(pl.when(pl.col("x") < 1).then(pl.col("reward:a")))
    rows = [
        {"x": row["x"], "arm": arm, "reward": row[f"reward:{arm}"]}
        for row in table.iter_rows(named=True)
        for arm in ("a", 7)
        if row[f"reward:{arm}"] is not None
    ]
    assert believed(table, ["a", 7], rewards=rewards, drop=["truth"]) == believed(rows, ["a", 7])


def test_a_loss_reads_the_same_from_a_mapping_a_frame_and_a_file(tmp_path):
    (tmp_path / "loss.csv").write_text("action;Well;ILL\ntreat;1,0;0\nwait;0;5,0\n", encoding="utf-8-sig")
    table, frame = TABLE.select("x", "truth"), pd.DataFrame(LOSS).T
    losses = LOSS, frame, frame.reset_index(), tmp_path / "loss.csv"
    table.write_csv(tmp_path / "table.csv")
    first, *others = (believed(tmp_path / "table.csv", [*LOSS], label="truth", loss=loss) for loss in losses)
    assert all(other == first for other in others) and first["wait"] < -3.5 and first["treat"] > -0.3
    assert believed(table, ["ill", "well", "never"], label="truth") == pytest.approx(
        {"ill": 0.9, "well": 0.1, "never": 0}, abs=0.1
    )


def test_a_durable_agent_keeps_what_a_table_of_outcomes_taught(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["ill", "well"], costs={"x": 1}, reward_per_cost=0.01) as agent:
        agent.warm_start(TABLE.select("x", "truth"), label="truth")
        assert sb.Agent.load(tmp_path / "a.db").predict({"x": 1}) == agent.predict({"x": 1}) and len(agent.log()) == 400


def test_compare_plays_rewards_or_a_loss_with_labelled_objects_and_can_be_run_again(tmp_path):
    policies = {"mine": Uniform(), "theirs": "linucb"}
    found = sb.compare(TABLE, rewards="reward:*", drop=["truth"], policies=policies, trials=2, jobs=1)
    earned = dict(found.summary.select("policy", "reward").iter_rows())
    assert earned["theirs"] > 0.9 * np.abs(X).mean() and abs(earned["mine"]) < 0.2 and "<img" in found._repr_html_()

    pl.DataFrame([{"arm": arm} | row for arm, row in LOSS.items()]).write_csv(tmp_path / "loss.csv")
    terms = {"loss": tmp_path / "loss.csv", "policies": ["uniform"], "trials": 4, "jobs": 1}
    found = sb.compare(TABLE, "truth", out=tmp_path / "out", **terms)
    assert found.summary["reward"][0] == pytest.approx(-np.where(X > 0, 2.5, 0.5).mean(), abs=0.2)
    (tmp_path / "loss.csv").unlink()
    assert sb.run(tmp_path / "out/experiment.json", jobs=1).summary["reward"].equals(found.summary["reward"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give `label`.* or `rewards`"),
        ({"label": ["truth"]}, "`label` column must be"),
        ({"label": "truth", "budgets": [-1]}, '"budgets" should be'),
        ({"label": "truth", "rewards": "reward:*"}, "`label` or `rewards`, not both"),
        ({"label": "truth", "policies": [Uniform(), Uniform()]}, "two policies are labelled"),
    ],
)
def test_compares_errors_speak_of_its_own_arguments(arguments, cause):
    with pytest.raises(sb.InputError, match=cause) as error:
        sb.compare(TABLE, **arguments)
    assert not any(word in str(error.value) for word in ("target", "environments", "sweep"))
