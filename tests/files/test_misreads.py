"""Ordinary files give the right value, or a message that names the cause and the flag that settles it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import sparsebandits as sb
from sparsebandits import InputError
from sparsebandits.core import memory
from sparsebandits.core.cells import moment_in
from sparsebandits.environments.table import LabelledTable
from sparsebandits.features.raw_values import calendar_parts
from sparsebandits.files.columns import ColumnParser
from sparsebandits.files.costs import read_costs
from sparsebandits.files.notation import UNKNOWN
from sparsebandits.files.tables import read_table


@pytest.fixture
def column(tmp_path):
    """The values of a column that was saved with these cells."""

    def column(cells, separator=",", **options):
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            rows = [(cell, "ab"[number % 2]) for number, cell in enumerate(cells)]
            csv.writer(file, delimiter=separator).writerows([("x", "label"), *rows])
        return LabelledTable(tmp_path / "t.csv", "label", **options).frame["x"].to_list()

    return column


@pytest.mark.parametrize(
    ("cells", "separator", "right"),
    [
        (["(5.0%)", "2.5%"], ",", [-0.05, 0.025]),
        (["($1,200.50)", "$ -", "$3.10"], ",", [-1200.5, 0, 3.1]),
        (["₹10.50", "₹1,23,456.00"], ",", [10.5, 123456]),
        (["R$ 10,50", "R$ 1.200,00", "-R$ 3,25"], ";", [10.5, 1200, -3.25]),
        (["10,50 zł", "1 200,00 zł"], ";", [10.5, 1200]),
        (["CHF 1'200.50", "CHF 7.-"], ";", [1200.5, 7]),
        (["950 €", "1.200 €", "12,50 €"], ";", [950, 1200, 12.5]),
        (["2,5E-10", "1,5", "7-"], ";", [2.5e-10, 1.5, -7]),
    ],
)
def test_amounts(column, cells, separator, right):
    assert column(cells, separator) == pytest.approx(right, rel=1e-12, abs=0)


@pytest.mark.parametrize("separator", ";,\t")
def test_a_point_that_may_part_thousands_is_asked_about(column, separator):
    with pytest.raises(InputError, match=r'row 3.*"1\.200 €".*--decimal'):
        column(["950 €", "1.200 €"], separator)
    assert column(["950 €", "1.200 €"], separator, decimal="comma") == [950, 1200]
    assert column(["950 €", "1.200 €"], separator, decimal="point") == [950, 1.2]


@pytest.mark.parametrize("codes", [["rs123", "rs456"], ["E11.9", "E10.1"], ["lot 7", "lot 9"], ["1st", "2nd"]])
def test_codes_are_not_amounts(column, codes):
    assert column(codes * 20)[:2] == [code.lower() for code in codes]


def test_a_spreadsheet_keeps_every_digit(tmp_path):
    numbers = [2.5e-10, 1.234, 0.1234567890123, -3e25]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", *numbers, "n/a"])
        sheet.write_column("B1", ["label", *"ababa"])
    assert LabelledTable(tmp_path / "t.xlsx", "label").frame["x"].to_list() == [*numbers, None]


@pytest.mark.parametrize(
    ("form", "clock"),
    [
        ("Jul {} 2024", "00:00"),
        ("Wednesday, July {}, 2024", "00:00"),
        ("{}/07/2024, 05:37", "05:37"),
        ("{}Jul2024", "00:00"),
        ("{}-JUL-24 5:37 PM", "17:37"),
        ("{}.07.2024", "00:00"),
    ],
)
def test_dates(column, form, clock):
    days = range(1, 32)
    assert column(map(form.format, days)) == [f"2024-07-{day:02}T{clock}:00.000000" for day in days]


def test_births_keep_their_order_and_the_century_is_said(column, caplog):
    assert [day[:10] for day in column(["03/25/55", "11/30/72", "01/13/04"])] == [
        "1955-03-25",
        "1972-11-30",
        "2004-01-13",
    ]
    assert "1955 to 2004" in caplog.text


def test_a_short_year_may_come_first(column, caplog):
    cells = ["24-03-27", "24-05-07", "24-11-15"]
    with pytest.raises(InputError, match=r'"24-03-27".*--dates day-first or --dates year-first'):
        column(cells)
    assert [day[:10] for day in column(cells, dates="year-first")] == [f"20{cell}" for cell in cells]
    assert '"24-03-27" for 2024-03-27' in caplog.text
    assert [day[:10] for day in column(["99/03/27", "01/05/07"])] == ["1999-03-27", "2001-05-07"]
    assert [day[:10] for day in column(["27/03/24", "07/05/24"])] == ["2024-03-27", "2024-05-07"]
    assert [day and day[:4] for day in column(["27/03/24", "14/05/24", "31/02/24"])] == ["2024", "2024", None]


@pytest.mark.parametrize("mark", ".-/")
def test_months_are_dates(column, mark):
    assert [day and day[:10] for day in column([f"01{mark}2024", "", f"11{mark}2023"])] == [
        "2024-01-01",
        None,
        "2023-11-01",
    ]


def test_a_decimal_that_looks_like_a_month(column):
    assert column(["10.2023", *[""] * 30, "3.1416"])[::31] == [10.2023, 3.1416]


def test_a_question_about_dates_names_a_cell_that_reads_two_ways(column):
    with pytest.raises(InputError, match=r'"02/03/2024".*--dates'):
        column(["13/01/2024", "01/14/2024", "02/03/2024"])


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["17-Aug-2024", "18-Aug-2024", "13-Dez-2024"], 'missing: "13-Dez-2024"'),
        (["500", "54 k€"], '"54 k€", taken as 54'),
        (["12", "45%"], '"45%", taken as 0.45'),
        ([f"{60 + n} {'kg' if n % 5 else 'lb'}" for n in range(15)], 'units "kg", "lb"'),
        ([f"{'$€'[n % 2]}{n}.50" for n in range(15)], 'units "$", "€"'),
    ],
)
def test_a_column_of_mixed_forms_is_never_read_in_silence(column, caplog, cells, said):
    column(cells)
    assert said in caplog.text


def test_a_number_declared_a_date():
    forms = (20240115.0, "20240115", 45306.0, "45306", 1705276800.0, "2024-01-15")
    assert all(calendar_parts("day", form, UNKNOWN) == calendar_parts("day", forms[-1], UNKNOWN) for form in forms)


def test_spellings_are_kept_where_a_level_has_several(column):
    assert column(["AA", "Aa", "aa"]) == ["AA", "Aa", "aa"]
    assert column(["+", "-", "NA", ""]) == ["+", "-", "NA", None]
    assert column(["+", "-", "-"]) == ["+", None, None]


@pytest.mark.parametrize(("name", "wrap"), [("gene", str), ("genes", lambda level: [level])])
@pytest.mark.parametrize("kept_apart", [False, True])
def test_genotypes_live(caplog, kept_apart, name, wrap):
    kinds = {name: "category"} if kept_apart else None
    agent, wins = sb.Agent(["a", "b"], policy="spike-slab", kinds=kinds, seed=0), []
    for gene in np.random.default_rng(0).choice(["AA", "Aa", "aa"], 300).tolist():
        decision = agent.decide({name: wrap(gene)})
        wins.append((decision.arm == "a") == (gene == "aa"))
        agent.reward(decision.id, wins[-1])
    assert (np.mean(wins[-100:]) > 0.95, "`kinds`" in caplog.text) == (
        kept_apart or wrap is str,
        not kept_apart and wrap is not str,
    )


def test_signs_and_north_america_can_be_labels(tmp_path, column, caplog):
    (tmp_path / "l.csv").write_text("x,sign,region\n1,+,NA\n2,-,EU\n3,-,APAC\n")
    assert LabelledTable(tmp_path / "l.csv", "sign").names == ["+", "-"]
    assert LabelledTable(tmp_path / "l.csv", "region").arms == 2 and "--kind" in caplog.text
    assert LabelledTable(tmp_path / "l.csv", "region", kinds={"region": "category"}).names == ["APAC", "EU", "NA"]
    assert column(["NA", "EU", ""], kinds={"x": "category"}) == ["NA", "EU", None]


def test_a_long_quoted_cell(column):
    essay = 'one, "two"\n' * 14_000 + "end"
    assert column([essay, "short"], kinds={"x": "text"}) == [essay, "short"]


ROWS = [{"x": 1.5, "who": {"town": "Nice"}, "label": "a"}, {"x": None, "who": {"town": "Rome"}, "label": "b"}]
TEXT = b"x,who.town,label\n1.5,Nice,a\n,Rome,b\n"


def zipped(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, TEXT)
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, ROWS)).encode(),
        json.dumps(ROWS, indent=2).encode("utf-16"),
        zipped("data/t.csv", "__MACOSX/data/._t.csv"),
        bz2.compress(TEXT),
        lzma.compress(TEXT),
    ],
    ids=["json lines", "json", "zip", "bzip2", "xz"],
)
def test_other_containers(tmp_path, content):
    (tmp_path / "t").write_bytes(content)
    assert LabelledTable(tmp_path / "t", "label").frame.rows() == [(1.5, "nice"), (None, "rome")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped("a.csv", "b.csv"), 'one file.*"a.csv", "b.csv"'),
        (b'{"x": 1, "label": "a"}\n{"x": a}\n', "line 2"),
        (gzip.compress(TEXT)[:-9], "damaged"),
    ],
)
def test_a_bad_container_is_named(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(InputError, match=message):
        LabelledTable(tmp_path / "t", "label")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("padding", [0, 60_000])
def test_promised_encodings_are_found_however_late_they_show(tmp_path, caplog, encoding, padding):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,sim\n" * padding + "1,ação\n2,não\n", encoding)
    assert {"ação", "não"} <= set(LabelledTable(tmp_path / "t.csv", "y").names)
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", ["да", "нет"]), ("gbk", ["否定", "是的"])])
def test_other_encodings_are_never_garbled_in_silence(tmp_path, caplog, encoding, words):
    (path := tmp_path / "t.csv").write_text("feature,cost\n{},1\n{},2\n".format(*words), encoding)
    LabelledTable(path, "feature")
    assert "--encoding" in caplog.text
    assert LabelledTable(path, "feature", encoding=encoding).names == words
    assert list(read_costs(path, encoding=encoding)) == words
    with pytest.raises(InputError, match="not text in utf-8"):
        LabelledTable(path, "feature", encoding="utf-8")
    with pytest.raises(InputError, match="Unknown encoding"):
        LabelledTable(path, "feature", encoding="klingon")


CAPPED = """
import itertools, resource, sys
import numpy as np, polars as pl, psutil, scipy.sparse
import sparsebandits as sb

