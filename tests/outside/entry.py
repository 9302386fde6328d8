"""A kernel with what its author would tell `snnref.check`."""

from typing import Callable, NamedTuple

import ml_dtypes
import numpy as np

import snnref

DTYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}


class Entry(NamedTuple):
    name: str
    what: str
    make: Callable
    neuron: str
    formats: tuple
    declares: str  # follows the format's name; {} stands for that name
    options: dict

    def judge(self, storage, save_to):
        """The verdict and the report, for a fresh copy of the kernel."""
        numerics = storage + self.declares.format(storage)
        try:
            result = snnref.check(
                self.make(), self.neuron, numerics, save_to=save_to, **self.options
            )
        except snnref.CheckFailed as error:
            result = error.result
        return result.verdict, str(result)
