"""Downloading, from a server of the test's own on the loopback interface."""

import functools
import hashlib
import http.server
import threading

import pytest

from snnref.cli import main
from snnref.data import download, load
from snnref.spec import UsageError
from tests.data import formats

IMAGES = "train-images-idx3-ubyte.gz"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of a small MNIST, whose checksums stand in for the real ones."""
    served = tmp_path / "served"
    formats.mnist(served)
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in served.iterdir()}
    assert sums.keys() == download.FILES.keys()
    monkeypatch.setattr(download, "FILES", sums)
    monkeypatch.setattr(download, "MIRRORS", ())
    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(served))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_next_mirror_is_tried_and_nothing_is_fetched_twice(tmp_path, mirror):
    folder, lines = tmp_path / "new" / "mnist", []
    download.download_mnist(folder, [f"{mirror}/absent", f"{mirror}/"], lines.append)
    assert len(lines) == 8 and len(load(folder).train) == 70
    (folder / IMAGES).unlink()
    download.download_mnist(folder, [mirror], lines.append)
    assert lines[8:] == [f"downloading {mirror}/{IMAGES}"]


def test_a_wrong_file_is_never_kept(tmp_path, mirror):
    (tmp_path / "served" / IMAGES).write_bytes(b"<html>Please sign in</html>")
    with pytest.raises(UsageError, match=f"cannot download {IMAGES} .*checksum is wrong"):
        download.download_mnist(tmp_path / "mnist", [mirror])
    assert {path.name for path in (tmp_path / "mnist").iterdir()} <= download.FILES.keys() - {
        IMAGES
    }


@pytest.mark.parametrize("name", [IMAGES, IMAGES[:-3]])
def test_another_data_set_under_the_same_names_is_left_alone(tmp_path, mirror, name):
    mine = formats.put(tmp_path / "fashion" / name, b"mine")
    with pytest.raises(UsageError, match="move it away, or name another folder"):
        download.download_mnist(mine.parent, [mirror])
    assert list(mine.parent.iterdir()) == [mine] and mine.read_bytes() == b"mine"


def test_a_mirror_is_a_web_address(tmp_path, mirror):
    with pytest.raises(UsageError, match="a mirror starts with https://"):
        download.download_mnist(tmp_path / "mnist", [(tmp_path / "served").as_uri()])


def test_the_command_downloads_only_when_asked(tmp_path, mirror, capsys):
    arguments = ["train", "100-10", "--steps", "2", "--data", str(tmp_path / "mnist")]
    assert main(arguments) == 2 and "does not exist" in capsys.readouterr().err
    assert main([*arguments, "--download", "--mirror", mirror]) == 0
    assert "of 30 samples" in capsys.readouterr().out
