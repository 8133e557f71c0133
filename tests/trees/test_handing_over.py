"""A tree as words, as a picture, as JSON and as SQL."""

import datetime as dt
import json
import re
import sqlite3
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, command, patient

import sparsebandits as sb

HOSTILE = [
    "a'b",
    "`t`",
    'say "x"',
    "</svg><script>",
    "'; DROP TABLE t; --",
    "ÉÉ",
    "名前",
    "=1+1",
    "a\nb",
    "%",
    "nul\0l",
    "*/",
]
DAYS = [dt.datetime(2026, 1, 1, 12) + dt.timedelta(hours=7 * step) for step in range(1200)]
#: A column, which of its rows get the other arm, and what the tree should say.
COLUMNS = {
    "units": ([f"{n / 2} kg" for n in range(1200)], lambda n: n > 900, "it is above 450 kg"),
    "money": ([f"${n * 5:,}" for n in range(1200)], lambda n: n > 900, r"it is above \$4500"),
    "commas": ([f"{n / 8:.3f}0".replace(".", ",") for n in range(1200)], lambda n: n > 800, "it is above 100,"),
    "percent": ([f"{n % 100}%" for n in range(1200)], lambda n: n % 100 > 70, "it is above 70%"),
    "gaps": ([("NA", "", "?")[n % 3] if n % 10 == 0 else str(n) for n in range(1200)], lambda n: n % 10 == 0, "known"),
    "yes": ([("Yes", "no", "NO", "yes")[n % 4] for n in range(1200)], lambda n: n % 4 in (0, 3), 'it is "Yes"'),
    "booleans": ([n % 2 == 0 for n in range(1200)], lambda n: n % 2, "it is true"),
    "genes": ([("AA", "Aa", "aa")[n % 3] for n in range(1200)], lambda n: n % 3 == 1, 'it is "Aa"'),
    "bands": ([f"{n % 9}0 - {n % 9}9" for n in range(1200)], lambda n: n % 9 > 6, 'it is "70 - 79" or "80 - 89"'),
    "NA": ([("NA", None, "EU")[n % 3] for n in range(1200)], lambda n: n % 3 == 0, 'it is "NA"'),
    "date": (DAYS, lambda n: DAYS[n].date() > dt.date(2026, 10, 9), "it is after 2026-10-09"),
    "figures": ([f"{day:%d/%m/%Y}" for day in DAYS], lambda n: DAYS[n].month > 5, "(before 2026-05-31|than May)"),
    "single": (np.float32([0.1, 0.2, 0.3] * 400).tolist(), lambda n: n % 3, "it is at most 0.15"),
    "weekday": (DAYS, lambda n: DAYS[n].weekday() > 4, "the weekday of it is Saturday or Sunday"),
    "hour": (DAYS, lambda n: DAYS[n].hour > 17, "the hour of it is above 17"),
    "words": ([f"{'Cheap' if n % 3 else 'a'} room {n % 50}" for n in range(1200)], lambda n: n % 3, 'has "cheap"'),
    "lists": ([[f"t{n % 7}", *["vïp"] * (n % 3 == 0)] for n in range(1200)], lambda n: n % 3, 'it has "vïp"'),
}


def in_sqlite(tree, name, cells, kind=""):
    plain = [json.dumps(c) if isinstance(c, list) else c.isoformat() if isinstance(c, dt.date) else c for c in cells]
    connection = sqlite3.connect(":memory:")
    connection.execute(f"""CREATE TABLE t ("{name.replace('"', '""')}" {kind})""")
    connection.executemany("INSERT INTO t VALUES (?)", [(cell,) for cell in plain])
    found = [arm for (arm,) in connection.execute(f"SELECT {tree.sql()} FROM t ORDER BY rowid")]
    connection.close()
    return found


@pytest.mark.parametrize("case", COLUMNS)
def test_words_python_json_and_sql_agree_on_raw_values(case, tmp_path):
    cells, is_other, words = COLUMNS[case]
    labels = [int(bool(is_other(n))) for n in range(1200)]
    sb.fit_tree({"it": np.array(cells) if case == "booleans" else cells, "label": labels}, label="label").save(
        tmp_path / "tree.json"
    )
    tree = sb.PolicyTree.load(tmp_path / "tree.json")
    assert re.search(words, str(tree)) and tree.leaves == 2
    given = [tree.decide({"it": cell}) for cell in [*cells, None, "n/a"]]
    assert given[:-2] == labels
    for kind in ("", "TEXT"):
        assert in_sqlite(tree, "it", [*cells, None, "n/a"], kind) == given


@settings(max_examples=15)
@given(st.sampled_from(HOSTILE[:-2]), st.lists(st.sampled_from(HOSTILE), min_size=6, max_size=6, unique=True))
def test_names_and_levels_stay_text_whatever_they_contain(name, texts):
    levels, arms = texts[:4] * 20, texts[4:]
    tree = sb.fit_tree({name: levels, "y": [arms[n % 2] for n in range(80)]}, label="y", kinds={name: "category"})
    assert in_sqlite(tree, name, levels) == [tree.decide({name: level}) for level in levels] == arms * 40
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.fromstring(tree.flowchart()).iter()}
    assert tags == {"svg", "rect", "text", "path"} and all(map(str.isprintable, str(tree).splitlines()))


