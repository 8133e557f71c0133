"""Playing trials on a Dask cluster."""

import contextlib
import importlib
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from sparsebandits.core.errors import InputError, notices, quoted
from sparsebandits.core.version import __version__
from sparsebandits.experiments.folder import Task
from sparsebandits.experiments.workers import Failure, Finished, Job

_CONNECT_SECONDS = 5
_GONE = "The scheduler went away. Finished trials are kept: run the same command again to resume."


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask. Install the extra: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, TimeoutError):
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}. Check the address, and that it is running."
        ) from None
    with client:
        if not client.nthreads():
            notices.warning(f"The scheduler at {address} has no workers yet. The trials will wait for some.")
        yield client


def play_on_cluster(client: Any, job: Job, tasks: list[Task]) -> Finished:
    """The trials on the cluster's workers. Dask plays again whatever a dead worker had in flight."""
    from distributed import as_completed

    version = __version__

    # Defined here so that it travels as code: a worker of another version may lack any name of ours.
    def play(packed: bytes, *task: int) -> Any:
        if (theirs := importlib.import_module("sparsebandits").__version__) != version:
            return theirs
        from sparsebandits.experiments.folder import Task
        from sparsebandits.experiments.workers import play_packed

        return play_packed(packed, Task(*task))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task the job is sent once and kept by the scheduler, so it outlives any worker.
        packed = client.submit(bytes, job.packed(), pure=False)
    flying = {client.submit(play, packed, *task, pure=False): task for task in tasks}
    for future in as_completed(list(flying), loop=client.loop):
        try:
            result = future.result()
        except CancelledError:  # which is no fault of the trial's
            raise InputError(_GONE) from None
        except Exception as error:
            if client.status != "running":
                raise InputError(_GONE) from None
            result = Failure(f"{type(error).__name__}: {error}")
        if isinstance(result, str):
            raise InputError(
                f"A worker has sparsebandits {quoted(result)[1:-1]}, but this is {version}. "
                "Install the same version on every worker, and run the same command again to resume."
            )
        yield flying.pop(future), result
        future.release()
