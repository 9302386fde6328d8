"""The stand-in's log."""

from __future__ import annotations

import logging

logger = logging.getLogger("ipu_impl.poptorch")

_LEVELS = {
    "TRACE": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERR": logging.ERROR,
    "OFF": logging.CRITICAL,
}
_NUMBERS = {0: "TRACE", 1: "DEBUG", 2: "INFO", 3: "WARN", 4: "ERR", 6: "OFF"}


def setLogLevel(level: str | int) -> None:
    """Set the level by PopTorch's name or number. The stand-in logs only warnings."""
    name = _NUMBERS.get(level) if isinstance(level, int) else level
    name = {"TRACE_ALL": "TRACE", "DEBUG_IR": "DEBUG"}.get(name or "", name)
    if name not in _LEVELS:
        raise ValueError(f"the log level is one of {', '.join(_LEVELS)}, not {level!r}")
    logger.setLevel(_LEVELS[name])
