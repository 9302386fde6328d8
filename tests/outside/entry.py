"""A kernel with what its author would tell `snnref.check`."""

from typing import Callable, NamedTuple

import ml_dtypes
import numpy as np

from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject
from snnref.spec.backend import ACCEPTS

DTYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}


class Entry(NamedTuple):
    name: str
    what: str
    make: Callable
    neuron: str
    formats: tuple
    declares: str  # follows the format's name; {} stands for that name
    options: dict

    def judge(self, storage):
        """The verdict and the report for a fresh kernel: `snnref.check`, less the diagnosis."""
        accepts = {k: v for k, v in self.options.items() if k in (*ACCEPTS, "scalars")}
        settings = {k: v for k, v in self.options.items() if k not in accepts}
        subject = Subject(self.make())
        numerics = storage + self.declares.format(storage)
        setup = subject.setup(self.neuron, numerics, settings, **accepts)
        result = run_cases(subject, setup, all_cases(setup))
        return result.verdict, str(result)
