"""The key of a service that was given none, for the routes that always need one."""

import secrets
from pathlib import Path

from sparsebandits.files.atomic import is_private, write_atomically


def key_beside(database: Path) -> str:
    """The key in the owner-only file beside the database. One that the world could have read is replaced."""
    path = Path(f"{database}.key")
    if not (key := path.read_text().strip() if is_private(path) else ""):
        key = secrets.token_hex(24)
        write_atomically(path, f"{key}\n".encode(), durable=True, private=True)
    return key
