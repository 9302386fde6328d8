"""The causes that only an integer model has. Each is one edit of its graph."""

from snnref.diagnosis.integer.source import causes

__all__ = ["causes"]
