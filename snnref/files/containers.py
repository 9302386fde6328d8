"""Readers of named arrays: npz, npy, MATLAB, HDF5 and safetensors."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from snnref.files import npz
from snnref.files.arrange import INDEXES, refuse_an_index
from snnref.files.reading import AXES, SKIP, Contents, Request
from snnref.files.saved import VERSION
from snnref.files.table import columns_for, read_columns

_SAFETENSORS = {"BOOL": "?", "BF16": "bfloat16", "F": "<f", "I": "<i", "U": "<u"}


def named(stored: Mapping[str, np.ndarray], request: Request) -> Contents:
    """Give arrays our names. One in a group, such as ``run/v``, may go by its last name."""
    contents = Contents()
    sources: dict[str, str] = {}
    axes: dict[str, np.ndarray] = {}
    for written, array in stored.items():
        name = request.name(written)
        groups = [request.name(group) for group in written.split("/")[:-1]]
        if name not in request.known and groups:
            name = SKIP if SKIP in groups else request.name(written.rpartition("/")[2])
        if name == SKIP or (name not in request.known and array.dtype.kind in "SU"):
            contents.notes.append(f"left out {written} ({'as asked' if name == SKIP else 'text'})")
            continue
        if name not in request.known:
            raise request.unknown("array", written)
        if sources.setdefault(name, written) != written:
            raise ValueError(f"both {sources[name]} and {written} stand for {name}")
        if name in INDEXES and array.ndim == 1 and array.dtype.kind in "iuf":
            refuse_an_index(request, written, array, cyclic=False)
        (axes if name in AXES else contents.arrays)[name] = array
    for axis, array in axes.items():
        if array.ndim > 1 or array.dtype.kind not in "iuf":
            raise request.unknown("array", sources[axis])
    if "step" in axes and not any(name.endswith("spikes") for name in contents.arrays):
        contents.events["spikes"] = {axis: np.atleast_1d(array) for axis, array in axes.items()}
    else:
        contents.notes += [f"left out {sources[axis]} (labels of {axis}s)" for axis in axes]
    return contents


def _named_or_table(path: Path, stored: Mapping[str, np.ndarray], request: Request) -> Contents:
    """A file that holds a single array may hold a table."""
    columns = columns_for(path, request)
    if len(stored) == 1:
        ((name, array),) = stored.items()
        if array.dtype.names or columns:
            return read_columns(array, array.dtype.names or columns, request, name)
    elif columns and not request.several:
        raise ValueError("its arrays have names, so use --map and not --columns")
    return named(stored, request)


def read_zipped(path: Path, request: Request) -> Contents:
    stored, meta = npz.read_npz(path, VERSION)
    contents = _named_or_table(path, stored, request)
    contents.meta = meta
    return contents


def read_npy(path: Path, request: Request) -> Contents:
    """One signal, named by the file, or a table."""
    _check_size([path.stat().st_size])
    with path.open("rb") as stream:
        array = npz.read_array(path.stem, stream, path.stat().st_size)
    table = array.dtype.names or request.reading.columns
    if not (request.several or table or request.name(path.stem) in request.known):
        raise ValueError(
            f"it holds one array of shape {list(array.shape)}: name its columns with --columns, "
            "or give a folder with a file for each signal, such as x.npy and spikes.npy"
        )
    return _named_or_table(path, {path.stem: array}, request)


def _check_size(sizes: list[int]) -> None:
    if sum(sizes) > npz.MAX_BYTES or len(sizes) > npz.MAX_ARRAYS:
        raise ValueError(
            f"it is too large: {len(sizes)} arrays and {sum(sizes) / 2**30:.1f} GiB unpacked, "
            f"where the limits are {npz.MAX_ARRAYS} and {npz.MAX_BYTES >> 30} GiB"
        )


def read_mat(path: Path, request: Request) -> Contents:
    """MATLAB has no vectors, so a matrix of one row or column is taken for one."""
    import h5py
    import scipy.io

    with path.open("rb") as stream:
        if h5py.is_hdf5(path):  # version 7.3, which stores the axes in reverse
            stored = {name: array.T for name, array in _hdf5_arrays(path, request)[0].items()}
        else:
            try:
                sizes = [math.prod(shape) for _, shape, _ in scipy.io.whosmat(stream)]
                variables = scipy.io.loadmat(stream) if sum(sizes) <= npz.MAX_BYTES else {}
            except (scipy.io.matlab.MatReadError, IndexError, OSError, ValueError) as error:
                raise ValueError(f"it is damaged, or no MATLAB file ({error})") from None
            _check_size(sizes)
            stored = dict(_members({k: v for k, v in variables.items() if k[:2] != "__"}))
    for name, array in stored.items():
        if array.ndim == 2 and min(array.shape) <= 1:
            stored[name] = array.reshape(() if array.size == 1 else -1)
    return _named_or_table(path, stored, request)


def _members(variables: Mapping[str, Any], group: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if hasattr(value, "toarray"):  # sparse, as spikes often are
            _check_size([math.prod(value.shape) * value.dtype.itemsize])
            value = value.toarray()
        if value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            yield from _members(fields, f"{group}{name}/")
        else:
            yield group + name, value


def read_hdf5(path: Path, request: Request) -> Contents:
    stored, notes = _hdf5_arrays(path, request)
    contents = _named_or_table(path, stored, request)
    contents.notes += notes
    return contents


def _hdf5_arrays(path: Path, request: Request) -> tuple[dict[str, np.ndarray], list[str]]:
    """Every data set, and the attributes that have a known name. The others are noted."""
    import h5py

    if not h5py.is_hdf5(path):
        path.stat()
        raise ValueError("it is damaged, or no HDF5 file")
    with h5py.File(path, "r") as file:
        nodes = dict(_nodes(file, "", ()))
        sets = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
        _check_size([(node.size or 0) * node.dtype.itemsize for node in sets.values()])
        stored = {name: _data(node) for name, node in sets.items()}
        others = []
        for name, node in {"": file, **nodes}.items():
            for key in (key for key in node.attrs if not key.startswith("MATLAB_")):
                if request.name(key) in request.names.known_inputs + request.names.known_outputs:
                    stored[f"{name}/{key}".lstrip("/")] = np.asarray(node.attrs[key])
                else:
                    others.append(key)
    return stored, [f"left out the attributes {', '.join(sorted(set(others)))}"] * bool(others)


def _nodes(group: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    import h5py

    for key in (key for key in group if key not in ("#refs#", "#subsystem#")):
        node = (
            None if isinstance(group.get(key, getlink=True), h5py.ExternalLink) else group.get(key)
        )
        if node is None or (isinstance(node, h5py.Dataset) and (node.external or node.is_virtual)):
            raise ValueError(f"{prefix}{key} refers to data that is not in this file")
        yield prefix + key, node
        if isinstance(node, h5py.Group) and node not in (*above, group):
            yield from _nodes(node, f"{prefix}{key}/", (*above, group))


def _data(node: Any) -> np.ndarray:
    import h5py

    if h5py.check_string_dtype(node.dtype) or node.attrs.get("MATLAB_class") == b"char":
        return np.array("")
    if node.shape is None or node.attrs.get("MATLAB_empty"):
        return np.zeros(0)
    return np.asarray(node[()])


def read_safetensors(path: Path, request: Request) -> Contents:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
    import safetensors

    _check_size([path.stat().st_size])
    try:
        tensors = safetensors.deserialize(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged, or no safetensors file ({error})") from None
    stored = {}
    for name, tensor in sorted(tensors, key=lambda item: item[0]):
        sized = re.fullmatch(r"([FIU])(8|16|32|64)", tensor["dtype"])
        if not sized and tensor["dtype"] not in _SAFETENSORS:
            raise ValueError(f"{name} has the type {tensor['dtype']}: save it as float32")
        dtype = _SAFETENSORS[sized[1] if sized else tensor["dtype"]]
        dtype += str(int(sized[2]) // 8) if sized else ""
        stored[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return _named_or_table(path, stored, request)
