"""Starting the service: all that can be refused comes before the database is touched."""

import importlib.util
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Le

from sparsebandits.agent.agent import Agent
from sparsebandits.agent.ceilings import Ceilings
from sparsebandits.agent.settings import Settings
from sparsebandits.core import limits
from sparsebandits.core.cells import flattened
from sparsebandits.core.errors import InputError, listed, quoted
from sparsebandits.core.types import Count
from sparsebandits.files.documents import read_document
from sparsebandits.registry import checked
from sparsebandits.service.backups import Backups
from sparsebandits.service.calls import with_durations
from sparsebandits.service.guard import Guard, is_loopback
from sparsebandits.service.keys import key_beside
from sparsebandits.service.signals import stopping_quietly


def serve(
    path: str | os.PathLike[str],
    settings: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    backups: str | os.PathLike[str] | None = None,
    max_features: int = limits.SERVED_FEATURES,
    max_arms: int = limits.SERVED_ARMS,
) -> None:
    """Serve a durable agent over HTTP until SIGTERM or Ctrl-C. It is made or resumed as by `Agent.open`.

    If the disk fails to sync, it stops and raises OSError.

    Args:
        path: The agent's database.
        settings: `Agent`'s arguments and `sync`: a mapping, or a TOML or JSON file.
        host: The address to listen on. Any but loopback needs a key in SPARSEBANDITS_KEY.
        port: The port to listen on.
        backups: The folder for the copies that `POST /v1/backup` makes. By default it is beside the database, with
            ".backups" after its name.
        max_features: How many feature names callers may add over the agent's life. Each position in a list of numbers
            is one.
        max_arms: The most arms in a call; and the most that may come by name alone over the agent's life.
    """
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError('The service needs an extra. In the project\'s folder, run: pip install ".[serve]"')
    key, arguments = os.environ.get("SPARSEBANDITS_KEY", "").strip() or None, _arguments(settings)
    if key is None and not is_loopback(host):
        raise InputError(f"Other machines could reach {quoted(host)}, so it needs a key. Set SPARSEBANDITS_KEY.")
    features = checked("max_features", max_features, Annotated[int, Ge(0)])
    ceilings = Ceilings(features, checked("max_arms", max_arms, Count))
    copies = Backups(Path(path), Path(f"{path}.backups" if backups is None else backups))
    if backups is not None:
        copies.prepare()
    with stopping_quietly(), _bound(host, port) as listener, Agent.open(path, **arguments) as agent:
        from sparsebandits.service.server import run

        agent._transactions.ceilings = ceilings
        run(agent, listener, Guard(key or key_beside(Path(path)), is_open=key is None), copies, ceilings.arms)


def _arguments(settings: Any) -> dict[str, Any]:
    """A file of costs is found from the folder of the file that names it."""
    if settings is None or isinstance(settings, Mapping):
        return with_durations(settings or {})
    try:
        given = read_document(Path(settings))
        for key in given.keys() - {*Settings.names(), "sync"}:
            raise InputError(
                f"Unknown setting {quoted(key)}. At its top level the file takes {listed(Settings.names(), 20)}."
            )
        if isinstance(given.get("kinds"), dict):  # TOML nests a dotted name
            given["kinds"] = flattened(given["kinds"])
        if isinstance(given.get("costs"), str):
            given["costs"] = Path(settings).parent / given["costs"]
        return with_durations(given)
    except InputError as error:
        raise InputError(f"{settings}: {error}") from None


def _bound(host: str, port: int) -> socket.socket:
    """It listens only once the agent is ready, so that until then a caller is refused and not kept waiting."""
    port, listener = checked("port", port, Annotated[int, Ge(0), Le(65535)]), None
    try:
        # The sort puts IPv4 first.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM))
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener is not None:
            listener.close()
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"Cannot listen on {quoted(host)}, port {port}: {cause}. Try another --host or --port."
        ) from None
    return listener
