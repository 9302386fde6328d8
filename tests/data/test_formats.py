"""Each format is read to the right place, and each kind of damage is named."""

import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from snnref.data import Binning, load, nmnist
from snnref.spec import UsageError
from tests.data import formats

REAL_NMNIST = Path(__file__).parents[3] / "shared" / "data" / "nmnist"


def everything(samples):
    return samples.batch(np.arange(len(samples)))


def ones(samples):
    return np.argwhere(everything(samples)).tolist()


def test_mnist_pixels_and_labels(tmp_path):
    written = formats.mnist(tmp_path / "MNIST" / "raw")
    data = load(tmp_path)
    for samples, (pixels, labels) in zip((data.train, data.test), written):
        assert np.array_equal(everything(samples), pixels[:, None] / np.float32(255))
        assert np.array_equal(samples.labels, labels)
    assert (data.classes, data.train.steps) == (10, None)


@pytest.mark.parametrize(
    "rename",
    [
        lambda n: n,
        lambda n: n.replace("-idx", ".idx"),
        lambda n: "emnist-digits-" + n.replace("t10k", "test"),
    ],
)
def test_mnist_unpacked_and_under_other_names(tmp_path, rename):
    formats.mnist(tmp_path / "packed")
    for path in (tmp_path / "packed").iterdir():
        formats.put(tmp_path / rename(path.stem), gzip.decompress(path.read_bytes()))
    formats.put(tmp_path / "._train-images-idx3-ubyte", b"a resource fork")
    assert load(tmp_path).train.digest() == load(tmp_path / "packed").train.digest()


