import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, real_data

import sparsebandits as sb
from sparsebandits.files.vw import dsjson, text
from sparsebandits.files.vw.events import Skips
from sparsebandits.files.vw.log import RARE, VwLog


def events(content, format="vw", arms=None):
    lines, skips = enumerate(content.splitlines(True), 1), Skips()
    found = text.events_in(lines, arms, skips) if format == "vw" else dsjson.events_in(lines, skips)
    return list(found), skips.remarks()


def line(**changes):
    context = {"user": {"age": 3}, "_multi": [{"x": 1}, {"x": 2}]}
    event = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "a": [2, 1], "c": context} | changes
    return json.dumps({key: value for key, value in event.items() if value is not None}) + "\n"


@pytest.mark.parametrize(
    ("name", "format", "count", "figures"),
    [
        ("dsjson_cb.json", "dsjson", 23, [0.521739, 0.153453, 0.169014]),
        ("cb_simple_pdrop.json", "dsjson", 1, [1, 1, 1]),
        ("cb_load.dat", "vw", 113, [0.362832, 0.124290, 0.130587]),
        ("cb_test_medium.ldf", "vw", 10, [-0.5, -0.333333, -0.4]),
    ],
)
def test_real_logs_have_their_known_values(tmp_path, name, format, count, figures):
    plain = real_data(f"vw/{name}")
    (packed := tmp_path / "log").write_bytes(
        gzip.compress(b"\xef\xbb\xbf" + plain.read_bytes().replace(b"\n", b"\r\n"))
    )
    for path in (plain, packed):
        found = sb.evaluate(path, format=format, policies=["uniform", "auto"]).estimates
        assert found["effective_rows"][0] == count and found["value"][:3].to_list() == pytest.approx(figures, abs=1e-6)
    with pytest.raises(sb.InputError, match=f"--format {format}"):
        sb.evaluate(packed)


def test_text_features():
    found = text.features_in(" a a b:3 z:0 :4 c:word d=x d=y|n:2 a b:1.5 e=f |m")
    assert found == {"a": 2, "b": 3, "0": 4, "c": "word", "d": ["x", "y"], "n.a": 2, "n.b": 3, "n.e=f": 2}


def test_json_features():
    node = {"n": 2, "s": "3", "t": True, "f": False, "z": 0, "u": None, "_hidden": 5, "_text": "a b a"}
    node |= {"outer": {"inner": {"x": 1}}, "v": [1, None, 0, 2], "objects": [{"p": 1}, {"q": "r"}]}
    assert dsjson.features_in(node, {}) == {
        "n": 2,
        "s": "3",
        "t": 1,
        "a": 2,
        "b": 1,
        "inner.x": 1,
        "v.0": 1,
        "v.2": 2,
        "objects.p": 1,
        "objects.q": "r",
    }


def test_plain_labels_and_tags():
    content = "1:2:0.5 | a\n1 2:1:0 3:-1:2 'tag | a\n2:0:0.25 3:9:0.5|n a\n1 2 3 | a\n4:1:0.5 | a\n\n| a\n"
    found, remarks = events(content, arms=3)
    assert [event[3:6] for event in found] == [(0, -2, 0.5), (2, 1, 1), (1, 0, 0.25)]
    assert [remark[:18] for remark in remarks] == ["1 probabilities ab", "2 events have no l", "1 events have an a"]
    assert "line 4, line 7" in remarks[1]


@pytest.mark.parametrize("arms", [None, 3])
def test_the_labelled_lines_position_is_the_action(arms):
    found, _ = events("# a comment\n| a\n0:1:0.5 | b\n| c\n\n\n7:2:0.1 | a\n| b\n", arms=arms)
    assert [(event.played, len(event.features)) for event in found] == [(1, 3), (0, 2)]


def test_the_case_of_label_keys_and_tags_is_ignored():
    plain = line(c={"_multi": [{"_tag": "p"}, {"_tag": "q"}]})
    other = plain.replace("_cost", "_COST").replace("_prob", "_Prob").replace("Index", "index").replace("_tag", "_Tag")
    assert events(other, "dsjson") == events(plain, "dsjson") and len(events(other, "dsjson")[0]) == 1


