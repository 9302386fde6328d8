"""Messages between a check and the process that runs its kernel: JSON, and then raw arrays."""

from __future__ import annotations

import dataclasses
import json
from multiprocessing.connection import Connection
from typing import Any, Callable, Mapping

import numpy as np

from snnref.conformance.calling import Call
from snnref.files import saved
from snnref.spec import Neuron, Numerics
from snnref.spec.backend import Accepts, Traits
from snnref.spec.numerics import FORMATS
from snnref.spec.signature import Signature
from snnref.tracing import serial
from snnref.tracing.model import Model
from snnref.tracing.ties import Formula

_RECORDS: dict[str, Callable[..., Any]] = {
    record.__name__: record for record in (Accepts, Call, Numerics, Signature, Traits)
}


def send(connection: Connection, message: Any) -> None:
    arrays: list[np.ndarray] = []
    connection.send_bytes(json.dumps(_encoded(message, arrays)).encode())
    for array in arrays:
        connection.send_bytes(array.tobytes())


def receive(connection: Connection) -> Any:
    return _decoded(json.loads(connection.recv_bytes()), connection)


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    """Anything but a plain value is a list that starts with its kind."""
    if isinstance(value, np.ndarray):
        arrays.append(
            value.astype(value.dtype.newbyteorder("="), copy=False)
            if value.dtype.kind != "V"
            else value
        )
        return ["array", value.dtype.name, value.shape]
    if isinstance(value, (Neuron, Model)):
        return ["neuron", saved.neuron_to_json(value)]
    if isinstance(value, Formula):
        return ["formula", serial.formula_to_json(value)]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__name__, _encoded(fields, arrays)]
    if isinstance(value, Mapping):
        return ["dict", {key: _encoded(item, arrays) for key, item in value.items()}]
    if isinstance(value, (tuple, list, set, frozenset)):
        return ["tuple", [_encoded(item, arrays) for item in value]]
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any, connection: Connection) -> Any:
    if not isinstance(value, list):
        return value
    kind, content, *shape = value
    if kind == "array":
        dtype = FORMATS["bf16"].dtype if content == "bfloat16" else np.dtype(content)
        return np.frombuffer(connection.recv_bytes(), dtype).reshape(shape[0])
    if kind == "neuron":
        return saved.neuron_from_json(content)
    if kind == "formula":
        return serial.formula_from_json(content)
    if kind == "dict":
        return {key: _decoded(item, connection) for key, item in content.items()}
    if kind == "tuple":
        return tuple(_decoded(item, connection) for item in content)
    return _RECORDS[kind](**_decoded(content, connection))
