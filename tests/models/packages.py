"""The real packages as backends. Each runs the package's own class, and corrects nothing."""

import importlib.util
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import snnref
from tests.models.backends import named


def load(package, file):
    """One file of a package, without the many dependencies of the rest."""
    found = importlib.util.find_spec(package)
    if found is None:
        pytest.skip(f"{package} is not installed")
    path = Path(found.submodule_search_locations[0]) / file
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def stepper(step, model, **options):
    names = model.signature
    return snnref.from_torch(named(step, ["x", *names.states, *names.parameters]), **options)


def spikingjelly(model):
    nodes = pytest.importorskip("spikingjelly.activation_based.neuron")
    kind, names, choices = class_of(model), model.signature, model.choices
    options = {k: v for k, v in choices.items() if k in ("decay_input", "detach_reset")}
    learnt = ["w"] if kind == "ParametricLIFNode" else []

    def step(x, **given):
        numbers = {k: given[k].item() for k in names.parameters if k not in learnt}
        if choices["reset"] == "subtract":
            numbers["v_reset"] = None
        node = getattr(nodes, kind)(**numbers, **options)
        node._parameters.clear()
        for name in (*learnt, *names.states):
            setattr(node, name, given[name])
        return {"spikes": node(x), **{k: getattr(node, k) for k in names.states}}

    return stepper(step, model, scalars=names.parameters, gradients=["x", *learnt, *names.starts])


def snntorch(model):
    package, names = pytest.importorskip("snntorch"), model.signature
    reset = {"set": "zero"}.get(model.choices["reset"], model.choices["reset"])
    constants = {"Alpha": {"alpha": 0.9, "beta": 0.5}, "Lapicque": {"R": 2.0, "C": 2.0}}
    cell = getattr(package, class_of(model))(**constants[class_of(model)], reset_mechanism=reset)
    package.SpikingNeuron.instances.remove(cell)

    def step(x, **given):
        for name in names.parameters:
            setattr(cell, name, given[name])
        return dict(zip(names.traces, cell(x, *(given[k] for k in names.states))))

    return stepper(step, model)


def norse(model):
    package, names, kind = pytest.importorskip("norse.torch"), model.signature, class_of(model)
    family = kind[: -len("Cell")]
    parameters, state = (getattr(package, family + k) for k in ("Parameters", "FeedForwardState"))

    def step(x, dt, **given):
        last = {k: given.pop(k) for k in names.states}
        if family != "LIFRefrac":
            z, new = getattr(package, kind)(parameters(**given), dt=dt)(x, state(**last))
            return {"spikes": z, **new._asdict()}
        rest, rho = given.pop("rho_reset"), last.pop("rho")
        cell = package.LIFRefracCell(parameters(package.LIFParameters(**given), rest), dt=dt)
        z, new = cell(x, state(package.LIFFeedForwardState(**last), rho))
        return {"spikes": z, **new.lif._asdict(), "rho": new.rho}

    return stepper(step, model)


def sinabs_layer(kind, like, **given):
    """A layer whose parameters and state are the tensors that are given."""
    import sinabs.layers

    times = {k: 2.0 for k in given if k.startswith("tau_")}
    layer = getattr(sinabs.layers, kind)(**times, shape=like.shape)
    for name, value in given.items():
        layer._parameters.pop(name, None)
        setattr(layer, name, value)
    return layer


def sinabs(model):
    activation, choices = pytest.importorskip("sinabs.activation"), model.choices
    resets = {"subtract": activation.MembraneSubtract(), "set": activation.MembraneReset()}

    def step(x, v, **given):
        if class_of(model) == "ALIF":
            given.update(b0=given.pop("spike_threshold"), norm_input=choices["norm_input"])
        else:
            counts = {"multi": activation.MultiSpike, "one": activation.SingleSpike}
            capped = choices["most"] and activation.MaxSpike(choices["most"])
            given["spike_fn"] = capped or counts[choices["count"]]
            given["min_v_mem"] = given["min_v_mem"] if choices["floored"] else None
        layer = sinabs_layer(
            class_of(model), x, v_mem=v, reset_fn=resets[choices["reset"]], **given
        )
        found = {"spikes": layer(x[:, None])[:, 0], "v": layer.v_mem}
        return {**found, "b": layer.b} if "b" in given else found

    return stepper(step, model)


def sparch(model):
    """Its loop draws the starting state, and returns only spikes: this supplies one, and looks."""
    package, kind = load("sparch", "models/snns.py"), class_of(model)

    def step(x, v, w, spikes, threshold, V=None, **given):
        layer, found = getattr(package, f"{kind}Layer")(1, x.shape[1], len(x)), {}

        def fire(e):
            inside = sys._getframe(1).f_locals
            found.update(v=inside["ut"], w=inside["wt"])
            return package.SpikeFunctionBoxcar.apply(e)

        layer._parameters.clear()
        vars(layer).update(given, threshold=threshold, spike_fct=fire)
        if V is not None:
            del layer.V.weight
            layer.V.weight = V
            x = x + spikes * V.diagonal()  # the package clears the diagonal of V
        with mock.patch("torch.rand", side_effect=[v, w, spikes]):
            return {"spikes": getattr(layer, f"_{kind.lower()}_cell")(x[:, None])[:, 0], **found}

    return stepper(step, model)


def bindsnet(model):
    pytest.importorskip("torch")
    nodes = load("bindsnet", "network/nodes.py")

    def step(x, lbound, **given):
        layer = nodes.LIFNodes(
            x.shape[1], lbound=lbound.item() if model.choices["floored"] else None
        )
        for name, value in given.items():
            setattr(layer, name, value.clone())
        layer.compute_decays(1.0)
        layer.forward(x)
        return {"spikes": layer.s.to(x.dtype), "v": layer.v, "refrac_count": layer.refrac_count}

    scalars = ["lbound", "reset", "refrac"]
    return stepper(step, model, gradients=False, scalars=scalars, strict=False)


def brian2(model):
    b2 = pytest.importorskip("brian2")
    b2.prefs.codegen.target = "numpy"
    lanes = ("tau", "steps", "v_rest", "v_th", "v_reset")
    equations = "dv/dt = (v_rest - v + drive(t, i)) / (tau * dt) : 1 (unless refractory)\n"

    def run(x, tau, refractory, v_rest, v_th, v_reset, v0):
        drive = b2.TimedArray(x.reshape(len(x), -1), b2.ms)
        group = b2.NeuronGroup(
            v0.size,
            equations + "\n".join(f"{name} : 1" for name in lanes),
            threshold="v > v_th",
            reset="v = v_reset",
            refractory="steps * dt",
            method="euler",
            dt=b2.ms,
            namespace={"drive": drive},
        )
        for name, value in zip(("v", *lanes), (v0, tau, refractory, v_rest, v_th, v_reset)):
            setattr(group, name, np.broadcast_to(value, v0.shape).ravel())
        fired, v = b2.SpikeMonitor(group), b2.StateMonitor(group, "v", True, when="end")
        b2.Network(group, fired, v).run(len(x) * b2.ms, namespace={})
        spikes = np.zeros((len(x), v0.size))
        spikes[np.rint(fired.t / b2.ms).astype(int), fired.i] = 1
        return {"spikes": spikes.reshape(x.shape), "v": np.array(v.v).T.reshape(x.shape)}

    return run


def class_of(model):
    return model.name.split()[0].partition(".")[2]


def real(model):
    return globals()[model.name.partition(".")[0]](model)


def numerics_of(model):
    return "fp64" if model.name.startswith("brian2.") else "fp32"
