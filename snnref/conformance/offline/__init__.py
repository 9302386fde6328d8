"""Checking through files, for a chip, a simulator or another language."""

from snnref.conformance.offline.folder import MANIFEST, MANIFEST_VERSION, generate, verify_folder
from snnref.conformance.offline.trace import declared, read_trace, verify_trace

__all__ = [
    "MANIFEST",
    "MANIFEST_VERSION",
    "declared",
    "generate",
    "read_trace",
    "verify_folder",
    "verify_trace",
]
