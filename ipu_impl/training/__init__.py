"""Trainers on the codelets: one for each place that a graph can run."""

from __future__ import annotations

import functools
from typing import Any

from ipu_impl.training.dense import DenseIpuTrainer, is_dense
from ipu_impl.training.trainer import CodeletTrainer
from snnref.spec.network import Network
from snnref.trainer import Trainer

__all__ = ["CodeletTrainer", "DenseIpuTrainer", "emulator", "ipu", "ipumodel"]


def _trainer(network: Network, *arguments: Any, **options: Any) -> Trainer:
    """Convolutions and pools have no codelets, so a network with any has only its neurons there."""
    kind = DenseIpuTrainer if is_dense(network) else CodeletTrainer
    return kind(network, *arguments, **options)


emulator = functools.partial(_trainer, place="emulator")
ipumodel = functools.partial(_trainer, place="ipumodel")
ipu = functools.partial(_trainer, place="ipu")
