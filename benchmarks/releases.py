"""Running a function on this checkout's code, or on a release's, in processes that have imported nothing else."""

import hashlib
import io
import multiprocessing
import subprocess
import sys
import tarfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: The commit of the last release, which is the standard to keep.
RELEASE = "53e8856"


def source_of(commit=None):
    """The folder that holds the package: this checkout's, or a commit's, which is unpacked on first use."""
    if commit is None:
        return ROOT / "src"
    folder = ROOT / "results" / "releases" / commit
    if not folder.exists():
        packed = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(folder, filter="data")
    return folder / "src"


def digest_of(*files):
    """A short name for the present state of this checkout's package and of some more files."""
    paths = [*sorted(source_of().rglob("*.py")), *map(Path, files)]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def worker(source, processes=1):
    """Processes that import the package from this folder."""
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _prefer, (str(source),))


def _prefer(source):
    assert "sparsebandits" not in sys.modules, "a script that compares releases must not import the package at its top"
    sys.path.insert(0, source)
    import sparsebandits

    assert Path(sparsebandits.__file__).is_relative_to(source)
