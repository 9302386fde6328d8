import runpy
import sys

from tests.emulator.support import HERE


def test_the_codelet_example(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["codelet.py"])
    runpy.run_path(str(HERE.parents[1] / "examples" / "codelet.py"))
    printed = capsys.readouterr().out
    for words in ("6.0, 65504.0]", "same 32-bit word", "times: [8.0]", "768,000 bytes"):
        assert words in printed
