"""Numba, imported on first use."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")

# Reordering sums lets loops vectorise. The other fast-math flags would break NaN and infinity.
_FAST_MATH = {"reassoc", "contract"}
_helpers: list[Callable[..., Any]] = []
#: The CPU seconds of each function's first call, which a policy's timing leaves out.
first_calls: list[float] = []


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let `compiled` functions of the same file call this one, which must neither make nor return an array.

    It then needs no counting of references, which is much of the time that compiling takes.
    """
    _helpers.append(function)
    return function


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile at the first call, and keep the result on disk if any cache folder is writable."""

    def build() -> Callable[P, R]:
        import numba
        import numba.extending

        from sparsebandits.numerics.jit_cache import ForgivingCache

        options = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
        while _helpers:
            numba.extending.register_jitable(_nrt=False, **options)(_helpers.pop())
        built = numba.njit(nogil=True, **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable
            built._cache = ForgivingCache(function)
        return cast(Callable[P, R], built)

    ready: Callable[P, R] | None = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal ready
        if ready is not None:
            return ready(*args, **kwargs)
        began = time.thread_time()
        ready = build()
        result = ready(*args, **kwargs)
        first_calls.append(time.thread_time() - began)
        return result

    return call
