"""Judging the neuron layers of a torch model while it runs."""

from snnref.adapters.watch.report import Report, watch

__all__ = ["Report", "watch"]
