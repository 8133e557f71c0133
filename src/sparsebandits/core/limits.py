"""Sizes past which input is refused before anything is allocated. docs/limits.md lists them."""

from sparsebandits.core.errors import InputError

FEATURES = 1_000_000
ARMS = 100_000
SLOTS = 100
SWEEP = 10_000
HORIZON = 10_000_000
ROUND_CELLS = 50_000_000
DENSE_COLUMNS = 5_000
TRIALS = 100_000
NESTING = 16
LIST_ITEMS = 8192
MAGNITUDE = 1e100
SPEC_BYTES = 2**24
FILE_BYTES = 2**32
TABLE_CELLS = 500_000_000
SERVED_BYTES = 2**20
SERVED_FEATURES = 5_000
SERVED_ARMS = 10_000


def at_most(what: str, size: float, limit: float, advice: str = "") -> None:
    """Refuse a size that is past its limit."""
    if size > limit:
        raise InputError(f"Too many {what}: {size:,}, and the limit is {limit:,}. {advice}".strip())
