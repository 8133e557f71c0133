import subprocess
import sys

import polars as pl
import pytest
from support import POLICIES, ROOT, command

import sparsebandits as sb


def test_help_loads_no_heavy_library():
    code = "import sys, sparsebandits.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "scipy", "polars", "numba", "matplotlib", "sklearn", "pydantic"}
    assert "compare" in command("--help").stdout


def test_the_demo_has_a_table_on_which_the_default_earns_its_place(tmp_path):
    demo = command("demo", cwd=tmp_path)
    (folder,) = (tmp_path / "results").iterdir()
    assert demo.returncode == 0 and "digits" in demo.stdout and "report.html" in demo.stderr
    assert (folder / "report.html").exists()
    rewards = dict(
        pl.read_csv(folder / "summary.csv").filter(environment="made-up patients")["policy", "reward"].rows()
    )
    assert rewards.pop("auto") > max(rewards.values()) + 0.1


def test_compare_with_costs_then_evaluate_and_inspect(tmp_path):
    (tmp_path / "t.csv").write_text(
        "a,b,y,r,p\n" + "".join(f"{n % 5},{n % 3},{n % 2},{n % 4},0.5\n" for n in range(80))
    )
    (tmp_path / "costs.csv").write_text("feature,cost\na,2\nb,0\n")
    words = "compare t.csv --label y --drop r --drop p --budget 1 --costs costs.csv --policy auto --trials 1 --out c"
    compared = command(*words.split(), cwd=tmp_path)
    (tmp_path / "c" / "report.html").unlink()
    assert command("report", tmp_path / "c").stdout == compared.stdout and (tmp_path / "c" / "report.html").exists()
    assert pl.read_csv(tmp_path / "c" / "summary.csv")["features_read", "cost"].rows() == [(1, 0)]
    words = "evaluate t.csv --arm y --reward r --probability p --policy fixed:1 --out e"
    evaluated = command(*words.split(), cwd=tmp_path)
    assert "fixed:1  ips        2.000" in evaluated.stdout and "cannot support" in evaluated.stderr
    sb.Agent(["[red]x"]).save(tmp_path / "agent")
    assert "[red]x" in command("inspect", tmp_path / "agent").stdout


def test_plugins_are_listed():
    plugins = [
        "--plugin",
        ROOT / "examples" / "my_policy.py",
        "--plugin",
        ROOT / "examples" / "my_environment.py",
    ]
    listing = command("list", *plugins).stdout
    assert all(f"  {name}\n" in listing for name in [*POLICIES, "gradient-greedy", "clicks"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run absent.toml", "absent.toml: Cannot read"),
        ("compare absent.csv --label y --bins 1,x", "--bins takes numbers"),
        ("compare t.csv", "--label"),
        ("reproduce subspaces", 'Did you mean "subspace"'),
        ("report .", "not a results folder"),
        ("inspect absent.db", "Cannot read"),
        ("list --plugin absent.py", "plug-in"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(tmp_path, words, message):
    run = command(*words.split(), cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "") and message in run.stderr and "Traceback" not in run.stderr
    assert not list(tmp_path.iterdir())
