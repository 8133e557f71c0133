"""One BLAS thread for the length of a call."""

import functools
import threading
from typing import Any


@functools.cache
def _pools() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's pool, so that it is found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneThread:
    """NumPy and SciPy each bring a pool, and on small alternating calls the two fight for the cores.

    `threadpool_limits` does this job but costs more than a whole decision, and is not safe to nest
    across threads. The last caller to leave puts back what the first one found.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.inside = 0
        self.found: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            if self.inside == 1:
                self.found = [(pool, count) for pool in _pools() if (count := pool.get_num_threads()) != 1]
                for pool, _ in self.found:
                    pool.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if self.inside == 0:
                for pool, count in self.found:
                    pool.set_num_threads(count)


one_thread = _OneThread()
