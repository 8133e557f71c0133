"""Programs written against a release keep working, and what a release stored keeps opening."""

import json
import pickle
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from fixtures.make import state_of, surface
from fixtures.scenarios import KILLED, SAVED
from polars.testing import assert_frame_equal
from support import patient, stored

import sparsebandits as sb
from sparsebandits.experiments.experiment import load
from sparsebandits.experiments.runner import completed
from sparsebandits.models.glm import effect_terms

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("v*"))
STORED = [(release, name) for release in RELEASES for name in json.loads((release / "expected.json").read_text())]
# The scenarios are large, so a format gets them when it is released.
WITH_SCENARIOS = [release for release in RELEASES if (release / "scenarios").exists()]
SCENARIOS = [(r, n) for r in WITH_SCENARIOS for n in json.loads((r / "scenarios" / "expected.json").read_text())]
# A killed database learns its last rewards again, by today's methods. Where the release's forest, which was of another
# kind, had weight, the blend must differ. These are the predictions of that release's sparse model alone.
BY_THE_SPARSE_MODEL = {("v2", "requests"): [0.95718950, 0.37555538, -0.67230455, 0.68096303]}


def by_the_sparse_model(agent, scenario):
    weights = agent._transactions.state.loop.policy.own.ensemble.weights
    with mock.patch.dict(weights, dict.fromkeys(weights, 0.0) | {"sparse": 1.0}):
        return scenario.state_of(agent)["predicted"]


def slack(release):
    """From format 2 on, replay refits in single precision, whose rounding differs between processors."""
    return 1e-6 if release.name == "v1" else 1e-2


def test_the_public_surface_is_the_listed_one():
    """Add a new name to the newest list on purpose. Never take one away."""
    listed = {line for release in RELEASES for line in (release / "surface.txt").read_text().splitlines()}
    assert surface() == listed


@pytest.mark.parametrize(("release", "name"), STORED, ids=lambda part: getattr(part, "name", part))
def test_a_stored_agent_opens_whole_and_goes_on(release, name, tmp_path):
    expected = json.loads((release / "expected.json").read_text())[name]
    path = shutil.copy(release / name, tmp_path)
    with (sb.Agent.open if name.endswith(".db") else sb.Agent.load)(path) as agent:
        found = state_of(agent)
        assert found["pending"] == expected["pending"]
        assert found["relevance"] == pytest.approx(expected["relevance"], abs=slack(release))
        assert found["predicted"] == pytest.approx(expected["predicted"], abs=slack(release))
        assert agent.reward(expected["pending"][-1], 1) == "applied"
        if name.endswith(".db"):
            assert agent.decide({}, request=agent.request()).arm in ("a", "b")
            assert sb.evaluate(path).estimates["effective_rows"][0] == 26
        else:
            for step in range(31, 250):
                agent.reward(agent.decide(patient(step)[0]).id, 10.0)
            assert name.endswith("uniform.sb") or max(state_of(agent)["predicted"]) > 5 > max(found["predicted"])


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_a_pickled_agent_opens_whole(release):
    expected = json.loads((release / "expected.json").read_text())["agents/auto.sb"]
    found = state_of(pickle.loads((release / "agent.pickle").read_bytes()))
    assert found["pending"] == expected["pending"] and found["predicted"] == pytest.approx(
        expected["predicted"], abs=1e-4
    )


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_pages_combined_rewards_changed_settings_and_a_log_open_whole(release, tmp_path, monkeypatch):
    if release.name == "v2":  # its pages are learned again, and that release gave slots the prior of names
        monkeypatch.setattr(effect_terms, "_SLOT", effect_terms.NAME)
    expected, log = json.loads((release / "running.json").read_text()), pl.read_parquet(release / "log.parquet")
    with sb.Agent.open(shutil.copy(release / "running.db", tmp_path), explore=0.3, half_life=None) as agent:
        found = state_of(agent)
        assert found["pending"] == expected["pending"]
        assert found["predicted"] == pytest.approx(expected["predicted"], abs=slack(release))
        found = agent.log().select(log.columns)
        assert_frame_equal(found.drop("offer"), log.drop("offer"))
        for now, then in zip(map(json.loads, found["offer"]), map(json.loads, log["offer"]), strict=True):
            assert now.items() >= (then | {"version": now["version"]}).items()
    (moved := sb.Agent()).warm_start(release / "log.parquet")
    assert moved._transactions.state.warmed == log["reward"].count() == 28


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda release: release.name)
def test_an_agent_under_limits_keeps_its_counts(release, tmp_path):
    expected = json.loads((release / "limited.json").read_text())
    with sb.Agent.open(shutil.copy(release / "limited.db", tmp_path), caps={"b": 0.3}, spend=200) as agent:
        assert agent.pending() == expected["pending"] and agent.spending().shares == pytest.approx(expected["shares"])
        assert agent.decide(read=patient(0)[0].get).cost <= 3


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda release: release.name)
def test_a_shop_keeps_its_lift_its_units_its_own_ids_and_its_revisions(release, tmp_path, clock):
    expected, log = json.loads((release / "shop.json").read_text()), pl.read_parquet(release / "shop.parquet")
    assert log["retracted"].any() and log["conflicts"].sum() and log["held_out"].any() and "u70" not in log["unit"]
    clock(log["made_at"].max().timestamp() - clock(0))  # or more of its silence would count as zeros by now
    with sb.Agent.open(shutil.copy(release / "shop.db", tmp_path)) as agent:
        assert_frame_equal(agent.log().select(log.columns), log)
        assert agent.pending() == expected["pending"]
        assert state_of(agent)["predicted"] == pytest.approx(expected["predicted"], rel=slack(release))
        assert agent.lift().value == pytest.approx(expected["lift"]["value"], rel=slack(release))
        for unit, arm in log.tail(20)["unit", "arm"].rows():
            assert agent.decide(patient(0)[0], unit=unit).arm == arm
        assert agent.reward("o600", 20.0) == "applied"


