"""Runs what the double's engine has recorded on the emulator, with every check on."""

import os
import socket
from pathlib import Path

import numpy as np

import ipu_emulator as ipu


def floating_point(bits):
    if bits < 0:
        return "ieee"
    assert not bits & 7, "traps are on"
    return ipu.FloatingPoint(
        "nan" if bits & 16 else "saturate", "stochastic" if bits & 8 else "nearest"
    )


class Device:
    def load(self, payload, bits, seed):
        Path(os.environ["DOUBLE_FOLDER"], "recording").write_bytes(payload)
        graph, programs = ipu.deserialize(payload.decode())
        numerics = floating_point(int(bits))
        self.engine = ipu.Engine(graph, programs, floating_point=numerics, seed=int(seed))

    def write(self, payload, handle):
        dtype = self.engine.graph.host_writes[handle].dtype
        self.engine.write(handle, np.frombuffer(payload, dtype))

    def run(self, payload, index):
        self.engine.run(int(index))

    def read(self, payload, handle):
        return self.engine.read(handle).tobytes()


def main():
    device, channel = Device(), socket.socket(fileno=os.dup(0))
    stream = channel.makefile("rb")
    for line in stream:
        size, request, *arguments = line.decode().split()
        try:
            status, reply = "done", getattr(device, request)(stream.read(int(size)), *arguments)
        except ipu.CodeletError as error:
            status, reply = "crash" if request == "run" else "error", str(error).encode()
            status = "memory" if isinstance(error, ipu.TileMemoryError) else status
        channel.sendall(f"{status} {len(reply or b'')}\n".encode() + (reply or b""))


if __name__ == "__main__":
    main()
