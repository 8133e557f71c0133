"""Uvicorn round the service, from ready to drained."""

import contextlib
import gc
import socket
import sys
from collections.abc import Iterator

import uvicorn

from sparsebandits.agent.agent import Agent
from sparsebandits.core.collector import collect_seldom
from sparsebandits.core.errors import notices
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.service.app import Service
from sparsebandits.service.backups import Backups
from sparsebandits.service.guard import Guard
from sparsebandits.service.signals import signals_to
from sparsebandits.service.writer import Writer

_DRAIN_SECONDS, _MOST_CONNECTIONS = 10, 4096
# Longer than a load balancer's usual 60, or it would send calls down connections that we are closing.
_IDLE_SECONDS = 120
# A refit on another thread then keeps a decision from the interpreter only this long at a time.
_SWITCH_SECONDS = 0.0005


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, writer: Writer) -> None:
        super().__init__(config)
        self.writer = writer

    async def on_tick(self, counter: int) -> bool:
        """Whether to stop. After a failed sync it does, so that a supervisor can start it on what the disk holds."""
        return self.writer.sync_failure() is not None or await super().on_tick(counter)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for host, port, *_ in (listener.getsockname() for listener in sockets or ()):
            notices.info(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own would raise the signal again once it has drained, before the agent is closed."""
        with signals_to(self.handle_exit):
            yield


def run(agent: Agent, listener: socket.socket, guard: Guard, backups: Backups, most_arms: int) -> None:
    """Serve until a signal comes or a sync fails, then answer the calls that are under way."""
    with contextlib.ExitStack() as held, one_thread, background.allowed():
        writer = Writer(agent._transactions)
        held.callback(writer.thread.shutdown)
        held.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        config = uvicorn.Config(
            Service(agent, writer, guard, backups, most_arms),
            interface="asgi3",
            http="h11",  # httptools drops the body of a request that offers an upgrade, as Java's do
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        # A full collection would otherwise go through every imported module, and hold up a call while it does.
        gc.collect()
        gc.freeze()
        held.callback(gc.unfreeze)
        held.callback(gc.set_threshold, *gc.get_threshold())
        collect_seldom()
        _Server(config, writer).run([listener])
        if (failure := writer.sync_failure()) is not None:
            raise OSError(
                f"The service has stopped, since its disk failed to sync: {failure.strerror}. Start it again."
            )
