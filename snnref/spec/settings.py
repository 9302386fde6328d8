"""NAME=VALUE settings, as the command line and the pytest plugin take them."""

from __future__ import annotations

import math
from typing import Any, Iterable

from snnref.spec.errors import UsageError
from snnref.spec.neuron import CHOICES, FIELDS
from snnref.spec.vocabulary import PARAMETERS, STATE, unknown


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
                settings[name] = float(value)
            except ValueError:
                settings[name] = math.nan
            if not math.isfinite(settings[name]):
                raise UsageError(f"{name} takes a finite number such as 0.9, not {value!r}")
        else:
            raise unknown("neuron field or parameter", name, (*FIELDS, *PARAMETERS, *STATE))
    return settings
