"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import os
import secrets
from pathlib import Path

from sparsebandits.core.errors import InputError


def write_atomically(path: Path, data: bytes, durable: bool = False) -> None:
    """Replace the file in one step. With `durable`, it has reached the disk by the time this returns."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        with draft.open("wb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
        if durable and os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def make_folder(path: Path) -> None:
    """Make the folder and its parents, or say why that cannot be done."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another with --out.") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"Cannot write in {path}. Choose another folder with --out.")
