"""Writers of small data sets in the published formats."""

import gzip
import struct

import numpy as np


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


def pictures(count, shape, seed):
    """Noise, with one bright row that gives the label away."""
    generator = np.random.default_rng(seed)
    labels = (generator.permutation(count) % 10).astype(np.uint8)
    pixels = generator.integers(0, 60, (count, *shape), np.uint8)
    pixels[np.arange(count), ..., labels, :] = 255
    return pixels, labels


def mnist(folder, counts=(70, 30), side=10):
    written = []
    for prefix, count in zip(("train", "t10k"), counts):
        written.append(pictures(count, (side, side), count))
        for name, array in zip(("images-idx3", "labels-idx1"), written[-1]):
            put(folder / f"{prefix}-{name}-ubyte.gz", gzip.compress(idx(array)))
    return written


def cifar(folder):
    written = {}
    for seed, name in enumerate(("data_batch_1", "data_batch_2", "test_batch")):
        pixels, labels = written[name] = pictures(10, (3, 32, 32), seed)
        rows = (bytes([label]) + image.tobytes() for image, label in zip(pixels, labels))
        put(folder / "cifar-10-batches-bin" / f"{name}.bin", b"".join(rows))
    return written


def nmnist_bytes(events):
    return b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3, "big") for x, y, p, t in events)


def nmnist(folder, events=((3, 5, 1, 7000),), labels=range(10)):
    for split in ("Train", "Test"):
        for label in labels:
            put(folder / split / str(label) / "00001.bin", nmnist_bytes(events))


def shd(path, samples):
    import h5py

    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for column, (name, dtype) in enumerate((("times", np.float16), ("units", np.uint16))):
            table = file.create_dataset(f"spikes/{name}", (len(samples),), h5py.vlen_dtype(dtype))
            for row, sample in enumerate(samples):
                table[row] = np.array(sample[column], dtype)
        file["labels"] = np.array([sample[2] for sample in samples], np.uint16)


def packet(events, kind=1, overflow=0, spare=0):
    """Events are (x, y, p, t, valid)."""
    count = len(events)
    header = struct.pack("<HHIIIIII", kind, 1, 8, 4, overflow, count + spare, count, count)
    words = [(x << 17 | y << 2 | p << 1 | valid, t) for x, y, p, t, valid in events]
    return header + np.array(words, "<u4").tobytes() + b"\xff" * 8 * spare


def aedat(*packets):
    return b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n" + b"".join(
        packets
    )


def gestures(folder, content, rows):
    table = "class,startTime_usec,endTime_usec\r\n" + "".join(
        f"{a},{b},{c}\r\n" for a, b, c in rows
    )
    for split, trial in (("train", "user01_led"), ("test", "user24_lab")):
        put(folder / f"trials_to_{split}.txt", f"{trial}.aedat\n\n".encode())
        put(folder / f"{trial}.aedat", content)
        put(folder / f"{trial}_labels.csv", table.encode())


def tonic(events):
    """Events are (x, y, p, t)."""
    return np.array(events, [("x", np.int16), ("y", np.int16), ("p", bool), ("t", np.int64)])


def npy(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array, allow_pickle=True)
