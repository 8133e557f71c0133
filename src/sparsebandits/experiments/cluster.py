"""Playing trials on a Dask cluster."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from sparsebandits.core.errors import InputError, notices
from sparsebandits.experiments.folder import Task
from sparsebandits.experiments.workers import Failure, Finished, Job, play_packed

_CONNECT_SECONDS = 5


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

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task the job is sent once and kept by the scheduler, so it outlives any worker.
        packed = client.submit(bytes, job.packed(), pure=False)
    flying = {client.submit(_play, packed, *task, pure=False): task for task in tasks}
    for future in as_completed(list(flying), loop=client.loop):
        try:
            result = future.result()
        except Exception as error:
            result = Failure(f"{type(error).__name__}: {error}")
        except BaseException as error:
            if type(error).__name__.endswith("CancelledError"):
                raise InputError("The scheduler went away. Run the same command again to resume.") from None
            raise
        yield flying.pop(future), result
        future.release()


def _play(packed: bytes, environment: int, policy: int, trial: int) -> Any:
    return play_packed(packed, Task(environment, policy, trial))
