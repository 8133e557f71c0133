import base64
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from support import small

import sparsebandits as sb
from sparsebandits.reports.style import line_styles
from sparsebandits.reports.theses.claims import Claims
from sparsebandits.workflows import running

NAMES = ["<script>", "=1+1", "$x^$", "../x", "'; drop", "\x1b[31m", "_hidden"]


@pytest.fixture
def embedded_fonts(monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "pdf.use14corefonts", False)


def test_users_names_stay_text(tmp_path, embedded_fonts):
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=60) for name in NAMES} | {"y": NAMES[:3] * 20}
    environment = {"type": "table", "path": table, "target": "y", "label": "../<script>$x^$"}
    policies = [{"type": "greedy", "label": name} for name in NAMES]
    results = sb.run(
        small(name="<script>", environments=[environment], policies=policies), out=tmp_path / "out", jobs=1
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "<script" not in results._repr_html_()
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "'=1+1" in pl.read_csv(tmp_path / "out" / "summary.csv")["policy"]
    assert "\x1b" not in str(results)
    assert b"/FontFile2" in next(tmp_path.glob("out/figures/*.pdf")).read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_letters_that_the_font_lacks_reach_the_page_as_text(tmp_path, embedded_fonts):
    sb.run(small(policies=[{"type": "greedy", "label": "貪欲 <script>"}]), out=tmp_path, jobs=1)
    images = re.findall(r"svg\+xml;base64,([^\"]+)", (tmp_path / "report.html").read_text())
    drawn = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    assert drawn and all("貪欲 <script>" in "".join(figure.itertext()) for figure in drawn)
    assert len(list(tmp_path.glob("figures/*.svg"))) == len(drawn)


def priced_table():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=300) for name in ("sign", "<b>test</b>", "junk")}
    return columns | {"y": (columns["sign"] + 2 * columns["<b>test</b>"] > 0).astype(int)}


def test_compare_says_what_to_spend_with_references_that_are_no_rows(tmp_path):
    costs = {"sign": 0, "<b>test</b>": 10, "junk": 1000}
    terms = {"costs": costs, "policies": ["auto"], "trials": 1, "jobs": 1}
    results = sb.compare(priced_table(), "y", reward_per_cost=[0.002, 0.5], out=tmp_path, **terms)
    cheap, dear = results.summary.rows(named=True)
    assert cheap["net_reward"] == pytest.approx(cheap["reward"] - 0.002 * cheap["cost"]) and dear["cost"] < 1
    assert len(results.rounds()) == 600 and str(sb.run(tmp_path / "experiment.json", jobs=1)).count("auto at") >= 4
    for shown in (str(results), page := (tmp_path / "report.html").read_text()):
        assert (
            "worth 0.002: auto at reward_per_cost=0.002" in shown and "worth 0.5: auto at reward_per_cost=0.5" in shown
        )
        assert "reading nothing" in shown and "reading everything" in shown and "1,010" in shown
    assert "<b>test" not in page and {"reward-by-cost-1.png", "bought-1.png"} <= {f.name for f in tmp_path.glob("*/*")}
    assert "Best choice: auto at budget=10," in str(
        sb.compare(priced_table(), "y", budgets=[0, 10], drop=["junk"], **terms)
    )


def test_policies_are_ranked_net_of_what_they_spend():
    terms = {"reward_per_cost": 1, "policies": ["linucb", "uniform"], "trials": 2, "jobs": 1}
    first, second = sb.compare(priced_table(), "y", **terms).summary.rows(named=True)
    assert (first["policy"], first["cost"], second["cost"]) == ("uniform", 0, 3) and first["regret"] > second["regret"]
    assert second["behind"] == pytest.approx(300 * (first["net_reward"] - second["net_reward"]))


def test_several_budgets_give_their_plot_and_known_truth_gives_precision(tmp_path):
    experiment = small(policies=["auto"], trials=2)
    experiment["environments"][0]["sweep"] = {"budget": [2, 5]}
    sb.run(experiment, out=tmp_path, jobs=1)
    names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {
        "reward-by-budget-1.png",
        "reward-by-budget-1.pdf",
        "1-sparse-linear-budget-2-precision-recall.png",
    } <= names


def test_twelve_lines_differ_without_colour():
    assert len({(style["linestyle"], style["marker"]) for style in line_styles(map(str, range(12))).values()}) == 12


@pytest.mark.parametrize(
    ("shift", "spread", "verdicts"),
    [
        (-30, 1, ["holds", "does not hold"]),
        (3, 1, ["does not hold", "holds"]),
        (0, 40, ["cannot tell", "cannot tell"]),
    ],
)
def test_verdicts_follow_the_paired_interval(shift, spread, verdicts):
    base = np.linspace(50, 150, 10)
    other, claims = base + shift + spread * np.resize([1, -1], 10), Claims("")
    claims.lower("lower", "", other, base)
    claims.alike("alike", "", other, base)
    assert [row[1] for row in claims.verdicts().rows] == verdicts


def test_one_configuration_against_a_claim_is_not_averaged_away():
    base, claims = np.linspace(50, 150, 10), Claims("")
    for compared, shift in (("subset 40", -200), ("subset 80", 10)):
        claims.lower("best", compared, base + shift + np.resize([1, -1], 10), base)
    assert claims.verdicts().rows == [["best", "does not hold", "1 of 2", "subset 80: 10.0 (9.25 to 10.8)"]]


@pytest.mark.parametrize(
    ("study", "horizon", "figures", "claims"), [("feature-selection", 12, 12, 192), ("subspace", 200, 4, 68)]
)
def test_a_study_gives_every_figure_and_claim_of_its_thesis(tmp_path, monkeypatch, study, horizon, figures, claims):
    monkeypatch.setitem(running._QUICK, study, {"trials": 1, "horizon": horizon})
    results = sb.reproduce(study, quick=True, out=tmp_path, jobs=1)
    assert not results.failures
    assert len(list(tmp_path.glob("figures/figure-*.pdf"))) == figures
    assert (tmp_path / "report.html").read_text().count(">cannot tell<") == claims


def test_nothing_is_called_best_that_one_arm_beats_or_that_barely_leads():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=400), "label": np.where(rng.random(400) < 0.95, "well", "sick")})
    lines = str(sb.compare(table, label="label", policies=["uniform"], trials=2, jobs=1)).splitlines()
    assert "no policy beats one arm for everybody" in lines[0]
    assert [line.split()[0] for line in lines if " best " in line] == ["(best"]
    twins = [{"type": "greedy", "label": name} for name in ("first", "second")]
    text = str(sb.compare(table.with_columns(label=pl.col("x") > 0), label="label", policies=twins, trials=2, jobs=1))
    assert "no clear lead" in text.splitlines()[0] and " tied " in text and " best " not in text
