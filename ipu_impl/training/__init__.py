"""Trainers whose neurons run on the codelets: one for each place that a graph can run."""

import functools

from ipu_impl.training.trainer import CodeletTrainer

__all__ = ["CodeletTrainer", "emulator", "ipu", "ipumodel"]

emulator = functools.partial(CodeletTrainer, place="emulator")
ipumodel = functools.partial(CodeletTrainer, place="ipumodel")
ipu = functools.partial(CodeletTrainer, place="ipu")
