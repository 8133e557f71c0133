"""What the benchmarks share. Import it first: it keeps the numerical libraries to one thread."""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import argparse  # noqa: E402
import multiprocessing  # noqa: E402
import re  # noqa: E402
from concurrent.futures import ProcessPoolExecutor  # noqa: E402
from pathlib import Path  # noqa: E402

#: Defaults were chosen on the first seed. Every reported figure is from the second.
TUNING_SEED, SEED = 0, 2025
DATA = Path(os.environ.get("SPARSEBANDITS_DATA", Path(__file__).parents[2] / "shared" / "data"))
TABLES = {
    "warfarin": {
        "target": "Therapeutic Dose of Warfarin",
        "bins": [21, 49.01],
        "drop": ["Subject Reached Stable Dose of Warfarin", "INR on Reported Therapeutic Dose of Warfarin"],
    },
    "dna": {"target": "Class"},
    "mushroom": {"target": "class"},
    "spambase": {"target": "type"},
}


def table(name, **terms):
    """The environment of a real table: one pass of at most 6,000 rows."""
    return {"type": "table", "path": DATA / f"{name}.csv", "horizon": 6000, **TABLES[name], **terms}


def thesis(means, **terms):
    """The environment of Damyanov (2025)."""
    return {"type": "sparse-linear", "means": means, **terms}


def show(*cells):
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def peak_megabytes():
    """This process's peak resident memory, on Linux."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def alone(function, *arguments):
    """The function's result from a fresh process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(description, *parts):
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__.replace("_", "-"): part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    for name in parser.parse_args().parts or by_name:
        print(f"\n{by_name[name].__doc__}\n", flush=True)
        by_name[name]()