def test_json_lines_that_are_skipped_are_counted_and_named():
    dangling = '{"RewardValue": 1, "EventId": "x"}\n'
    strings = line(c={"tags": ["a"], "_multi": [{}, {}]})
    content = line(_label_Action=1, pdrop=0.9) + line(_skipLearn=True) + dangling + "header\n" + line()[:40] + "\n"
    found, remarks = events(
        content + line(_label_cost=None) + line(a=None) + strings + line(_label_cost=None, _label_Cost=2), "dsjson"
    )
    assert [event[3:] for event in found] == [(1, 1, 0.5, pytest.approx(10)), (1, -2, 0.5, 1)]
    assert [remark[remark.index("(") :] for remark in remarks] == [f"(line {number})." for number in range(2, 9)]


@pytest.mark.parametrize(
    ("format", "content", "message"),
    [
        ("vw", "1:1:0.5 | a\n1:nan:0.5 | a\n", "line 2: .*finite"),
        ("vw", "1:1:0.5 | a\n1:1:0.5 | a:nan\n", "line 2: .*finite"),
        ("vw", "shared | s\n0:1:0.5 | a\n0:1:0.5 | b\n", "line 3: .*only one"),
        ("vw", "shared | s\n0:1:0.5 | a\nshared | s\n| a\n", "line 3: .*blank line"),
        ("vw", "ccb shared | s\nccb action | a\nccb slot 0:1:0.5 |\n", "line 1: .*multi-slot .*CCB"),
        ("vw", "arm,reward\na,1\n", "line 1: .*no \\|"),
        ("vw", "| a\n", "no labelled event"),
        ("dsjson", line() + line(pdrop=1), "line 2: pdrop"),
        ("dsjson", line(_labelIndex=2), "line 1: _labelIndex"),
        ("dsjson", line(_label_probability=0), "line 1: .*above 0"),
        ("dsjson", line(c={"_multi": [{"_slot_id": 0}], "_slots": [{}]}), "multi-slot .*slates"),
        ("dsjson", line(c={"_slots": [{}]}, _label_cost=None, _outcomes=[{}]), "multi-slot .*CCB"),
    ],
)
def test_a_broken_line_is_named_and_nothing_is_learned(tmp_path, format, content, message):
    (tmp_path / "log").write_text(content)
    with pytest.raises(sb.InputError, match=message):
        (agent := sb.Agent()).warm_start(tmp_path / "log", format=format)
    assert not agent.relevance()


WORDS = st.text("abcxyz_é", min_size=1, max_size=3).map("f{}".format)
RECORDS = st.dictionaries(WORDS, st.integers(-9, 9).filter(bool).map(float) | WORDS, max_size=3)
EVENTS = st.tuples(
    RECORDS, st.lists(RECORDS, min_size=1, max_size=4), st.integers(0, 99), st.floats(-9, 9), st.floats(0.01, 1)
)


def written(logged):
    """The same events as --cb_adf text and as DSJSON."""

    def spelled(record):
        return "|n " + " ".join(f"{name}:{value}" for name, value in record.items()) + "\n"

    texts, jsons = [], []
    for context, actions, choice, cost, chance in logged:
        labels = [f"0:{cost}:{chance} " * (n == choice % len(actions)) for n in range(len(actions))]
        texts.append("shared " + spelled(context) + "".join(map(str.__add__, labels, map(spelled, actions))))
        label = {"_label_cost": cost, "_label_probability": chance, "_labelIndex": choice % len(actions)}
        order = sorted(range(1, len(actions) + 1), key=lambda n: n != choice % len(actions) + 1)
        jsons.append(line(**label, a=order, c={"n": context, "_multi": [{"n": action} for action in actions]}))
    return {"vw": "\n".join(texts) + "\n", "dsjson": "".join(jsons)}


