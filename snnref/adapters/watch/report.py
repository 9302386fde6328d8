"""``snnref.watch``: finding a model's neuron layers, hooking them, and the report."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from typing import Any, Callable, Iterator

from snnref.adapters.watch import norse, sinabs, snntorch, spikingjelly
from snnref.adapters.watch.layer import Layer
from snnref.conformance.result import Result
from snnref.judge.verdict import PASS
from snnref.report import table
from snnref.report.record import overall
from snnref.spec import Numerics, UsageError

#: Each has ``CLASSES``, ``describe(kind, module, *arguments)`` and ``is_neuron(class)``.
_FRAMEWORKS: dict[str, Any] = {
    "snntorch": snntorch,
    "ipu_impl": snntorch,
    "spikingjelly": spikingjelly,
    "norse": norse,
    "sinabs": sinabs,
}


class Report:
    """What :func:`watch` has found. It is true only for a pass, and complete after the block."""

    def __init__(self, layers: list[Layer], unknown: dict[str, str]) -> None:
        self._layers, self._unknown = layers, unknown

    @property
    def results(self) -> list[Result]:
        """The result for each layer that was judged. Its ``backend`` is the layer's name."""
        for layer in self._layers:
            layer.judge()
        return [result for layer in self._layers for result in layer.results()]

    @property
    def layers(self) -> dict[str, str]:
        """The verdict on each layer that was judged, by its name."""
        results = self.results
        return {r.backend: overall([s for s in results if s.backend == r.backend]) for r in results}

    @property
    def unjudged(self) -> dict[str, str]:
        """The reason for each layer that was not judged, by its name."""
        judged, found = self.layers, dict(self._unknown)
        for layer in (layer for layer in self._layers if layer.name not in judged):
            idle = "it awaits its backward pass" if layer.calls else "it was never called"
            if "_orig_mod" in layer.name and not layer.calls:
                idle += ", or torch.compile had compiled it before: try torch.compiler.reset()"
            found[layer.name] = "; ".join(layer.skipped) or idle
        return found

    @property
    def verdict(self) -> str:
        """``"fail"`` if a layer fails; ``"pass"`` if some were judged and all of those pass."""
        return overall(self.results)

    def __bool__(self) -> bool:
        return self.verdict == PASS

    def __str__(self) -> str:
        results, unjudged = self.results, self.unjudged
        wrong = [name for name, verdict in self.layers.items() if verdict == self.verdict != PASS]
        counts = f"{len(self.layers)} of {len(self.layers) + len(unjudged)} layers judged"
        blocks = [f"{self.verdict}{' in ' * bool(wrong)}{', '.join(wrong)}: {counts}"]
        blocks.append("\n".join(f"{name} was not judged: {why}" for name, why in unjudged.items()))
        blocks.append(table.summary(results) if results else "no neuron layer was judged")
        return "\n\n".join(filter(None, blocks))

    __repr__ = __str__


@contextlib.contextmanager
def watch(model: Any, numerics: str | Numerics | None = None) -> Iterator[Report]:
    """Judge each neuron layer of a torch model on whatever it computes inside the block.

    ::

        with snnref.watch(net) as report:
            loss(net(data), labels).backward()
        assert report

    The layers of snnTorch, SpikingJelly, Norse, Sinabs and ``ipu_impl`` are held to the neurons
    that their arguments describe, forward and backward. The hooks only read, so the model's
    results are the same to the bit. A fail is warned of, and not raised.

    Args:
        model: a ``torch.nn.Module``.
        numerics: what every layer declares. By default, the narrowest format among its tensors.
    """
    if not hasattr(model, "named_modules"):
        raise UsageError(f"watch takes a torch.nn.Module, not {type(model).__name__}")
    declared = None if numerics is None else Numerics.named(numerics)
    layers: list[Layer] = []
    unknown: dict[str, str] = {}
    report = Report(layers, unknown)
    with contextlib.ExitStack() as hooks:
        parts: set[Any] = set()  # of a layer, such as its surrogate or its feedback
        for name, module in model.named_modules():
            name, own = name or type(module).__name__, type(module)
            kind = next((k for k in own.__mro__ if _package(k) in _FRAMEWORKS), None)
            framework = _FRAMEWORKS[_package(kind)] if kind else None
            if kind and framework and kind.__name__ in framework.CLASSES:
                note = f"its class {own.__name__} is held to {kind.__name__}" * (own is not kind)
                layers.append(Layer(name, module, declared, note))
                _hook(hooks, layers[-1], framework, kind.__name__)
            elif module not in parts and _may_be_a_neuron(module, framework):
                unknown[name] = f"{own.__name__} is not a known neuron"
            else:
                continue
            parts.update(module.modules())
        try:
            yield report
        finally:
            hooks.close()
            for layer in layers:
                layer.judge(last=True)
    if report.verdict == "fail":
        warnings.warn(f"snnref.watch: {str(report).splitlines()[0]}", stacklevel=3)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _may_be_a_neuron(module: Any, framework: Any) -> bool:
    """A framework's neuron, compiled code, or a class of the user's with no module inside."""
    kinds = type(module).__mro__
    if framework:
        return any(map(framework.is_neuron, kinds))
    if kinds[0].__module__.startswith("torch.jit"):
        return not any(module.children())
    built_on_torch = any(
        k.__module__.startswith("torch.") and k.__name__ != "Module" for k in kinds
    )
    return not built_on_torch and not any(module.children())


def _hook(hooks: contextlib.ExitStack, layer: Layer, framework: Any, kind: str) -> None:
    """A copy of the model would carry these hooks too, so each checks whose call it is."""
    module, describe = layer.module, functools.partial(framework.describe, kind)

    def before(called: Any, args: Any, kwargs: Any) -> None:
        if called is module:
            layer.before(describe, args, kwargs)

    def after(called: Any, _: Any, returned: Any) -> None:
        if called is module:
            layer.after(returned)

    hooks.callback(module.register_forward_pre_hook(_eager(before), with_kwargs=True).remove)
    hooks.callback(module.register_forward_hook(_eager(after), prepend=True).remove)
    if framework is snntorch and hasattr(module, "sequence"):  # torch has no hook for a method
        run = module.sequence

        def sequence(*args: Any, **kwargs: Any) -> Any:
            layer.before(functools.partial(snntorch.describe_sequence, kind), args, kwargs)
            returned = run(*args, **kwargs)
            layer.after(returned)
            return returned

        module.sequence = _eager(sequence)
        hooks.callback(delattr, module, "sequence")


def _eager(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Keep ``torch.compile`` out of a hook, without loading it for a model that has no use."""
    dynamo = sys.modules.get("torch._dynamo")
    return dynamo.disable(hook) if dynamo else hook
