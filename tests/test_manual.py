"""Every sample of a page runs, in order, in one folder. tests/service runs that page's."""

import os
import re
import runpy
import shlex
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from support import ROOT
from typer.testing import CliRunner

import sparsebandits as sb
from sparsebandits.cli.commands import app
from sparsebandits.experiments.experiment import load

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = {page: re.findall(r"^```(?!text)(\w+)\n(.*?)^```", page.read_text(), re.S | re.M) for page in PAGES}
GUIDES = runpy.run_path(str(ROOT / "docs" / "guides.py"))
#: What each guide's program prints, and the range that shows it to work.
FIGURES = {
    "mailing": [(r"(\d+)% got", 85, 90.5), (r"The agent pays: .* interval: (\S+) to", 0, 2)],
    "routing": [(r"spent \$(\S+) of", 42.7, 45), (r"(\d+)% were good", 72, 100)],  # a fixed mix gets 69%
    "clinic": [(r"It nets -(\d+) ", 50, 200)],
    "recommender": [(r"and (\S+) at the end", 0.6, 0.8), (r"'device': ([\d.]+)", -1, 0.5)],
    "judging": [(r'"by_weight" by ([\d.]+\d)', 0.1, 0.25)],
    "my_policy": [(r"gradient-greedy +([\d.]+)", 0.6, 0.85)],
}


def run_with_servers(script):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        script = script.replace("8786", str(spare.getsockname()[1]))
    given = os.environ | {"PATH": f"{sys.exec_prefix}/bin:{os.environ['PATH']}"}
    with subprocess.Popen(["sh", "-c", script], env=given, start_new_session=True) as shell:
        try:
            assert shell.wait(120) == 0
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLES[page] and page.name != "service.md"], ids=lambda page: page.name
)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # starting workers takes longer than these samples do
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "tests" / "fixtures" / "v1" / "agent.db", ".")
    monkeypatch.setattr("sparsebandits.registry._registered", {"policy": {}, "environment": {}, "model": {}})
    # A sample's classes would otherwise outlive it, as namesakes of the stored plug-ins of other tests.
    defined = []
    for module in ("core.stateful", "storage.plugins"):
        monkeypatch.setattr(f"sparsebandits.{module}.plugin_classes", defined)
    names = {"__name__": "__main__"}
    for language, text in SAMPLES[page]:
        if language == "python":
            exec(text, names)
        elif language == "toml":
            path = tmp_path / (re.match(r"# (\S+\.toml)", text) or [0, "sample.toml"])[1]
            path.write_text(text)
            assert load(path).arenas
        elif language == "console":
            run_with_servers(text)
        else:
            for line in text.splitlines():
                program, *words = shlex.split(line)
                run = CliRunner().invoke(app, words, catch_exceptions=False)
                assert (program, run.exit_code) == ("sparsebandits", 0), run.output


@pytest.mark.parametrize("page", PAGES + GUIDES["GUIDES"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_reference_is_current_and_gives_every_parameter_a_meaning():
    written = runpy.run_path(str(ROOT / "docs" / "reference.py"))["reference"]()
    assert written == (ROOT / "docs" / "reference.md").read_text(), "run python docs/reference.py"


def test_the_dosing_example():
    shown = subprocess.check_output([sys.executable, ROOT / "examples" / "dosing.py"], text=True)
    assert "1,500 decisions: 1,480 rewarded, 20 pending" in shown
    assert re.search(r"genotype +1.00", shown) and re.search(r"lab 3 +1.00", shown)
    assert re.search(r"fixed:medium +worse than the logged policy", shown)


@pytest.mark.parametrize("guide", GUIDES["GUIDES"], ids=lambda guide: guide.stem)
def test_a_guide_shows_its_program_which_runs_and_does_the_job(guide, tmp_path):
    text, program = guide.read_text(), GUIDES["program_of"](guide).read_text()
    assert GUIDES["with_block"](text, "python", program) == text, "run python docs/guides.py"
    shown, picture = GUIDES["run"](guide, tmp_path)
    assert f"]({picture.name})" in text
    for pattern, low, high in FIGURES[guide.stem]:
        assert low < float(re.search(pattern, shown)[1]) <= high and re.search(pattern, text)


def test_the_fields_terms_lead_to_a_passage():
    pages = [page.read_text().lower() for page in PAGES if page.name not in ("glossary.md", "reference.md")]
    for term in ("outlier", "one-hot", "propensity", "cross-fitting", "effective sample size", "drift"):
        assert any(f"*{term}*" in page for page in pages)


def test_the_example_policy_passes_the_battery(monkeypatch):
    monkeypatch.setattr("sparsebandits.registry._registered", {"policy": {}, "environment": {}, "model": {}})
    sb.load_plugin(ROOT / "examples" / "my_policy.py")
    sb.testing.check_policy("gradient-greedy")