@given(st.lists(EVENTS, min_size=1, max_size=4))
def test_both_formats_give_back_what_was_written(logged):
    def named(record):
        return {f"n.{name}": value for name, value in record.items()}

    expected = [(named(c), list(map(named, a)), None, n % len(a), -cost, p, 1) for c, a, n, cost, p in logged]
    assert [events(content, format) for format, content in written(logged).items()] == [(expected, [])] * 2


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "_tag", "_multi", "_text"]), inner)
    ),
    max_leaves=6,
)


@given(
    st.text("shared |:'=.-1e²\n", max_size=40),
    st.dictionaries(st.sampled_from(["c", "a", "_labelIndex", "pdrop", "_label_cost", "_label_probability"]), JSON),
)
def test_any_input_is_read_or_refused_by_its_line(content, changes):
    for arguments in ((content, "vw"), (line(**changes), "dsjson")):
        try:
            found, _ = events(*arguments)
        except sb.InputError as error:
            assert str(error).startswith("line ")
        else:
            assert all(0 < event.probability <= 1 and np.isfinite(event.reward) for event in found)


@pytest.mark.parametrize("format", ["vw", "dsjson"])
def test_vowpal_wabbit_counts_the_same_events_and_cost(tmp_path, format):
    """With its learning rate at 0 it always plays the first action, so its loss is that policy's IPS estimate."""
    wabbit, rng = pytest.importorskip("vowpalwabbit"), np.random.default_rng(0)
    logged = [
        ({"u": 1.5}, [{"x": 1.0}] * int(rng.integers(2, 6)), *map(int, rng.integers(1, 9, 2)), 0.2) for _ in range(60)
    ]
    (path := tmp_path / "log").write_text(written(logged)[format])
    theirs = wabbit.Workspace(
        arg_list=[
            "--cb_adf",
            "--cb_type",
            "ips",
            "-l",
            "0",
            "--quiet",
            "-d",
            str(path),
            *["--dsjson"] * (format != "vw"),
        ]
    )
    loss, count = theirs.get_sum_loss(), theirs.get_weighted_examples()
    theirs.finish()
    found = sb.evaluate(path, format=format, policies=[lambda context, arms: 0]).estimates
    assert (found["effective_rows"][0], found["value"][1]) == pytest.approx((count, -loss / count))


def test_dropped_events_count_for_those_that_they_stand_for(tmp_path):
    (tmp_path / "log").write_text(line() * 10 + line(_label_cost=0, pdrop=0.9))
    assert sb.evaluate(tmp_path / "log", format="dsjson", policies=["uniform"]).estimates["value"][
        :3
    ].to_list() == pytest.approx([0.5] * 3)


def test_zeros_come_back_and_rare_names_become_a_list(tmp_path):
    (tmp_path / "log").write_text("".join(f"1:0:1 | {'flag' * (n % 2)} word{n}\n" for n in range(200)))
    first, second = VwLog(tmp_path / "log", "vw", 2, ()).situations([0, 1])
    assert (first.context, second.context) == ({"flag": 0, RARE: ["word0"]}, {"flag": 1, RARE: ["word1"]})


def test_the_way_across(tmp_path):
    rng = np.random.default_rng(0)
    rows = zip(rng.integers(1, 3, 600), rng.integers(2, size=600), strict=True)
    (path := tmp_path / "log").write_text(
        "".join(f"{a}:{-int(a == 1 + new)}:0.5 |user {'new' * new}\n" for a, new in rows)
    )
    (agent := sb.Agent([1, 2])).warm_start(path, format="vw")
    assert [agent.decide({"user": {"new": new}}).arm for new in (0, 1)] == [1, 2]
    for arms in (["1", "2"], [0, 1]):
        with pytest.raises(sb.InputError, match="not among the agent's"):
            sb.Agent(arms).warm_start(path, format="vw")
    run = command(
        "evaluate", path, "--format", "vw", "--arms", 2, "--policy", "auto", "--policy", "fixed:1", cwd=tmp_path
    )
    assert "better than the logged policy" in run.stdout and "fixed:1: To tell a difference" in run.stdout
