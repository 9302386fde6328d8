"""NAME=VALUE settings, as the command line and the pytest plugin take them."""

from __future__ import annotations

import math
import re
from typing import Any, Callable, Iterable

from snnref.spec.errors import UsageError
from snnref.spec.neuron import CHOICES, FIELDS
from snnref.spec.signature import exact_number
from snnref.spec.vocabulary import PARAMETERS, STATE


def parse_settings(texts: Iterable[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise UsageError(f"a setting is NAME=VALUE, as in tie=ge or beta=0.9, not {text!r}")
        if name in CHOICES:
            spelt = {str(choice).lower(): choice for choice in CHOICES[name]}
            if True in CHOICES[name]:
                spelt.update({"1": True, "0": False})
            settings[name] = spelt.get(value.lower(), value)
        elif name in (*FIELDS, *PARAMETERS, *STATE):
            try:
                settings[name] = exact_number(value)
            except ValueError:
                settings[name] = math.nan
            if not math.isfinite(settings[name]):
                raise UsageError(f"{name} takes a finite number such as 0.9, not {value!r}")
        else:  # a model's own: whether it has such a name is known only with the model
            settings[name] = _literal(name, value)
    return settings


def _literal(name: str, text: str) -> Any:
    words = {"true": True, "false": False, "none": None}
    try:
        number = exact_number(text)
    except ValueError:
        return words.get(text.lower(), text)
    if not math.isfinite(number):
        raise UsageError(f"{name} takes a finite number such as 0.9, not {text!r}")
    return number


def parse_accepts(option: Callable[[str], Any]) -> dict[str, Any]:
    """What a kernel accepts, from the options that the command line and the suite share."""
    found = {name: option(name) for name in ("steps", "batch", "neurons", "layout", "strict")}
    found["strict"] = False if option("no_strict") else found["strict"]
    found["require"] = _items(option("require")) or None
    found["multiple_of"], found["ranges"] = {}, {}
    for text in _items(option("multiple_of")):
        axis, _, number = (part.strip() for part in text.partition("="))
        if not number.isdecimal():
            raise UsageError(f"a multiple is AXIS=NUMBER, as in neurons=8, not {text!r}")
        found["multiple_of"][axis] = int(number)
    for text in (
        part for whole in option("ranges") or () for part in re.split(r"[,;](?=[^,;]*=)", whole)
    ):
        name, _, ends = (part.strip() for part in text.partition("="))
        try:
            low, high = map(exact_number, re.split(r"[:,]|\.\.", ends.strip("()[]")))
        except ValueError:
            raise UsageError(
                f"a range is NAME=LOW:HIGH, as in threshold=-60:-40, not {text!r}"
            ) from None
        found["ranges"][name] = (low, high)
    return found


def _items(texts: Iterable[str] | None) -> list[str]:
    return [item.strip() for text in texts or () for item in text.split(",") if item.strip()]
