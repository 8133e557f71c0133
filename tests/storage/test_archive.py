import contextlib
import hashlib
import importlib
import json
import pkgutil
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support import LIVE_POLICIES, drive, python

import sparsebandits as sb
from sparsebandits.core.stateful import Stateful
from sparsebandits.numerics.schedule import Geometric
from sparsebandits.storage import archive, declared, objects
from sparsebandits.storage.codec import Writer


def test_resuming_in_a_new_process_equals_never_stopping(tmp_path):
    agent = sb.Agent(["a", "b"], seed=3, explore=0.1)
    drive(agent, 0, 500)
    late = agent.decide({"x": 1})
    agent.save(tmp_path / "agent")
    code = "a = sb.Agent.load(sys.argv[1]); a.reward(sys.argv[2], 1); print(json.dumps(drive(a, 500, 1000)))"
    resumed = json.loads(python(code, tmp_path / "agent", late.id).communicate()[0])
    agent.reward(late.id, 1)
    assert [tuple(made) for made in resumed] == drive(agent, 500, 1000)


def test_two_copies_of_one_file_never_share_an_id(tmp_path):
    sb.Agent([1, "1"]).save(tmp_path / "agent")
    first, second = (sb.Agent.load(tmp_path / "agent").decide() for _ in range(2))
    assert first.id != second.id and list(first.probabilities) == [1, "1"]


def test_each_kind_of_bad_file_has_its_own_message(tmp_path):
    sb.Agent(["a"]).save(path := tmp_path / "agent")
    good, version = path.read_bytes(), len(archive.MAGIC)
    for content, message in (
        (good[:-9], "truncated"),
        (good[:version] + b"\x63" + good[version + 1 :], "newer"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (b"x,y\n1,2\n", "not a saved agent"),
    ):
        path.write_bytes(content)
        with pytest.raises(sb.InputError, match=message):
            sb.Agent.load(path)


KEYS = st.sampled_from(["a", "__class__"])
NODES = st.recursive(
    st.sampled_from(
        [
            0,
            1,
            -1,
            2**70,
            None,
            "object",
            "array",
            "same",
            "list",
            "dict",
            "random",
            "bytes",
            "<f8",
            "|O",
            "agent",
            "fill",
            "os.system",
        ]
    ),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=12,
)


@given(NODES, st.sampled_from([1, 2]))
def test_any_content_behind_a_valid_checksum_loads_as_data_or_is_refused(node, version):
    text = json.dumps(node).encode()
    header = archive._HEADER.pack(version, len(text), 8, hashlib.sha256(text + bytes(8)).digest())
    with contextlib.suppress(sb.InputError):
        assert not callable(archive.unpack(archive.MAGIC + header + text + bytes(8)))


def test_a_foreign_regressor_says_at_once_that_it_cannot_be_saved(tmp_path):
    policy = {"type": "squarecb", "model": Ridge()}
    with pytest.raises(sb.InputError, match=r"cannot be saved.*Ridge"):
        sb.Agent(["a"], policy).save(tmp_path / "agent")
    with pytest.raises(sb.InputError, match="cannot be saved"):
        sb.Agent.open(tmp_path / "agent.db", ["a"], policy=policy)
    assert not list(tmp_path.iterdir())


def home_of(cls):
    return f"{cls.__module__.removeprefix('sparsebandits.')}:{cls.__name__}"


def test_every_class_that_holds_state_is_declared():
    for module in pkgutil.walk_packages(sb.__path__, "sparsebandits."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    classes = [Stateful]
    for cls in classes:
        classes += [child for child in cls.__subclasses__() if child.__module__.startswith("sparsebandits.")]
    never_stored = {"Stateful", "Rule", "SubsetPolicy", "Turn", "Expert", "Regressor"}
    real = [cls for cls in classes if hasattr(sys.modules[cls.__module__], cls.__name__)]  # a test below fakes one
    homes = {home_of(cls) for cls in real if cls.__name__ not in never_stored}
    assert homes == {home for home, _ in declared.TYPES.values()}


@pytest.mark.parametrize("policy", LIVE_POLICIES)
def test_every_attribute_is_declared(policy):
    agent, met = sb.Agent(["a", "b"], {"type": policy, "warm_up": 5} if policy == "fs-scb-bayesian" else policy), []
    drive(agent, 0, 12)
    agent.decide({"x": 1}, {"a": {"price": 1}})
    Writer(lambda value: met.append(value) or objects.describe(value)).add(agent._transactions.state)
    held = {(type(part), name) for part in met if isinstance(part, Stateful) for name in vars(part)}
    assert {(cls.__name__, name) for cls, name in held if name not in objects.declared_names(cls)} == set()


def test_a_renamed_class_and_attribute_and_a_new_parameter_cost_one_line(monkeypatch):
    data = archive.pack(Geometric(1.5, due=7.0))

    class Timetable(Stateful):
        def __init__(self, growth, next_due=1.0, count=0.0, patience=3):
            self.growth, self.next_due, self.count, self.patience = growth, next_due, count, patience

    Timetable.__module__, Timetable.__qualname__ = "sparsebandits.numerics.schedule", "Timetable"
    monkeypatch.setattr("sparsebandits.numerics.schedule.Timetable", Timetable, raising=False)
    monkeypatch.setitem(
        declared.TYPES, "geometric", ("numerics.schedule:Timetable", "growth due=next_due count patience")
    )
    monkeypatch.setitem(objects._TYPE_AT, "sparsebandits.numerics.schedule:Timetable", "geometric")
    loaded = archive.unpack(data)
    assert (type(loaded), vars(loaded)) == (Timetable, vars(Timetable(1.5, 7.0)))
    assert b'"geometric",{"growth":1.5,"due":7.0' in archive.pack(loaded)


def test_values_come_back_as_they_were_and_shared_ones_stay_shared():
    ring, rows = [], np.arange(6.0).reshape(2, 3)
    ring.append({"ring": ring, "rows": [rows, rows, rows.T, rows[:, ::2], rows.astype(">i4"), np.zeros((0, 2))]})
    (found,) = loaded = archive.unpack(archive.pack(ring))
    assert found["ring"] is loaded and found["rows"][0] is found["rows"][1] and found["rows"][2].flags.f_contiguous
    assert all(np.array_equal(*pair) for pair in zip(found["rows"], ring[0]["rows"], strict=True))


def test_other_threads_go_on_while_an_agent_is_saved(tmp_path, monkeypatch):
    agent = sb.Agent(["a", "b"], "linucb", seed=0)
    ids = [decision.id for decision in agent.decide_many([{"x": n} for n in range(200)])]
    before, statuses = agent.predict({"x": 1}), []

    def let_another_in(_):
        thread = threading.Thread(target=lambda: statuses.append(agent.reward(ids[-1 - len(statuses)], 1)))
        thread.start()
        thread.join(30)

    monkeypatch.setattr("sparsebandits.agent.transactions.time.sleep", let_another_in)
    agent.save(tmp_path / "agent")
    saved = sb.Agent.load(tmp_path / "agent")
    assert statuses.count("applied") > 3 and (saved.pending(), saved.predict({"x": 1})) == (ids, before)
