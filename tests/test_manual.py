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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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


def test_the_mailing_example():
    shown = subprocess.check_output([sys.executable, path := ROOT / "examples" / "mailing.py"], text=True)
    assert int(re.search(r"Day 56: .* (\d+)%", shown)[1]) > 90 and len(path.read_text().splitlines()) < 30


def test_the_routing_example():
    shown = subprocess.check_output([sys.executable, ROOT / "examples" / "routing.py"], text=True)
    spent, good = map(float, re.search(r"April 30: \$(\S+) of \$45 spent; (\d+)%", shown).groups())
    assert 42.7 < spent <= 45 and good > 72  # the best fixed mix of the models gets 69%


def test_the_example_policy_passes_the_battery(monkeypatch):
    monkeypatch.setattr("sparsebandits.registry._registered", {"policy": {}, "environment": {}, "model": {}})
    sb.load_plugin(ROOT / "examples" / "my_policy.py")
    sb.testing.check_policy("gradient-greedy")
