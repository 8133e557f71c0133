"""A results folder: whose it is, and one file for each finished trial."""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import polars as pl

from sparsebandits.core.errors import InputError, quoted
from sparsebandits.experiments.experiment import Experiment, check_format, pairs_of
from sparsebandits.experiments.grammar import at
from sparsebandits.experiments.revisions import Revision, agree, described, first_revision, way_to_go_on
from sparsebandits.experiments.trial import Outcome
from sparsebandits.files.atomic import make_folder, write_atomically
from sparsebandits.files.documents import read_document

DOCUMENT = "experiment.json"
#: A folder within a folder, in which `auto` read every feature of the same problem.
EVERYTHING = "reading-everything"
_OURS = ("summary.csv", "estimates.csv", "report.html", "figures", "rounds")
_DETAILS = "sparsebandits"
_UNREADABLE = (OSError, KeyError, ValueError, pl.exceptions.PolarsError)


class Task(NamedTuple):
    """One trial, by the positions of its environment and policy in the document."""

    environment: int
    policy: int
    trial: int


def safe_name(text: str) -> str:
    """A user's text as part of a file name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:48] or "unnamed"


class Folder:
    """The trials of one experiment on disk. A trial's file appears whole or not at all."""

    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        self.path = path
        self.document = document

    @classmethod
    def open(cls, path: Path) -> "Folder":
        """An existing results folder."""
        if not (path / DOCUMENT).is_file():
            raise InputError(f"{path} is not a results folder of an experiment: it has no {DOCUMENT}.")
        with at(str(path / DOCUMENT)):
            document = read_document(path / DOCUMENT)
            check_format(document)
            try:
                folder = cls(path, document)
                _ = folder.tasks(), document["fingerprint"], document["name"], document["seed"]
                _ = (
                    [e["horizon"] for e in document["environments"]],
                    [p["label"] for p in document["policies"]],
                )
            except (KeyError, TypeError):
                raise InputError("This is not the resolved experiment that a run writes.") from None
        return folder

    @classmethod
    @contextlib.contextmanager
    def claim(cls, path: Path, experiment: Experiment) -> Iterator["Folder"]:
        """The folder, held for this experiment alone: new, or with its own earlier trials."""
        cls._check_free(path, experiment)
        make_folder(path)
        try:
            lock = filelock.FileLock(path / ".lock", timeout=0).acquire()
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {path}. Wait for it, or choose another --out.") from None
        with lock:
            cls._check_free(path, experiment)
            for name, frame in experiment.tables.items():
                write_atomically(path / name, _parquet(frame), private=True)
            text = json.dumps(experiment.document, indent=2) + "\n"
            write_atomically(path / DOCUMENT, text.encode(), durable=True)
            make_folder(path / "rounds")
            for draft in (path / "rounds").glob(".*.draft"):
                draft.unlink()
            yield cls(path, experiment.document)

    @classmethod
    def _check_free(cls, path: Path, experiment: Experiment) -> None:
        advice = "Choose another folder with --out."
        if (path / DOCUMENT).exists():
            folder = cls.open(path)
            folder._check_revisions(experiment)
            held = folder.document
            if held["fingerprint"] != experiment.document["fingerprint"]:
                raise InputError(
                    f"{path} holds the results of another experiment ({quoted(held['name'])}): "
                    f"its settings, data or plug-in code differ. {advice}"
                )
        elif taken := [name for name in _OURS if (path / name).exists()]:
            raise InputError(f"{path} already has a {taken[0]} that is not from this experiment. {advice}")

    def _check_revisions(self, experiment: Experiment) -> None:
        """Refuse to go on where one of its policies would now play differently."""
        is_same = self.document["fingerprint"] == experiment.document["fingerprint"]
        ours = dict(enumerate(zip(experiment.document["policies"], experiment.revisions(), strict=True)))
        for task in self.tasks():
            spec, (our_spec, now) = self.document["policies"][task.policy], ours.get(task.policy, ({}, {}))
            # A new revision may come with new parameters, and so with another fingerprint.
            if (is_same or spec.get("type") == our_spec.get("type")) and (details := self._details(task)):
                held = self.revision_in(task.policy, details)
                if not agree(held, now):
                    raise InputError(
                        f"{self.path} has trials of {quoted(spec['label'])} from {described(held)}, and it would now "
                        f"play {described(now)}. They are kept, and `report` still draws them. To go on with them, "
                        f"{way_to_go_on(spec['label'], held, details.get('version', '1.0.0'))}. "
                        "To start afresh, choose another folder with --out."
                    )

    def revision_in(self, policy: int, details: dict[str, Any]) -> Revision:
        """The revision of the policy that played a stored trial."""
        revision: Revision = details.get("revision", first_revision(self.document["policies"][policy]))
        return revision

    def tasks(self) -> list[Task]:
        """Every trial, the first of each pair first, so that an unfinished run compares like with like."""
        pairs = pairs_of(self.document)
        return [Task(e, p, trial) for trial in range(self.document["trials"]) for e, p in pairs]

    def file(self, task: Task) -> Path:
        """Where this trial's rounds are."""
        return self.path / "rounds" / f"e{task.environment:03}-p{task.policy:03}-t{task.trial:03}.parquet"

    def write(self, task: Task, outcome: Outcome) -> None:
        """Store a finished trial."""
        frame = pl.DataFrame(outcome.rounds).select(
            pl.lit(self.document["environments"][task.environment]["label"]).alias("environment"),
            pl.lit(self.document["policies"][task.policy]["label"]).alias("policy"),
            pl.lit(task.trial, pl.Int32).alias("trial"),
            pl.int_range(1, pl.len() + 1, dtype=pl.Int32).alias("round"),
            pl.all(),
        )
        write_atomically(self.file(task), _parquet(frame, {_DETAILS: json.dumps(outcome.details)}))

    def read(self, task: Task) -> Outcome | None:
        """A stored trial; None if it is absent, or damaged and so to be run again."""
        try:
            data = self.file(task).read_bytes()
            details = _details_in(data)
            later = {"cost"} & pl.read_parquet_schema(io.BytesIO(data)).keys()  # format 1 had none
            columns = ["reward", "regret", "regret_fixed_arm", "features_read", *later]
            frame = pl.read_parquet(io.BytesIO(data), columns=columns)
        except _UNREADABLE:
            return None
        return Outcome({column.name: column.to_numpy() for column in frame.get_columns()}, details)

    def _details(self, task: Task) -> dict[str, Any] | None:
        try:
            return _details_in(self.file(task).read_bytes())
        except _UNREADABLE:
            return None


def _details_in(data: bytes) -> dict[str, Any]:
    details: dict[str, Any] = json.loads(pl.read_parquet_metadata(io.BytesIO(data))[_DETAILS])
    return details


def _parquet(frame: pl.DataFrame, metadata: dict[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, metadata=metadata)
    return buffer.getvalue()
