import os

from snnref.engine.jit import cache


def test_the_oldest_code_goes_first_and_nothing_else_does(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "LIMIT", 2500)
    foreign = tmp_path / "snnref" / "notes" / "mine.bin"
    foreign.parent.mkdir(parents=True)
    foreign.write_bytes(bytes(9000))
    for age, name in enumerate("abc"):
        cache.write(name, bytes(1000))
        os.utime(cache._path(name), (age, age))
    assert [cache.read(name) is not None for name in "abc"] == [False, True, True]
    assert foreign.exists()
