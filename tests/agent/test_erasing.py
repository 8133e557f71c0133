import shutil
import struct
import time

import numpy as np
import pytest
from support import COUPONS, shop

import sparsebandits as sb

ANN, INCOME = "ann@example.org", 41.123456789


def traces(folder):
    data = b"".join(path.read_bytes() for path in folder.iterdir() if not path.name.endswith(("lock", "shm")))
    marks = ANN.encode(), b"Ann's street", str(INCOME).encode(), struct.pack("<d", INCOME), b"order-of-ann"
    return [mark for mark in marks if mark in data]


def test_an_erased_unit_leaves_the_file_and_the_model_and_the_rest_goes_on(tmp_path):
    rng = np.random.default_rng(0)
    with sb.Agent.open(tmp_path / "a.db", COUPONS, seed=0, holdout=0.1, sticky=True, sync=False) as agent:
        shop(agent, 300, rng)
        context = {"segment": "Ann's street", "age": INCOME}
        for _ in range(30):
            agent.reward((paid := agent.decide(context, unit=ANN)).id, 1)
        rows = [context | {"who": who, "id": id} for who, id in ((ANN, "order-of-ann"), ("bob", "order-of-bob"))]
        agent.decide_many([rows[0], rows[1] | {"segment": "worker", "age": 30}], id="id", unit="who")
        shop(agent, 300, rng)
        assert len(traces(tmp_path)) >= 4 and agent.predict(context)[paid.arm].mean > 0.8

        assert (agent.erase(ANN), agent.erase(ANN), traces(tmp_path)) == (31, 0, [])
        assert agent.predict(context)[paid.arm].mean < 0.7 and agent.lift().decisions == 600
        assert len(agent.log()) == 601 and agent.pending() == ["order-of-bob"]
        assert agent.reward("order-of-bob", 1) == "applied"
        (tmp_path / "killed").mkdir()
        for name in ("a.db", "a.db-wal"):
            shutil.copy(tmp_path / name, tmp_path / "killed")
        assert sb.Agent.load(tmp_path / "killed" / "a.db").predict(context) == agent.predict(context)


def test_the_steps_of_its_requests_go_too(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", COUPONS, costs={"income": 1, "street": 1}, budget=2) as agent:
        step = agent.request({"home": "Ann's street"}, stepwise=True)
        while step:
            step = agent.request(dict.fromkeys(step, INCOME), after=step)
        agent.reward(agent.decide(request=step, unit=ANN).id, 1)
        assert b"Ann's street" in traces(tmp_path) and agent.erase(ANN) == 1
        assert not {b"Ann's street", str(INCOME).encode(), ANN.encode()} & set(traces(tmp_path))


def test_what_was_learned_from_a_units_pruned_rows_goes_too(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy="spike-slab", sync=False) as agent:
        for step in range(40):
            agent.reward(agent.decide({"x": step}, unit=ANN).id, 5.0 + step % 2)
        agent.prune(time.time())
        for step in range(40):
            agent.reward(agent.decide({"x": step}, unit="bob").id, step % 2)
        agent.erase("nobody")
        assert agent.predict({"x": 1})["a"].mean > 2 and agent._transactions.state.pruned
        agent.erase(ANN)
        assert agent.predict({"x": 1})["a"].mean == pytest.approx(0.5, abs=0.2) and not agent._transactions.state.pruned


def test_an_agent_without_a_log_cannot_erase():
    with pytest.raises(sb.InputError, match=r"Agent\.open"):
        sb.Agent(COUPONS).erase(ANN)
