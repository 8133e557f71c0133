"""The copies that a service makes of its database. A caller can ask for one, but has no say in where it goes."""

import datetime as dt
import os
from pathlib import Path

from sparsebandits.core.errors import InputError
from sparsebandits.storage.backup import back_up


class Backups:
    """The folder is made when the first copy is, unless `prepare` has made it."""

    def __init__(self, database: Path, folder: Path) -> None:
        self.database, self.folder = database.absolute(), folder.absolute()

    def prepare(self) -> None:
        """Make the folder, for its owner alone, or say why it will not do."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder for backups, {self.folder}: {error.strerror}.") from None
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"Cannot write in the folder for backups, {self.folder}.")

    def make(self) -> str:
        """Copy the database, and give the copy's name. Names sort by their time, which is in UTC."""
        name = f"{self.database.stem}-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%fZ}.db"
        try:
            self.prepare()
            back_up(self.database, self.folder / name)
        except (InputError, OSError) as error:  # it is never the caller's mistake
            raise OSError(f"No backup was made. {error}") from None
        return name
