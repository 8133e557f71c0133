"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from sparsebandits.core.errors import InputError

OWNER_ONLY = 0o600


def write_atomically(path: Path, data: bytes, durable: bool = False, private: bool = False) -> None:
    """Replace the file in one step. With `durable`, it has reached the disk by the time this returns."""
    with replacing(path, durable, private) as draft:
        draft.write_bytes(data)


@contextlib.contextmanager
def replacing(path: Path, durable: bool = False, private: bool = False) -> Iterator[Path]:
    """An empty draft, which takes the file's place and mode if all goes well. If `private`, see `make_private`."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        mode = target.stat().st_mode if target.is_file() else None
        if private and not is_private(target):
            mode = OWNER_ONLY
        draft.touch(0o666 if mode is None else OWNER_ONLY)
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
        if durable:
            sync_folder(target.parent)
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def is_private(path: Path) -> bool:
    """Whether there is a file here to which the world has no access. Its group may have some."""
    return path.is_file() and not path.stat().st_mode & stat.S_IRWXO


def make_private(path: Path) -> None:
    """Make a file owner-only, unless it `is_private` already."""
    with contextlib.suppress(FileNotFoundError, PermissionError):  # another's file is theirs to share
        if not is_private(path):
            path.chmod(OWNER_ONLY)


def sync_folder(path: Path) -> None:
    """Put a folder's list of files on the disk, where the system allows that."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def make_folder(path: Path) -> None:
    """Make the folder and its parents, or say why that cannot be done."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another with --out.") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"Cannot write in {path}. Choose another folder with --out.")
