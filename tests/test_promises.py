"""Programs written against a release keep working, and what a release stored keeps opening."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from fixtures.make import state_of, surface
from polars.testing import assert_frame_equal
from support import drive

import sparsebandits as sb

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("v*"))
STORED = [(release, name) for release in RELEASES for name in json.loads((release / "expected.json").read_text())]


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
        assert found["relevance"] == pytest.approx(expected["relevance"], abs=1e-6)
        assert found["predicted"] == pytest.approx(expected["predicted"], abs=1e-6)
        assert agent.reward(expected["pending"][-1], 1) == "applied"
        if name.endswith(".db"):
            assert agent.decide({}, request=agent.request()).arm in ("a", "b")
            assert sb.evaluate(path).estimates["effective_rows"][0] == 26
        else:
            assert len(drive(agent, 31, 60)) == 29


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_results_folder_opens_whole_and_runs_again(release, tmp_path):
    folder = shutil.copytree(release / "results", tmp_path / "results")
    stored = pl.read_csv(folder / "summary.csv").drop("budget")
    assert_frame_equal(sb.report(folder).summary.select(stored.columns), stored)
    assert len(sb.run(folder / "experiment.json", jobs=1).summary) == len(stored)
