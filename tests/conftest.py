import gc
import os
import time
from pathlib import Path

# Before NumPy loads: two test workers with a thread pool each would fight for the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ["MATPLOTLIBRC"] = str(Path(__file__).with_name("matplotlibrc"))
gc.set_threshold(50_000, 20, 100)  # each full collection walks all of Numba, SciPy and Matplotlib

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Figures are built everywhere, but only subprocesses and tests/reports spend the time to render them."""
    if request.path.parent.name != "reports":
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, so workers would name one test differently."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def clock(monkeypatch):
    """Moves the time of day on by so many seconds, and says what it then is."""
    real, ahead = time.time, [0.0]
    monkeypatch.setattr(time, "time", lambda: real() + ahead[0])

    def move(seconds):
        ahead[0] += seconds
        return time.time()

    return move
