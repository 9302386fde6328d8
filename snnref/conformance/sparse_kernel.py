"""Running a single sparse kernel on its cases."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator, Mapping

from snnref.cases.sparse_kernel import HARD, kernel_case
from snnref.conformance.sparse import SparseCheckFailed, merged
from snnref.judge import Judgement, Violation
from snnref.judge.sparse_kernel import judge_kernel
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.spec.network import whole
from snnref.spec.neuron import FIELDS
from snnref.spec.sparse_kernel import AXES, PARAMETERS, SIZES, SparseKernel
from snnref.spec.vocabulary import unknown

_SURVIVORS = ("lowest", "any")


def check_sparse_kernel(
    kernel: SparseKernel,
    neuron: str | Neuron | None = None,
    numerics: str | Numerics | None = None,
    *,
    survivors: str = "lowest",
    multiple_of: Mapping[str, int] | None = None,
    examples: int = 10,
    seed: int = 0,
    **settings: Any,
) -> Judgement:
    """Judge one job on lists of spikes, and raise unless it passes.

    Args:
        kernel: a sparse vertex, from ``ipu_impl.vertex_backend``.
        neuron: gives the equations of a step, the tie rule and the surrogate.
        survivors: which spikes a full list may keep: the ``"lowest"`` indices, or ``"any"``.
        multiple_of: what sizes must divide by, such as ``{"neurons": 2}``.
        examples: how many cases are drawn, on top of the fixed ones.
        **settings: fields of the neuron to change, and sizes and parameters to fix. Those may be
            functions of the others of their kind, as ``gain=lambda beta: 1 - beta`` is.

    Raises:
        SparseCheckFailed: an ``AssertionError`` that names the case and the first wrong element.
    """
    __tracebackhide__ = True
    if not isinstance(kernel, SparseKernel):
        raise UsageError(f"{kernel!r} is not a sparse vertex from ipu_impl.vertex_backend")
    for name in settings:
        if name not in (*FIELDS, *SIZES, *PARAMETERS):
            raise unknown("neuron field, size or parameter", name, (*FIELDS, *SIZES, *PARAMETERS))
    for name, step in (multiple_of or {}).items():
        if name not in SIZES:
            raise unknown("size", name, SIZES)
        whole(f"multiple_of[{name!r}]", step)
    if survivors not in _SURVIVORS:
        raise unknown("rule for survivors", survivors, _SURVIVORS)
    fields = {name: value for name, value in settings.items() if name in FIELDS}
    record = preset(neuron or kernel.neuron or "paper.lif", **fields)
    declared = Numerics.named(numerics or kernel.storage)
    declared = Numerics.named(kernel.profiles.get(declared.name, declared))
    _require_fit(kernel, record, settings)

    judgements, title = [], f"{kernel.name} ({kernel.where}) in {declared.name}"
    drawn = [f"drawn {k}" for k in range(whole("examples", examples, 0))]
    for name in (*HARD, *drawn):
        case = kernel_case(
            name, kernel, declared, settings, multiple_of or {}, whole("seed", seed, 0)
        )
        hints: list[str] = []
        try:
            outputs = kernel.run(declared, record, case)
        except Unsupported as reason:
            raise UsageError(f"{title} cannot run the case {name!r}: {reason}") from None
        except UsageError:
            raise
        except Exception as error:
            detail = f"it raised {type(error).__name__}: {error}"
            found = Judgement((Violation("contract", detail=detail),))
        else:
            found = judge_kernel(kernel, case, outputs, record, declared, survivors)
            for words, other in _rivals(record, declared, survivors) if found.violations else ():
                if not judge_kernel(kernel, case, outputs, *other).violations:
                    hints.append(f"This case would pass with {words}.")
        if found.violations:
            sizes = ", ".join(f"{size} {case[size]}" for size in _sizes_of(kernel))
            first = f"{title} fails the case {name!r} ({sizes}): {found.violations[0]}"
            raise SparseCheckFailed("\n".join([first, *hints]), found)
        judgements.append(found)
    result = merged(judgements)
    if not result:
        raise SparseCheckFailed(f"{title}: {result}", result)
    return result


def _sizes_of(kernel: SparseKernel) -> list[str]:
    used = {axis for name in kernel.takes | kernel.gives for axis in AXES.get(name, (name,))}
    return [size for size in SIZES if size in used]


def _require_fit(kernel: SparseKernel, neuron: Neuron, settings: Mapping[str, Any]) -> None:
    """Refuse what would otherwise be judged against a guess."""
    known, names = {*kernel.takes, *settings}, kernel.takes | kernel.gives
    told = neuron.reset == "none" or neuron.reset == "set" and "spikes0" in known
    compares = not told or kernel.gives - {"x", "v", "i"}
    if "v" in names and compares and "threshold" not in known:
        raise UsageError(f"{kernel.name} has no field for its threshold: pass threshold=")
    for state, decay in (("v0", "beta"), ("i0", "alpha")):
        if state in kernel.takes and decay not in known:
            raise UsageError(f"{kernel.name} has no field for its decay: pass {decay}=")
    second = kernel.gives & {"near", "near_indices", "listed", "counts"}
    if "v" in names and second and "level" not in known:
        raise UsageError(f"{kernel.name} has no field for its second threshold: pass level=")
    if "v" not in names and second and not {"near", "part_near_indices"} & known:
        raise UsageError(f"{kernel.name} gives {min(second)!r}, but no input has the second group")
    if neuron.count != "one" or neuron.recurrence != "none":
        raise UsageError("a sparse kernel's neuron has count='one' and recurrence='none'")
    if "v" in kernel.gives and neuron.report == "post" and "spikes" not in kernel.gives:
        raise UsageError(f"with report='post', {kernel.name} needs an output for 'spikes'")
    if {"i", "i0", "alpha"} & names and not neuron.current:
        raise UsageError(f"{kernel.name} has a synaptic current: name a neuron that has one")


def _rivals(neuron: Neuron, numerics: Numerics, survivors: str) -> Iterator[Any]:
    """Other declarations that might explain a failure."""
    tie = "ge" if neuron.tie == "gt" else "gt"
    yield f"tie={tie!r}", (dataclasses.replace(neuron, tie=tie), numerics, survivors)
    narrow = dataclasses.replace(numerics, accumulator=numerics.storage)
    yield f"numerics={narrow.name!r}", (neuron, narrow, survivors)
    yield "survivors='any'", (neuron, numerics, "any")