agent = sb.Agent(["a", "b"], policy="uniform")
sparse = scipy.sparse.csr_array((10**6, 10**4))
vast = pl.DataFrame({str(n): column for column in [pl.zeros(10**6, eager=True)] for n in range(1000)})
sb.compare, sb.evaluate
cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for attempt in (
    lambda: sb.compare(sparse, 0),
    lambda: agent.decide_many(sparse),
    lambda: agent.decide(arms=sparse),
    lambda: sb.Agent(range(10**9)),
    lambda: agent.decide({}, arms=range(10**9)),
    lambda: agent.decide({}, arms=itertools.count()),
    lambda: sb.compare(vast, "0"),
    lambda: agent.decide_many(vast),
    lambda: agent.warm_start(vast, arm="0", reward="1"),
    lambda: sb.compare(sys.argv[1], "label"),
):
    try:
        attempt()
        print("accepted")
    except sb.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_what_is_too_big_is_refused_by_its_limit_under_a_memory_cap(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,label\n") + gzip.compress(b"1,a\n" * 2**22) * 100)
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / "t.csv.gz"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert ["limit" in line for line in run.stdout.splitlines()] == [True] * 10, run.stdout


@pytest.mark.parametrize(
    ("own", "limit", "used"),
    [("0::/pod/job", "pod/memory.max", "anon"), ("4:memory:/docker/x", "memory/memory.limit_in_bytes", "total_rss")],
)
def test_what_a_container_has_no_room_for_is_refused(tmp_path, monkeypatch, own, limit, used):
    (tmp_path / limit).parent.mkdir()
    (tmp_path / limit).write_text("100000000\n")
    (tmp_path / limit).with_name("memory.stat").write_text(f"file 30000000\n{used} 60000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"9:name=systemd:/\n{own}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert read_table(np.ones((100_000, 10))).frame.height == 100_000  # at 32 bytes a cell, 32 of the 40 MB left
    with pytest.raises(InputError, match="limit of memory"):
        read_table(np.ones((150_000, 10)))


def test_a_hidden_sheet_is_not_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name, x in (("old", 1), ("secret", 2), ("shown", 3)):
            sheet = book.add_worksheet(name)
            for number, row in enumerate([("x", "label"), *[(x, "a"), (x, "b")] * (5 - x)]):
                sheet.write_row(number, 0, row)
        sheet.activate()
        book.worksheets()[0].hide()
        book.worksheets()[1].very_hidden()
    for expected in (["label"], []):
        assert read_table(tmp_path / "t.xlsx", expected).frame["x"].to_list() == ["3"] * 4


def test_pandas_offsets_and_periods_read_the_same_from_parquet_as_from_the_frame(tmp_path):
    pytest.importorskip("pyarrow")
    frequencies = ["M", "2M", "D", "h", "min", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "W-THU"]
    columns = {f: pd.PeriodIndex(["2024-02-13 05:07", None, "1961-05-04"], freq=f) for f in frequencies}
    columns |= {
        zone: pd.to_datetime([f"2024-01-01 23:45{zone}", None, f"1999-07-01 00:10{zone}"])
        for zone in ("+05:30", "-09:30")
    }
    (frame := pd.DataFrame(columns)).to_parquet(tmp_path / "t.parquet")
    found = []
    for table in (read_table(frame), read_table(tmp_path / "t.parquet")):
        found.append(
            [
                tuple(cell and moment_in(cell).isoformat() for cell in row)
                for row in ColumnParser(table).features(list(columns)).rows()
            ]
        )
    assert found[0] == found[1] and "POLARS_IGNORE_TIMEZONE_PARSE_ERROR" not in os.environ
    assert (found[1][0][0], found[1][0][-2]) == ("2024-02-01T00:00:00", "2024-01-01T23:45:00+05:30")


def test_a_named_month_between_two_numbers_follows_the_order_that_was_given(column):
    cells = ["24-Mar-05", "23-Apr-17"]
    assert [day[:10] for day in column(cells, dates="year-first")] == ["2024-03-05", "2023-04-17"]
    assert [day[:10] for day in column(cells, dates="day-first")] == ["2005-03-24", "2017-04-23"]


def test_half_a_surrogate_pair_is_refused_by_name_and_a_files_name_may_hold_one(tmp_path):
    with pytest.raises(InputError, match="not valid Unicode"):
        read_table(pl.DataFrame({"x": pl.Series(["a\ud800"], dtype=pl.Object)}))
    with sb.Agent.open(tmp_path / "a.db", policy="uniform") as agent, pytest.raises(InputError, match=r"arm .*ud800"):
        agent.decide(arms=["a\ud800"])
    (path := tmp_path / os.fsdecode(b"caf\xe9.csv")).write_text("x,y\n" + "1,a\n2,b\n" * 3)
    found = sb.compare(
        path, "y", policies=[{"type": "uniform", "label": "\ud800"}], trials=1, jobs=1, out=tmp_path / "o"
    )
    assert found.summary.select("environment", "policy").row(0) == ("caf?", "?")


LOG = ["arm;age;reward;probability", "low;30;1,5;0,5", "high;40;0;0,5", "low;50;1.000,25;0,5", "high;60;2;0,5"]


@pytest.mark.parametrize(
    ("units", "totals"),
    [
        ([";years;EUR;0/1"], []),
        (["text;[a];(€);[1]"], ["Total;;1.003,75;"]),
        ([], ["Total (n=4);180;1.003,75 EUR;All"]),
        ([], [";Summe:;1.003,75;2", "Average;45;250,94;0,5", "Exported on Monday;;;"]),
    ],
)
def test_rows_of_units_and_totals_are_left_out_of_a_log(tmp_path, units, totals):
    (tmp_path / "log.csv").write_text("\n".join([LOG[0], *units, *LOG[1:], *totals]))
    assert sb.evaluate(tmp_path / "log.csv", policies=["uniform"]).estimates["value"][0] == 1003.75 / 4
    (agent := sb.Agent(policy="linucb")).warm_start(tmp_path / "log.csv")
    assert (agent._transactions.state.warmed, set(agent._transactions.state.known_arms())) == (4, {"low", "high"})


@pytest.mark.parametrize(
    "text",
    [
        "feature,cost|age,free|sex,1|weight,2",
        "feature,cost|age,5|bmi,5|total,10",
        "feature,cost,group|age,5,a|bmi,5,b|mean,5,",
        "arm,reward,x|sum,1,1|mean,0,1|sum,0,0|sum,1,2",
        "year,size,label|2020,1,good|2021,1,poor|2020,1,average",
        *(f"x,y,label|{first}|1,0,b|0,1,c" for first in ("70 kg,180 cm,", "true,false,", "unknown,unknown,rare")),
    ],
)
def test_rows_that_only_look_like_units_or_totals_stay(tmp_path, text):
    (tmp_path / "t.csv").write_text(text.replace("|", "\n"))
    assert read_table(tmp_path / "t.csv").frame.height == text.count("|")


def test_totals_that_nothing_names_are_pointed_to(tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join([*LOG, ";180;1.003,75;2"]))
    with pytest.raises(InputError, match=r'row 6: "arm" is empty.*row of totals'):
        sb.evaluate(path)