@pytest.mark.parametrize(("release", "name"), SCENARIOS, ids=lambda part: getattr(part, "name", part))
def test_an_agent_with_rarer_parts_predicts_as_it_did_and_goes_on_learning(release, name, tmp_path):
    scenario, (path, expected) = (SAVED | KILLED)[name], stored(release.name, name, tmp_path)
    with sb.Agent.open(path, **scenario.settings) if name in KILLED else sb.Agent.load(path) as agent:
        found = scenario.state_of(agent)
        assert found["pending"] == expected["pending"] == list(expected["rewards"])
        assert found["relevance"] == pytest.approx(expected["relevance"], abs=slack(release))
        if (release.name, name) in BY_THE_SPARSE_MODEL:
            assert by_the_sparse_model(agent, scenario) == pytest.approx(BY_THE_SPARSE_MODEL[release.name, name])
            assert np.argsort(found["predicted"]).tolist() == np.argsort(expected["predicted"]).tolist()
        else:
            assert found["predicted"] == pytest.approx(expected["predicted"], abs=slack(release), nan_ok=True)
        assert {agent.reward(id, reward) for id, reward in expected["rewards"].items()} == {"applied"}
        for step, id in enumerate(expected["requests"]):
            decision, reward, _ = scenario.decide(agent, step, request=id)
            assert agent.reward(decision.id, reward) == "applied"
        before = scenario.play(sb.Agent.load(path), range(20_000, 20_010), later=True)
        scenario.play(agent, range(20_000, 20_500), later=True)
        after = scenario.play(agent, range(20_500, 20_600), later=True)
        assert after < 0.25 and before > (0.25 if release.name == "v1" else max(0.2, after + 0.05))


@pytest.mark.parametrize("release", WITH_SCENARIOS, ids=lambda release: release.name)
def test_an_unfinished_run_of_every_policy_keeps_its_trials_and_goes_on(release, tmp_path):
    shutil.unpack_archive(release / "scenarios" / "unfinished.zip", tmp_path)
    held = {file: file.read_bytes() for file in tmp_path.glob("rounds/*")}
    experiment, count = load(tmp_path / "experiment.json"), len(held)
    if release.name == "v2":  # its `auto` is an earlier revision, whose trials must not be mixed with today's
        with pytest.raises(sb.InputError, match=r"auto revision 2.*are kept"), completed(experiment, tmp_path, 1, None):
            pass
        for file in tmp_path.glob("rounds/*-p000-*"):
            assert file.read_bytes() == held.pop(file)
            file.unlink()
    with completed(experiment, tmp_path, 1, None):
        assert len(list(tmp_path.glob("rounds/*"))) == count + 1
    assert all(file.read_bytes() == content for file, content in held.items())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_results_folder_opens_whole_and_runs_again(release, tmp_path):
    folder = shutil.copytree(release / "results", tmp_path / "results")
    summary = pl.read_csv(folder / "summary.csv").drop("budget", "reward_per_cost", strict=False)
    summary = summary.with_columns(pl.col("regret_low").clip(0))  # 1.0 gave limits that no regret can have
    assert_frame_equal(sb.report(folder).summary.select(summary.columns), summary)
    assert len(sb.run(folder / "experiment.json", jobs=1).summary) == len(summary)
