"""A sound copy of a database that may be in use."""

import contextlib
import sqlite3
from pathlib import Path

from sparsebandits.core.errors import InputError
from sparsebandits.files.atomic import replacing
from sparsebandits.storage import database, schema


def back_up(source: Path, target: Path) -> None:
    """Copy through SQLite, as a reader, so that the writer goes on meanwhile. The copy appears whole or not at all."""
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the agent's own database. Choose another name for the backup.")
    with database.reading(source) as connection:
        _check_replaceable(target, _origin(connection))
        with (
            replacing(target, durable=True, private=True) as draft,
            database.explained(target),
            contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as copy,
        ):
            connection.backup(copy)
            copy.execute("UPDATE writer SET state = 'closed'")


def _check_replaceable(target: Path, origin: str | None) -> None:
    """An earlier backup may be replaced, but not a database that holds anything else."""
    if database.has_wal(target):
        raise InputError(f"{target} has a -wal file, so it is in use or was not closed. Choose another name.")
    if target.exists() and database.is_database(target):
        with database.reading(target) as held:
            if _origin(held) != origin and held.execute("SELECT 1 FROM decisions").fetchone():
                raise InputError(f"{target} is another agent's database, whose log would be lost. Choose another name.")


def _origin(connection: sqlite3.Connection) -> str | None:
    is_first = schema.version_of(connection) == 1
    return None if is_first else str(connection.execute("SELECT origin FROM writer").fetchone()[0])
