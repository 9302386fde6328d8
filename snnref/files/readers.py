"""The table of readers, by suffix, and a trace that is spread over several files."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, Callable, Sequence

from snnref.files import containers
from snnref.files.hexadecimal import read_hex
from snnref.files.npz import Unreadable, read_npz, reading_errors
from snnref.files.reading import SKIP, Contents, Request
from snnref.files.saved import VERSION
from snnref.files.table import read_text, stem_of
from snnref.files.text import NoTable
from snnref.files.waveform import read_waveform
from snnref.spec import UsageError

#: A reader raises ``ValueError`` with the cause, and is then quoted with the file's name.
Reader = Callable[[Path, Request], Contents]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
READERS: dict[str, Reader] = {
    ".npz": containers.read_zipped,
    ".npy": containers.read_npy,
    ".mat": containers.read_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), containers.read_hdf5),
    ".safetensors": containers.read_safetensors,
    **dict.fromkeys((".hex", ".mem"), read_hex),
    **dict.fromkeys((".vcd", ".fst"), read_waveform),
    **{text + packed: read_text for text in (*TEXT_SUFFIXES, ".dat") for packed in ("", ".gz")},
}
_TORCH = "numpy.savez(path, **{k: v.detach().float().cpu().numpy() for k, v in tensors.items()})"
_OTHERWISE = {
    **dict.fromkeys(
        (".pt", ".pth", ".ckpt"),
        f"it is a pickle, which is never loaded; save the tensors with {_TORCH}, "
        "or with safetensors.torch.save_file(tensors, path)",
    ),
    **dict.fromkeys(
        (".pkl", ".pickle", ".joblib"),
        "it is a pickle, which is never loaded; save the arrays with numpy.savez(path, **arrays)",
    ),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "it is a workbook; save the sheet as CSV"),
}


def suffix_of(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def is_trace(path: Path) -> bool:
    """Whether this is meant as a file, and not as the name of a backend."""
    return suffix_of(path) in (*READERS, *_OTHERWISE) or path.is_file() or _holds_traces(path)


def _holds_traces(path: Path) -> bool:
    return path.is_dir() and any(suffix_of(file) in READERS for file in path.iterdir())


def recorded(paths: Sequence[Path]) -> dict[str, Any]:
    """What snnref wrote into a file about its neuron and numerics. No array is read."""
    for path in paths:
        if path.is_file() and _reader(path) is containers.read_zipped:
            meta = read_npz(path, VERSION, only=())[1]
            if "neuron" in meta:
                return meta
    return {}


def _reader(path: Path) -> Reader:
    suffix = suffix_of(path)
    if suffix in _OTHERWISE:
        raise Unreadable(f"cannot read {path}: {_OTHERWISE[suffix]}")
    if suffix in READERS:
        return READERS[suffix]
    with reading_errors(path), path.open("rb") as stream:
        if stream.read(2) != b"PK":  # an npz may have any name
            raise ValueError(f"its name does not end in one of {' '.join(READERS)}")
    return READERS[".npz"]


def read_contents(paths: Sequence[Path], request: Request) -> Contents:
    """Everything in these files and folders, as one trace."""
    contents, files = Contents(), []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for file in sorted(file for file in path.iterdir() if not file.name.startswith(".")):
            wanted = suffix_of(file) in READERS or request.name(stem_of(file)) in request.known
            if file.is_file() and wanted and request.name(stem_of(file)) != SKIP:
                files.append(file)
            else:
                contents.notes.append(f"left out {file}")
        if not files:
            raise UsageError(
                f"{path} holds neither a trace, as files such as x.npy and spikes.npy, "
                "nor the manifest.json of `snnref gen`"
            )
    how, readers = request.reading, {READERS.get(suffix_of(file)) for file in files}
    if (how.clock or how.valid or how.latency) and read_waveform not in readers:
        raise UsageError("--clock, --valid and --latency are only for a waveform")
    if how.bits and not readers & {read_hex, read_waveform}:
        raise UsageError("--bits is only for hex or a waveform")
    request = dataclasses.replace(request, several=len(files) > 1)
    for file in files:
        with reading_errors(file):
            try:
                found = _reader(file)(file, request)
            except NoTable:
                if file in paths or request.name(stem_of(file)) in request.known:
                    raise
                found = Contents(notes=["left out, as it holds no table"])
            if request.several:
                found.notes = [f"{file.name}: {note}" for note in found.notes]
            contents.add(found)
    return contents
