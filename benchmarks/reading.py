"""How long tables take to read, from the file to typed columns."""

import tempfile
import time
from pathlib import Path

from common import SEED, main, show  # isort: skip

import numpy as np

from sparsebandits.environments.table import LabelledTable

CELLS = {
    "decimals": (",", lambda value: f"{value:.3f}"),
    "decimal commas": (";", lambda value: f"{value:.3f}".replace(".", ",")),
    "decimals and NA": (",", lambda value: f"{value:.3f}" if value < 2 else "NA"),
    "genotypes": (",", lambda value: "AA" if value < 0 else "AG" if value < 1 else "GG"),
}


def seconds(rows, columns, separator, spelled):
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder) / "table.csv").open("w") as file:
        print(*(f"x{column}" for column in range(columns)), "label", sep=separator, file=file)
        for number, row in enumerate(np.random.default_rng(SEED).normal(size=(rows, columns)).tolist()):
            print(separator.join(map(spelled, row)), "ab"[number % 2], sep=separator, file=file)
        file.flush()
        began = time.perf_counter()
        LabelledTable(path, "label")
        return time.perf_counter() - began


def tables():
    """Seconds for 300 rows of 20,000 columns, and for a million rows of 10."""
    for name, form in CELLS.items():
        show(name, *(f"{seconds(*shape, *form):.1f}" for shape in ((300, 20_000), (1_000_000, 10))))


if __name__ == "__main__":
    main(__doc__, tables)
