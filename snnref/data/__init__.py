"""Readers of public data sets. docs/training.md describes the formats."""

from snnref.data.dataset import Dataset, Images
from snnref.data.events import Binning, from_events
from snnref.data.folder import load
from snnref.data.synthetic import synthetic

__all__ = ["Binning", "Dataset", "Images", "from_events", "load", "synthetic"]
