"""Independent random streams from one seed."""

import zlib

import numpy as np

from sparsebandits.core.types import Random


def stream(seed: int | None, purpose: str, trial: int = 0) -> Random:
    """The generator for one purpose in one trial. It depends on nothing else, names and labels included."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), trial)))