def test_a_missing_split_is_named_and_can_be_held_out(tmp_path):
    _, (pixels, _) = formats.mnist(tmp_path)
    (tmp_path / "train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(UsageError, match=r"no training split \(train-images-idx3.*--hold-out"):
        load(tmp_path)
    data = load(tmp_path, held_out=0.2)
    assert (len(data.train), len(data.test)) == (24, 6)
    assert "the test split was divided" in data.notes[0]
    seen = [image.tobytes() for part in (data.train, data.test) for image in part.pixels]
    assert sorted(seen) == sorted(image.tobytes() for image in pixels)


def test_cifar_batches_are_joined_in_order(tmp_path):
    first, second, test = formats.cifar(tmp_path).values()
    data = load(tmp_path)
    assert np.array_equal(data.train.pixels, np.concatenate([first[0], second[0]]))
    assert np.array_equal(data.test.labels, test[1]) and data.test.shape == (3, 32, 32)


def test_nmnist_events_fall_into_bins_of_3_ms(tmp_path):
    events = [
        (3, 5, 1, 2999),
        (3, 5, 1, 100),
        (33, 0, 0, 3000),
        (1, 2, 0, 299_999),
        (9, 9, 1, 300_000),
    ]
    formats.nmnist(tmp_path, events, [7])
    data = load(tmp_path)
    assert ones(data.train) == [[0, 0, 1, 5, 3], [1, 0, 0, 0, 33], [99, 0, 0, 2, 1]]
    assert (data.classes, data.test.labels.tolist()) == (10, [7])
    assert ones(load(tmp_path, Binning(2, 4, 17)).train) == [
        [0, 0, 1, 2, 1],
        [1, 0, 0, 0, 16],
        [1, 0, 1, 2, 1],
    ]


@pytest.mark.skipif(
    not REAL_NMNIST.is_dir(), reason="the N-MNIST sample is not beside the checkout"
)
def test_real_nmnist():
    data = load(REAL_NMNIST)
    assert (len(data.train), len(data.test)) == (600, 100)
    first = nmnist.read_events(nmnist.find_files(REAL_NMNIST / "Test")[0])
    assert np.array_equal(data.test.batch([0]).reshape(100, -1), nmnist.binned(first, 100, 3000))


def shd_folder(folder, samples=(([0.0, 0.5, 1.39, 1.5], [699, 0, 4, 5], 19), ([], [], 3))):
    for split in ("train", "test"):
        formats.shd(folder / f"shd_{split}.h5", samples)


def test_shd_spikes_fall_into_bins_of_14_ms(tmp_path):
    shd_folder(tmp_path)
    data = load(tmp_path)
    assert ones(data.test) == [[0, 0, 699], [35, 0, 0], [99, 0, 4]]
    assert (data.classes, data.train.labels.tolist()) == (20, [19, 3])


LATE = 1 << 31
TRIAL = formats.aedat(
    formats.packet([(0, 0, 0, 999, 1), (127, 4, 1, 1000, 1), (8, 8, 1, 1001, 0)], spare=2),
    formats.packet([(1, 1, 1, 2000, 1)], kind=0),
    formats.packet([(5, 126, 0, 31_000, 1), (5, 5, 0, 50_000, 1)]),
    formats.packet([(64, 64, 1, 15_000, 1)], overflow=1),
)
ROWS = [(1, 1000, 50_000), (11, LATE, LATE + 90_000)]


def test_gestures_are_cut_from_their_trials(tmp_path):
    formats.gestures(tmp_path, TRIAL, ROWS)
    data = load(tmp_path)
    assert ones(data.train) == [[0, 0, 1, 1, 31], [1, 1, 1, 16, 16], [2, 0, 0, 31, 1]]
    assert (data.classes, data.test.labels.tolist(), data.test.shape) == (11, [0, 10], (2, 32, 32))


def test_tonics_copy_of_the_gestures_is_in_milliseconds(tmp_path):
    for split in ("Train", "Test"):
        table = np.array([[127, 4, 1, 0.0], [5, 126, 0, 30.0]])
        formats.npy(tmp_path / "DVSGesture" / f"ibmGesture{split}" / "user01_led" / "10.npy", table)
    data = load(tmp_path)
    assert ones(data.train) == [[0, 0, 1, 1, 31], [2, 0, 0, 31, 1]]
    assert data.test.labels.tolist() == [10]


def event_folder(folder):
    formats.npy(folder / "train" / "0" / "a.npy", formats.tonic([(1, 0, 0, 0), (0, 2, 1, 500)]))
    formats.npy(folder / "train" / "1" / "b.npy", formats.tonic([]))
    formats.npy(folder / "test" / "2" / "a.npy", formats.tonic([(4, 1, 1, 999)]))


def test_event_arrays_get_the_least_sensor_and_duration_that_hold_both_splits(tmp_path):
    event_folder(tmp_path)
    data = load(tmp_path, Binning(10))
    assert (data.train.shape, data.classes) == ((2, 3, 5), 3)
    assert ones(data.train) == [[0, 0, 0, 0, 1], [5, 0, 1, 2, 0]]
    assert ones(data.test) == [[9, 0, 1, 1, 4]]


def replace(name, content):
    return lambda folder: formats.put(folder / name, content)


def save(name, array):
    return lambda folder: formats.npy(folder / name, array)


def link_labels(folder):
    with h5py.File(folder / "shd_train.h5", "a") as file:
        del file["labels"]
        file["labels"] = h5py.ExternalLink(str(folder / "shd_test.h5"), "labels")


def trials(folder):
    formats.gestures(folder, TRIAL, ROWS)


def nothing(folder):
    pass


BATCH = "cifar-10-batches-bin/test_batch.bin"
DAMAGE = [
    (nothing, nothing, "holds no data set: looked for MNIST"),
    (nothing, replace("Train.zip", b""), "Unpack Train.zip"),
    (nothing, replace("cifar-10-batches-py/data_batch_1", b""), "pickles, which are never loaded"),
    (formats.mnist, formats.cifar, "holds MNIST-format images and CIFAR-10"),
    (lambda f: formats.mnist(f / "a"), lambda f: formats.mnist(f / "b"), "several files of images"),
    (
        formats.mnist,
        replace("t10k-images-idx3-ubyte.gz", b"\x1f\x8b\x08"),
        "cannot read .*t10k-images",
    ),
    (
        formats.mnist,
        replace("t10k-labels-idx1-ubyte.gz", formats.idx(np.ones(3, np.uint8))),
        r"labels of \[3\]",
    ),
    (
        formats.mnist,
        replace("t10k-images-idx3-ubyte", formats.idx(np.ones((30, 2, 2), np.uint8))),
        r"training samples are \[1, 10, 10\], test samples \[1, 2, 2\]",
    ),
    (formats.mnist, lambda f: os.mkfifo(f / "t10k-images-idx3-ubyte"), "not a regular file"),
    (formats.cifar, replace(BATCH, bytes(3072)), "3,072 bytes is not"),
    (formats.cifar, replace(BATCH, b"\x0a" * 3073), "record 0 has the label 10"),
    (formats.cifar, lambda f: (f / BATCH).unlink(), r"no test split \(test_batch.bin\)"),
    (formats.nmnist, replace("Test/3/x.bin", bytes(7)), "x.bin: it is cut short"),
    (formats.nmnist, replace("Test/3/x.bin", bytes([34, 0, 0, 0, 0])), "outside the 34 x 34"),
    (formats.nmnist, replace("Test/999999/x.bin", bytes(5)), "labels are from 0 to 65535"),
    (lambda f: formats.nmnist(f / "a"), lambda f: formats.nmnist(f / "b"), "several data sets"),
    (shd_folder, replace("shd_test.h5", b"<html>"), "cannot read .*shd_test.h5"),
    (shd_folder, link_labels, "it holds no labels"),
    (nothing, lambda f: shd_folder(f, [([0.1], [700], 0)]), "sample 0: event 0 has x = 700"),
    (nothing, lambda f: shd_folder(f, [([np.nan], [1], 0)]), "time is not finite"),
    (nothing, lambda f: shd_folder(f, [([0.1, 0.2], [1], 0)]), "not one time for each unit"),
    (trials, replace("user01_led.aedat", TRIAL[:-3]), "is cut short"),
    (trials, replace("user01_led.aedat", TRIAL + b"\1"), "ends inside a packet's header"),
    (trials, replace("user01_led.aedat", b"#!AER-DAT2.0\r\n"), "no AEDAT 3.1 header"),
    (trials, replace("user01_led_labels.csv", b"12,0,5\n"), "row 1 is not class"),
    (trials, replace("trials_to_test.txt", b"../user01_led.aedat"), "no .aedat file beside it"),
    (trials, replace("user01_led_labels.csv", b""), "it lists no gestures"),
    (trials, replace("trials_to_test.txt", b"user02.aedat"), "cannot read .*user02_labels.csv"),
    (event_folder, save("test/2/a.npy", np.array([{}])), "cannot read .*a.npy.*Python objects"),
    (event_folder, save("test/2/a.npy", np.zeros((3, 4))), "structured array"),
    (event_folder, save("test/2/a.npy", formats.tonic([(0, 0, 0, -1)])), "time is negative"),
    (event_folder, save("test/2/a.npy", formats.tonic([(30000, 30000, 0, 1)])), "over 268,435,456"),
    (event_folder, replace("test/2/a.npy", b""), "cannot read .*a.npy"),
]


@pytest.mark.parametrize(("write", "damage", "words"), DAMAGE, ids=[case[2] for case in DAMAGE])
def test_damage_is_named(tmp_path, write, damage, words):
    write(tmp_path)
    damage(tmp_path)
    with pytest.raises(UsageError, match=words):
        load(tmp_path)


def test_links_are_followed_once(tmp_path):
    formats.nmnist(tmp_path / "real")
    (tmp_path / "view").mkdir()
    for name, target in (("Train", "real/Train"), ("Test", "real/Test"), ("loop", "view")):
        (tmp_path / "view" / name).symlink_to(tmp_path / target)
    assert load(tmp_path / "view").train.digest() == load(tmp_path / "real").train.digest()
