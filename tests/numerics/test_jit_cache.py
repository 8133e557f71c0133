"""Whatever is wrong with Numba's cache, a function compiles and runs."""

import resource

import pytest
from support import python

MODULE = """
from sparsebandits.numerics.jit import compiled

@compiled
def doubled(x):
    return 2 * x
"""
CALL = "sys.path.insert(0, sys.argv[1]); from mine import doubled; print(doubled(2), doubled(1.5))"


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "mine.py").write_text(MODULE)
    return tmp_path


@pytest.mark.parametrize(("suffix", "content"), [("nbi", b""), ("nbc", b"\x80\x04rubbish")])
def test_a_damaged_cache_is_compiled_and_written_again(module, suffix, content):
    assert python(CALL, module).communicate()[0] == "4 3.0\n"
    files = list(module.rglob(f"*.{suffix}"))
    for file in files:
        file.write_bytes(content)
    assert python(CALL, module).communicate()[0] == "4 3.0\n"
    assert files and all(len(file.read_bytes()) > 100 for file in files)


def test_a_cache_that_cannot_be_written_is_done_without(module):
    full = python(CALL, module, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert full.communicate()[0] == "4 3.0\n" and not list(module.rglob("*.nbc"))
