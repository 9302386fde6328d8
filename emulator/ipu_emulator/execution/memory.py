"""An engine's memory, which the user's process and the worker both map."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import tempfile
import weakref

import numpy as np

from ipu_emulator.compiler import toolchain
from ipu_emulator.graph.runs import Array
from ipu_emulator.graph.tensor import Tensor, Variable


class SharedMemory:
    """Zeroed pages that have no name, and so vanish with the last process that uses them."""

    def __init__(self, size: int) -> None:
        if hasattr(os, "memfd_create"):
            self.descriptor = os.memfd_create("ipu_emulator")
        else:
            with tempfile.TemporaryFile() as file:
                self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, size)
        self.bytes = np.frombuffer(mmap.mmap(self.descriptor, size), np.uint8)
        self.address = self.bytes.ctypes.data

    def put(self, address: int, array: Array) -> None:
        self.bytes[address : address + array.nbytes] = array.reshape(-1).view(np.uint8)

    def copy(self) -> SharedMemory:
        other = SharedMemory(len(self.bytes))
        other.bytes[:] = self.bytes
        return other


@functools.lru_cache(maxsize=None)
def _copier() -> ctypes.CDLL:
    library = ctypes.CDLL(str(toolchain.runtime()))
    for function in (library.ipu_gather, library.ipu_scatter):
        function.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_void_p]
        function.restype = None
    return library


class Window:
    """The host's access to one tensor, in one pass: by a strided array, or else run by run."""

    def __init__(self, memory: SharedMemory, tensor: Tensor) -> None:
        self.memory, self.shape, self.dtype = memory, tensor.shape, tensor.dtype
        self.array: Array | None = None
        itemsize = self.dtype.itemsize
        if not tensor.size:
            self.array = np.empty(self.shape, self.dtype)
        elif isinstance(tensor.base, Variable):
            address = tensor.base.address + tensor.offset * itemsize
            strides = [stride * itemsize for stride in tensor.strides]
            self.array = np.ndarray(self.shape, self.dtype, memory.bytes, address, strides)
        else:
            self._runs = starts, lengths = tensor.runs().scaled(itemsize)
            self._arguments = (memory.address, starts.ctypes.data, lengths.ctypes.data, len(starts))

    def write(self, values: Array) -> None:
        """``values`` has the tensor's shape."""
        if self.array is not None:
            np.copyto(self.array, values, casting="unsafe")
        else:
            values = np.ascontiguousarray(values, self.dtype)
            _copier().ipu_scatter(*self._arguments, values.ctypes.data)

    def read(self, out: Array) -> None:
        """``out`` has the tensor's size, and its shape too unless it is contiguous."""
        if self.array is not None:
            np.copyto(out.reshape(self.shape), self.array, casting="same_kind")
        elif out.dtype == self.dtype and out.flags.c_contiguous:
            _copier().ipu_gather(*self._arguments, out.ctypes.data)
        else:
            gathered = np.empty(out.shape, self.dtype)
            self.read(gathered)
            np.copyto(out, gathered, casting="same_kind")
