"""The flags that say what a kernel accepts, shared by the command line and the pytest plugin."""

from __future__ import annotations

from typing import Any

_SIZE = {"type": int, "metavar": "N"}
_LIST = {"action": "append", "default": []}

#: ``spec.settings.parse_accepts`` reads what they hold.
ACCEPT_FLAGS: dict[tuple[str, ...], dict[str, Any]] = {
    ("steps",): {**_SIZE, "help": "the number of steps, if only one is supported"},
    ("batch",): {**_SIZE, "help": "the batch size, if only one is supported"},
    ("neurons",): {**_SIZE, "help": "the layer's size, if only one is supported"},
    ("multiple-of",): {**_LIST, "metavar": "AXIS=N", "help": "as in neurons=8"},
    ("layout",): {"metavar": "ORDER", "help": "the order of its axes, as in BTN (default: TBN)"},
    ("ranges", "range"): {**_LIST, "metavar": "NAME=LOW:HIGH", "help": "as in threshold=-60:-40"},
    ("require",): {
        **_LIST,
        "metavar": "NAMES",
        "help": "fail unless these were judged, as in grad_beta,ties",
    },
    ("strict",): {
        "action": "store_const",
        "const": True,
        "help": "also send strided inputs, and fail a change to an input or an earlier output",
    },
    ("no-strict",): {"action": "store_true", "help": "send only contiguous inputs"},
}
