"""Events, files and fields are read, counted in a note, or refused."""

import shutil

import numpy as np
import pytest

from snnref.data import Binning, from_events, load
from snnref.data.gesture import read_gestures
from snnref.spec import UsageError
from tests.data import formats

TIMES = np.arange(0, 290_000, 10_000)


def arrays(folder, times=TIMES, polarity="p"):
    events = np.zeros(len(times), [("x", "i2"), ("y", "i2"), (polarity, "i1"), ("t", times.dtype)])
    events["t"], events[polarity] = times, np.arange(len(times)) % 2
    for split in ("train", "test"):
        formats.npy(folder / split / "0" / "a.npy", events)
    return events


def heidelberg(folder, times):
    for split in ("train", "test"):
        formats.shd(folder / f"shd_{split}.h5", [(times, [1] * len(times), 0)])


def letters(folder):
    formats.nmnist(folder, labels=[0, 1, "A", "B"])


def cifar_with_a_gap(folder):
    formats.cifar(folder)
    first = next(folder.rglob("data_batch_1.bin"))
    first.rename(first.with_name("data_batch_4.bin"))


def cifar_cut_short(folder):
    formats.cifar(folder)
    next(folder.rglob("data_batch_1.bin")).write_bytes(bytes(3073 * 10_000))


def two_depths(folder):
    formats.mnist(folder / "digits")
    formats.mnist(folder / "fashion" / "raw")


REFUSED = [
    (lambda f: arrays(f, TIMES + 60_000_000), None, "a few of 100 bins .* from 60,000 to"),
    (lambda f: arrays(f, TIMES + 60_000_000), 300, "29 of 29 events come after 300 ms"),
    (lambda f: arrays(f, TIMES / 1e6), None, "a few of 100 bins .* microseconds"),
    (lambda f: arrays(f, TIMES / 1e4 + 0.5), None, "a few of 100 bins"),
    (lambda f: arrays(f, TIMES // 1000), 300, "a few of 100 bins"),
    (lambda f: heidelberg(f, TIMES / 1000), None, "28 of 29 events come after 1,400 ms"),
    (lambda f: arrays(f, polarity="sign"), None, "the field sign is unknown: call it p"),
    (letters, None, "A.00001.bin is not in <split>/<label>/"),
    (cifar_with_a_gap, None, "without data_batch_1.bin, data_batch_3.bin, data_batch_5.bin"),
    (cifar_cut_short, None, "without data_batch_3.bin"),
    (two_depths, None, "several files of images"),
]


@pytest.mark.parametrize("write, duration, words", REFUSED, ids=[case[2] for case in REFUSED])
def test_a_set_that_would_be_mostly_lost_is_refused(tmp_path, write, duration, words):
    write(tmp_path)
    with pytest.raises(UsageError, match=words):
        load(tmp_path, Binning(milliseconds=duration))


def test_late_events_are_counted(tmp_path):
    events = arrays(tmp_path)
    assert load(tmp_path).notes == ()
    note = "19 of 29 events come after 100 ms, and were left out"
    cut = Binning(milliseconds=100)
    assert load(tmp_path, cut).notes == (f"in training, {note}", f"in testing, {note}")
    assert from_events([(events, 0)], (1, 1, 2), 100).notes == (note,)
    formats.npy(tmp_path / "train" / "0" / "b.npy", events[:0])
    assert note in load(tmp_path, cut, held_out=0.5).notes


def test_files_that_are_no_part_of_the_set_are_named(tmp_path):
    formats.npy(tmp_path / "a" / "val" / "0" / "a.npy", arrays(tmp_path / "a"))
    assert "left out val" in load(tmp_path / "a").notes[0]
    formats.mnist(tmp_path / "b")
    formats.mnist(tmp_path / "b" / "fashion")
    assert load(tmp_path / "b").notes == ("left out the IDX files in fashion",)
    formats.cifar(tmp_path / "c")
    assert "there is no data_batch_3.bin" in load(tmp_path / "c").notes[0]


def test_a_field_named_polarity_is_read(tmp_path):
    arrays(tmp_path / "a")
    arrays(tmp_path / "b", polarity="Polarity")
    assert load(tmp_path / "a").digests() == load(tmp_path / "b").digests()


@pytest.mark.parametrize("splits", [["Train"], ["Train", "Test"]])
def test_a_split_that_was_unpacked_into_its_own_name_is_read(tmp_path, splits):
    for name in "ab":
        formats.nmnist(tmp_path / name)
    for split in splits:
        shutil.move(tmp_path / "b" / split, tmp_path / split)
        (tmp_path / "b" / split).mkdir()
        shutil.move(tmp_path / split, tmp_path / "b" / split / split)
    assert load(tmp_path / "a").digests() == load(tmp_path / "b").digests()


LABELS = "class,startTime_usec,endTime_usec\n1,10,20\n11,30,40\n"


@pytest.mark.parametrize(
    "content",
    [
        LABELS.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        LABELS.replace(",", "\t").encode("utf-16"),
        ("Séance 1,,\n,,\n" + LABELS.replace("\n", ",\n")).encode("cp1252"),
        b"startTime_usec,endTime_usec,class\n10,20,1\n30,40,11.0",
    ],
)
def test_gesture_labels_as_a_spreadsheet_saves_them(tmp_path, content):
    assert read_gestures(formats.put(tmp_path / "a.csv", content)) == [(0, 10, 20), (10, 30, 40)]
