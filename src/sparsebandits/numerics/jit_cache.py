"""Numba's cache on disk, made harmless: it only saves time, so whatever is wrong with it, compile and go on."""

import contextlib
from typing import Any

from numba.core.caching import FunctionCache


class ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Its files are pickles, and a damaged pickle can raise any error."""

    def load_overload(self, *arguments: Any) -> Any:
        """The compiled function, or None. A damaged index is emptied, so that the next save mends it."""
        try:
            return super().load_overload(*arguments)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        """Keep the compiled function, if the disk allows."""
        with contextlib.suppress(Exception):
            super().save_overload(*arguments)
