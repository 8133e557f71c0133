"""What is particular to leaving format 1. test_promises.py opens every fixture."""

import contextlib
import json
import multiprocessing
import os
import sqlite3

import pytest
from fixtures.scenarios import KILLED
from support import ROOT, stored

import sparsebandits as sb
from sparsebandits.acquisition import feature_search
from sparsebandits.agent import requesting
from sparsebandits.models.sparse import learner
from sparsebandits.storage import schema


def version_of(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("policy", ["auto", "spike-slab", {"type": "auto", "width": 0.6}], ids=str)
def test_auto_goes_on_as_spike_slab_and_answers_to_both_names(tmp_path, policy):
    path, _ = stored("v1", "requests", tmp_path)
    for _ in range(2):
        sb.Agent.open(path, policy=policy, **KILLED["requests"].settings).close()
    assert sb.inspect(path).policy == "spike-slab"


def test_every_agent_still_agrees_with_the_words_that_made_it():
    """When a default changes, the migration must take the old one out of `policy_given`."""
    for path in (ROOT / "tests" / "fixtures" / "v1" / "agents").iterdir():
        spec = {"type": path.stem} | ({"warm_up": 10} if path.stem == "fs-scb-bayesian" else {})
        sb.Agent.load(path)._transactions.state.settings.check_agrees({"policy": spec})


def test_looking_or_being_refused_does_not_migrate(tmp_path):
    path, expected = stored("v1", "requests", tmp_path)
    assert sb.inspect(path).pending == expected["pending"] and sb.evaluate(path).estimates["effective_rows"][0] == 40
    with pytest.raises(sb.InputError, match="made with policy"):
        sb.Agent.open(path, policy={"type": "auto", "width": 2})
    assert version_of(path) == 1


def test_served_requests_are_taken_from_the_log_and_open_ones_are_logged(tmp_path, monkeypatch):
    path, expected = stored("v1", "requests", tmp_path)
    monkeypatch.setattr(feature_search, "_TEMPERATURE", 100.0)
    monkeypatch.setattr(learner, "_SWEEPS", 61)
    with sb.Agent.open(path) as agent, contextlib.closing(sqlite3.connect(path)) as connection:
        state = agent._transactions.state
        for number, pending in state.ledger.pending.items():
            (read,) = connection.execute("SELECT features_read FROM decisions WHERE number = ?", (number,)).fetchone()
            assert state.loop.logged(pending.example.reading).features == json.loads(read)
        logged = {id: json.loads(features) for id, features in connection.execute("SELECT id, features FROM requests")}
    monkeypatch.undo()
    state = sb.Agent.load(path)._transactions.state
    assert logged == {id: requesting.requested_names(state, id) for id in expected["requests"]}


def test_open_requests_name_what_they_named(tmp_path):
    path, expected = stored("v1", "subsets", tmp_path)
    with sb.Agent.open(path) as agent:
        assert {
            id: requesting.requested_names(agent._transactions.state, id) for id in expected["requests"]
        } == expected["requests"]


def open_until_killed(path, statements):
    connect, left = sqlite3.connect, iter(range(statements))

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(
            lambda text: (
                text.startswith(("SELECT", "WITH"))
                or text == "PRAGMA user_version"
                or next(left, None) is not None
                or os._exit(9)
            )
        )
        return connection

    sqlite3.connect = watched
    sb.Agent.open(path).close()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_migration_that_is_killed_at_any_statement_leaves_one_format_or_the_other(tmp_path):
    versions = []
    sb.Agent.load(stored("v1", "subsets", tmp_path)[0])  # so that the forks start with their code loaded
    for statements in range(200):
        (folder := tmp_path / str(statements)).mkdir()
        path, expected = stored("v1", "subsets", folder)
        child = multiprocessing.get_context("fork").Process(target=open_until_killed, args=(path, statements))
        child.start()
        child.join()
        versions.append(version_of(path))
        with sb.Agent.open(path) as agent:
            found = KILLED["subsets"].state_of(agent)
        assert found["pending"] == expected["pending"] and found["relevance"] == pytest.approx(expected["relevance"])
        if not child.exitcode:
            break
    assert (
        not child.exitcode
        and versions == sorted(versions)
        and min(versions.count(1), versions.count(schema.FORMAT)) > 3
    )
