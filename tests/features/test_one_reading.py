"""A value means the same to every call, and spellings are told apart where their rewards differ."""

import datetime as dt
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandits as sb

FORMS = {
    "unit": lambda x: f"{x:.1f} kg",
    "thousandths": lambda x: f"{x / 20:.3f} kg",
    "whole": lambda x: f"{x:.0f} kg",
    "comma": lambda x: f"{x * 20:,.1f}".translate(str.maketrans(",.", ".,")),
    "money": lambda x: f"${x * 20:,.0f}",
    "percent": lambda x: f"{x:.0f}%",
    "decimal": lambda x: f"{x:.2f}",
}
WEIGHTS = np.random.default_rng(0).uniform(45, 105, 300)


def by_warm_start(agent, cells, rewards):
    agent.warm_start({"x": cells, "arm": ["a"] * len(cells), "reward": rewards})


def by_batch(agent, cells, rewards):
    agent.reward_many(agent.decide_many(pl.DataFrame({"x": cells})), rewards)


def by_rows(agent, cells, rewards):
    for cell, reward in zip(cells, rewards, strict=True):
        agent.reward(agent.decide({"x": cell}).id, reward)


WAYS = [by_warm_start, by_batch, by_rows]


def means(agent, cells):
    found = [agent.predict({"x": cell})["a"].mean for cell in cells]
    np.testing.assert_allclose(agent.predict_many([{"x": cell} for cell in cells])["a"], found, atol=1e-3)
    return found


@pytest.mark.parametrize("teach", WAYS)
@pytest.mark.parametrize("form", FORMS)
def test_a_measurement_in_text_is_a_number_in_every_call(form, teach):
    agent = sb.Agent(["a"], seed=0)
    teach(agent, list(map(FORMS[form], WEIGHTS)), (WEIGHTS / 100).tolist())
    assert means(agent, list(map(FORMS[form], (55, 95)))) == pytest.approx([0.55, 0.95], abs=0.03)


def test_a_notation_outlasts_a_crash_a_save_and_the_log(tmp_path):
    cells, asked = list(map(FORMS["unit"], WEIGHTS)), ["55.0 kg", "95.0 kg"]
    with sb.Agent.open(tmp_path / "a.db", ["a"], seed=0) as agent:
        by_warm_start(agent, cells[:100], WEIGHTS[:100] / 100)
        by_batch(agent, cells[100:], WEIGHTS[100:] / 100)
        agent.save(tmp_path / "saved")
        (heir := sb.Agent(["a"], seed=0)).warm_start(agent.log())
        for other in (sb.Agent.load(tmp_path / "a.db"), sb.Agent.load(tmp_path / "saved"), heir):
            assert means(other, asked) == pytest.approx([0.55, 0.95], abs=0.02)


def test_a_table_is_read_as_the_agent_has_met_its_features():
    agent, codes = sb.Agent(["a"], seed=0), ["10", "20", "30"] * 40
    by_rows(agent, codes[:3], [0, 1, 0])
    by_warm_start(agent, codes, [0, 1, 0] * 40)
    assert means(agent, codes[:3]) == pytest.approx([0, 1, 0], abs=0.05)
    agent = sb.Agent(["a"], seed=0)
    agent.decide({"x": "27/03/2024"})
    days = [dt.date(2024, month, day) for month in range(1, 13) for day in range(1, 13)]
    by_warm_start(agent, [f"{day:%d/%m/%Y}" for day in days], [day.weekday() > 4 for day in days])
    assert means(agent, ["02/03/2024", "04/03/2024"]) == pytest.approx([1, 0], abs=0.15)


@pytest.mark.parametrize("teach", WAYS)
@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "serial"])
def test_a_date_is_read_in_the_order_that_others_have_shown(form, teach):
    def spelled(day):
        return (day - dt.date(1899, 12, 30)).days if form == "serial" else f"{day:{form}}"

    days = [dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in np.random.default_rng(0).integers(365, size=300)]
    agent = sb.Agent(["a"], seed=0, kinds={"x": "date"} if form == "serial" else None)
    teach(agent, list(map(spelled, [dt.date(2024, 2, 5), *days])), [0, *(day.weekday() > 4 for day in days)])
    asked = [dt.date(2024, 3, day) for day in range(1, 13)]
    found = means(agent, [*map(spelled, asked), asked[1]])
    assert found == pytest.approx([float(day.weekday() > 4) for day in asked] + [1], abs=0.2)


@pytest.mark.parametrize("teach", WAYS)
@pytest.mark.parametrize(
    "spellings", [("AA", "Aa", "aa"), ("+", "-", None), ("NA", None, "EU"), ("-", "", "+"), ("01", "1", "001")]
)
def test_spellings_whose_rewards_differ_are_told_apart(spellings, teach):
    agent, rewards = sb.Agent(["a"], seed=0), np.tile([0, 1, 0.4], 60)
    teach(agent, list(spellings) * 60, (rewards + np.random.default_rng(0).normal(0, 0.1, 180)).tolist())
    assert means(agent, spellings) == pytest.approx([0, 1, 0.4], abs=0.08)


@pytest.mark.parametrize("teach", WAYS)
def test_a_rare_spelling_shares_what_is_known_of_its_level(teach):
    agent, cells = sb.Agent(["a"], seed=0), [*itertools.islice(itertools.cycle(["Red", "Blue", "Tan"]), 150), "red"]
    teach(agent, cells, [float(cell.lower() == "red") for cell in cells])
    assert means(agent, ["red", "RED ", "blue"]) == pytest.approx([1, 1, 0], abs=0.1)


@pytest.mark.parametrize("as_frame", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("kind", ["bins", "periods"])
def test_pandas_own_types_mean_the_same_to_a_warm_start_and_a_batch(kind, as_frame):
    steps = np.arange(200) % 4
    cells = pd.cut(steps, 4) if kind == "bins" else pd.PeriodIndex([f"2024-0{1 + step}" for step in steps], freq="M")
    agent, frame = sb.Agent(["a"], seed=0), pd.DataFrame({"x": cells})
    agent.warm_start(as_frame(frame.assign(arm="a", reward=steps)))
    assert agent.predict_many(as_frame(frame[:4]))["a"].to_list() == pytest.approx([0, 1, 2, 3], abs=0.2)
