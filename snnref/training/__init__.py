"""Training a network on a data set with any backend. docs/training.md is the manual."""

from snnref.spec.network import Conv, Dense, Loss, MaxPool, Network, Spiking, csnn, dsnn, named
from snnref.trainer import AdamW, Record, Step, Trainer, initial_parameters
from snnref.training.loop import train
from snnref.training.recipe import Recipe

__all__ = [
    "AdamW",
    "Conv",
    "Dense",
    "Loss",
    "MaxPool",
    "Network",
    "Recipe",
    "Record",
    "Spiking",
    "Step",
    "Trainer",
    "csnn",
    "dsnn",
    "initial_parameters",
    "named",
    "train",
]