def test_text_that_is_no_number_in_its_unit_is_refused_and_so_is_a_table_without_the_column():
    tree = sb.fit_tree({"t": [f"{n / 2} ng/L" for n in range(60)], "y": [0] * 31 + [1] * 29}, label="y")
    assert [tree.decide({"T ": said}) for said in ("1200 NG/L", "1200", 1200, "haemolysed")] == [1, 1, 1, 0]
    for said in ("1,200 ng/L", "1 200", "0.5 ug/L", "about 20"):
        with pytest.raises(sb.InputError, match='text like "12 ng/L"'):
            tree.decide({"t": said})
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(tree, "other", [1])


def test_one_leaf_is_a_case_expression_too():
    tree = sb.fit_tree({"x": [0.5] * 30, "y": [7] * 20 + [8] * 10}, label="y")
    assert (
        in_sqlite(tree, "x", [1]) == [7] and tree.sql().startswith("CASE") and str(tree).startswith('Always give "7"')
    )


def test_its_file_holds_no_row_and_decides_without_a_numerical_library(tmp_path):
    rng = np.random.default_rng(0)
    who = [f"person{n % 200}@example.org" for n in range(400)]
    table = {"who": who, "x": (x := rng.normal(size=400)), "y": np.where(x > 0.3, "a", "b")}
    sb.fit_tree(table, label="y", kinds={"who": "category"}).save(path := tmp_path / "tree.json")
    assert "person" not in path.read_text() and not any(repr(value) in path.read_text() for value in x.tolist())
    code = """import sys, sparsebandits as sb
tree = sb.PolicyTree.load(sys.argv[1])
str(tree), tree.sql(), tree.flowchart()
print(tree.decide({"x": 2}), {"numpy", "numba", "polars", "pydantic"} & {*sys.modules})"""
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "a set()\n"


def test_a_tree_that_was_stored_in_format_1_opens():
    tree = sb.PolicyTree.load(ROOT / "tests/fixtures/v3/tree.json")
    for context, right in map(patient, range(50)):
        assert tree.decide(context) == ("c" if context["colour"] == "red" else right)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "newer"),
        ('"one of"', '"); DROP"', "damaged"),
        ('"root"', '"roots"', "damaged"),
        ('"feature": "x"', '"feature": [1]', "damaged"),
        ("{", "[", "damaged"),
    ],
)
def test_a_damaged_file_is_refused(old, new, cause, tmp_path):
    (tmp_path / "t.json").write_text((ROOT / "tests/fixtures/v3/tree.json").read_text().replace(old, new))
    with pytest.raises(sb.InputError, match=cause):
        sb.PolicyTree.load(tmp_path / "t.json")


def test_a_large_flowchart_fits_a_sheet_and_no_boxes_overlap():
    x = np.random.default_rng(0).random((3000, 2))
    table = {"a long name of a test " * 3: x[:, 0], "b": x[:, 1], "y": (x * 4).astype(int) @ [4, 1]}
    tree = sb.fit_tree(table, label="y", depth=6, leaves=16)
    picture = ElementTree.fromstring(tree.flowchart())
    short, long = sorted(float(picture.get(side).removesuffix("mm")) for side in ("width", "height"))
    boxes = [[float(rect.get(key)) for key in ("x", "y", "width", "height")] for rect in picture if rect.get("rx")]
    assert tree.leaves == 16 and len(boxes) == 31 and short <= 185 and long <= 250
    for place, (left, top, width, height) in enumerate(boxes):
        assert all(abs(left - x) >= width or top >= y + h or y >= top + height for x, y, _, h in boxes[:place])


def test_the_command_writes_a_tree_that_evaluate_takes(tmp_path):
    rng, rows = np.random.default_rng(0), [patient(step) for step in range(400)]
    played = rng.choice(["a", "b"], 400)
    log = pl.DataFrame([context for context, _ in rows]).with_columns(arm=played, probability=0.5)
    log.with_columns(reward=played == [right for _, right in rows]).write_csv(tmp_path / "log.csv")
    done = command("tree", "log.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("1. If x is")
    names = {path.name for path in (tmp_path / "out").rglob("*.*")}
    assert names == {"tree.json", "tree.sql", "report.html", "flowchart.svg"}
    judged = sb.evaluate(tmp_path / "log.csv", policies=[tmp_path / "out/tree.json"])
    assert judged.estimates.filter(policy="tree.json", estimator="snips")["value"][0] > 0.97
    with pytest.raises(sb.InputError, match='asks about "x", which the log lacks'):
        sb.evaluate(tmp_path / "log.csv", drop=["x"], policies=[tmp_path / "out/tree.json"])
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(sb.InputError, match="not a tree's"):
        sb.fit_tree(tmp_path / "log.csv", out=tmp_path)
