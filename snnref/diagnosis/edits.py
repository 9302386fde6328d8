"""Changing one place in a step's graph."""

from __future__ import annotations

import dataclasses
from typing import Mapping

from snnref.tracing import graph
from snnref.tracing.graph import Node
from snnref.tracing.model import Model


def with_step(model: Model, step: Mapping[str, Node]) -> Model:
    return dataclasses.replace(model, step=step, function=None, origin=None, choices={})


def edited(model: Model, replacements: Mapping[Node, Node]) -> Model:
    rewrite = graph.replacing(replacements)
    return with_step(model, {name: rewrite(output) for name, output in model.step.items()})
