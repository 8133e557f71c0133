import os

# Before NumPy loads: two test workers with a thread pool each would fight for the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, so workers would name one test differently."""
    return argname if isinstance(val, bytes) else None
