"""The key of a service that was given none, for the routes that always need one."""

import secrets
import stat
from pathlib import Path

from sparsebandits.files.atomic import write_atomically


def key_beside(database: Path) -> str:
    """The key in the owner-only file beside the database. One that the world could have read is replaced."""
    path = Path(f"{database}.key")
    is_private = path.is_file() and not path.stat().st_mode & stat.S_IRWXO
    if not (key := path.read_text().strip() if is_private else ""):
        key = secrets.token_hex(24)
        write_atomically(path, f"{key}\n".encode(), durable=True, private=True)
    return key
