"""Uvicorn round the service, from ready to drained."""

import contextlib
import gc
import socket
import sys
from collections.abc import Iterator

import uvicorn

from sparsebandits.agent.agent import Agent
from sparsebandits.core.errors import notices
from sparsebandits.numerics import background
from sparsebandits.numerics.threads import one_thread
from sparsebandits.service.app import Service
from sparsebandits.service.signals import signals_to
from sparsebandits.service.writer import Writer

_DRAIN_SECONDS, _MOST_CONNECTIONS = 10, 4096
# A refit on another thread then keeps a decision from the interpreter only this long at a time.
_SWITCH_SECONDS = 0.0005


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for host, port, *_ in (listener.getsockname() for listener in sockets or ()):
            notices.info(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own would raise the signal again once it has drained, before the agent is closed."""
        with signals_to(self.handle_exit):
            yield


def run(agent: Agent, name: str, listener: socket.socket, key: str | None, most_arms: int) -> None:
    """Serve until a signal comes, then answer the calls that are under way."""
    with contextlib.ExitStack() as held, one_thread, background.allowed():
        writer = Writer(agent._transactions)
        held.callback(writer.thread.shutdown)
        held.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        config = uvicorn.Config(
            Service(agent, writer, name, key, most_arms),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        # A full collection would otherwise go through every imported module, and hold up a call while it does.
        gc.collect()
        gc.freeze()
        held.callback(gc.unfreeze)
        _Server(config).run([listener])
