"""The integer neurons of chips and of open RTL, in raw values. docs/chips.md has the sources."""

from __future__ import annotations

from typing import Any

from snnref.models.parts import choose
from snnref.ops import accumulate, maximum, minimum, saturate, spike, where, wrap
from snnref.tracing.model import Model
from snnref.tracing.trace import model


def _signed(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def _unsigned(bits: int) -> tuple[int, int]:
    return 0, (1 << bits) - 1


def _towards_zero(a: Any, places: int) -> Any:
    return where(a < 0, -(-a >> places), a >> places)


_LOIHI_TOP = 2**23 - 1


@model(
    name="loihi.lif",
    ranges={
        "x": _signed(16),
        "u": (-_LOIHI_TOP, _LOIHI_TOP + 1),
        "v": (-_LOIHI_TOP, _LOIHI_TOP),
        "du": _unsigned(12),
        "dv": _unsigned(12),
        "vth": _unsigned(17),
        "bias_mant": _signed(13),
        "bias_exp": _unsigned(3),
    },
)
def loihi(
    x: Any, u: Any, v: Any, du: Any, dv: Any, vth: Any, bias_mant: Any = 0, bias_exp: Any = 0
) -> dict[str, Any]:
    """Lava's bit-accurate LIF. The current wraps, one above two's complement; v is clipped."""
    u = wrap(_towards_zero(u * (4095 - du), 12) + (x << 6) - 1, 24) + 1
    h = _towards_zero(v * (4096 - dv), 12) + u + (bias_mant << bias_exp)
    h = minimum(maximum(h, -_LOIHI_TOP), _LOIHI_TOP)
    z = spike(h - (vth << 6), tie="gt")
    return {"spikes": z, "u": u, "v": where(z, 0, h)}


_XYLO = {
    **dict.fromkeys(("v", "i", "i2"), _signed(16)),
    **dict.fromkeys(("dash_syn", "dash_syn2", "dash_mem"), _unsigned(4)),
    "threshold": (1, 2**15 - 1),
}
_XYLO_NEURON = {**_XYLO, "x": _signed(16), "x2": _signed(16)}
_XYLO_LAYER = {
    **_XYLO,
    **dict.fromkeys(("w_in", "w_in2", "w_rec", "w_rec2"), _signed(8)),
    **dict.fromkeys(("shift_in", "shift_rec"), _unsigned(3)),
    "x": (0, 16),
    "spikes": (0, 31),
}


def _xylo_loss(a: Any, dash: Any) -> Any:
    """A positive value loses at least 1. A negative one does anyway, as the shift floors."""
    return where(a > 0, maximum(a >> dash, 1), a >> dash)


def _xylo(
    v: Any, i: Any, i2: Any, dashes: tuple[Any, ...], threshold: Any, bias: Any
) -> dict[str, Any]:
    """The step after the input has arrived. Only v2 has a bias, and it saturates more often."""
    i, i2 = i - _xylo_loss(i, dashes[0]), i2 - _xylo_loss(i2, dashes[1])
    loss = _xylo_loss(v, dashes[2])
    if bias is None:
        change = i + i2 - loss
    else:  # xylosim negates in 16 bits, so that a loss of -32768 stays one
        change = saturate(saturate(i + i2 + wrap(-loss, 16), 16) + bias, 16)
    h = saturate(v + change, 16)
    z = spike(h - threshold, tie="ge", every=threshold, most=31)
    return {"spikes": z, "v": h - z * threshold, "i": i, "i2": i2}


def _xylo_input(
    i: Any, x: Any, w_in: Any, shift_in: Any, spikes: Any, w_rec: Any, shift_rec: Any
) -> Any:
    i = accumulate(i, (minimum(x, 15) @ w_in) << shift_in, 16)
    return accumulate(i, (spikes @ w_rec) << shift_rec, 16)


@model(name="xylo.v1", ranges=_XYLO_NEURON, inputs=["x2"])
def xylo_v1(
    x: Any, x2: Any, v: Any, i: Any, i2: Any,
    dash_syn: Any, dash_syn2: Any, dash_mem: Any, threshold: Any,
) -> dict[str, Any]:  # fmt: skip
    """A hidden neuron, each of whose two currents gets one value a step."""
    dashes = dash_syn, dash_syn2, dash_mem
    return _xylo(v, saturate(i + x, 16), saturate(i2 + x2, 16), dashes, threshold, None)


@model(name="xylo.v2", ranges={**_XYLO_NEURON, "bias": _signed(16)}, inputs=["x2"])
def xylo_v2(
    x: Any, x2: Any, v: Any, i: Any, i2: Any,
    dash_syn: Any, dash_syn2: Any, dash_mem: Any, threshold: Any, bias: Any = 0,
) -> dict[str, Any]:  # fmt: skip
    dashes = dash_syn, dash_syn2, dash_mem
    return _xylo(v, saturate(i + x, 16), saturate(i2 + x2, 16), dashes, threshold, bias)


@model(name="xylo.v1_layer", ranges=_XYLO_LAYER)
def xylo_v1_layer(
    x: Any, v: Any, i: Any, i2: Any, spikes: Any, w_in: Any, dash_syn: Any, dash_mem: Any,
    threshold: Any, w_rec: Any = 0, w_in2: Any = 0, w_rec2: Any = 0, dash_syn2: Any = 0,
    shift_in: Any = 0, shift_rec: Any = 0,
) -> dict[str, Any]:  # fmt: skip
    """The hidden layer. x counts input events, which saturate the currents one by one."""
    i = _xylo_input(i, x, w_in, shift_in, spikes, w_rec, shift_rec)
    i2 = _xylo_input(i2, x, w_in2, shift_in, spikes, w_rec2, shift_rec)
    return _xylo(v, i, i2, (dash_syn, dash_syn2, dash_mem), threshold, None)


@model(name="xylo.v2_layer", ranges={**_XYLO_LAYER, "bias": _signed(16)})
def xylo_v2_layer(
    x: Any, v: Any, i: Any, i2: Any, spikes: Any, w_in: Any, dash_syn: Any, dash_mem: Any,
    threshold: Any, w_rec: Any = 0, w_in2: Any = 0, w_rec2: Any = 0, dash_syn2: Any = 0,
    shift_in: Any = 0, shift_rec: Any = 0, bias: Any = 0,
) -> dict[str, Any]:  # fmt: skip
    i = _xylo_input(i, x, w_in, shift_in, spikes, w_rec, shift_rec)
    i2 = _xylo_input(i2, x, w_in2, shift_in, spikes, w_rec2, shift_rec)
    return _xylo(v, i, i2, (dash_syn, dash_syn2, dash_mem), threshold, bias)


@model(
    name="spinnaker.lif",
    inputs=["inh"],
    ranges={
        **dict.fromkeys(("x", "inh", "r"), _unsigned(31)),
        **dict.fromkeys(("v", "i_exc", "i_inh", "i_offset"), _signed(32)),
        **dict.fromkeys(("v_rest", "v_reset", "threshold"), _signed(32)),
        **dict.fromkeys(("keep_exc", "keep_inh", "gain_exc", "gain_inh"), _unsigned(32)),
        **dict.fromkeys(("timer", "refractory"), _unsigned(4)),
        "keep_v": (0, 2**15),
    },
)
def spinnaker(
    x: Any, inh: Any, v: Any, i_exc: Any, i_inh: Any, timer: Any,
    keep_v: Any, r: Any, v_rest: Any, v_reset: Any, threshold: Any,
    keep_exc: Any, keep_inh: Any, gain_exc: Any, gain_inh: Any,
    i_offset: Any = 0, refractory: Any = 0,
) -> dict[str, Any]:  # fmt: skip
    """SpiNNaker 1's ``IF_curr_exp``. Values are s16.15, and the synapses' factors u0.32."""
    i_exc = wrap(i_exc + (x * gain_exc >> 32), 32)
    i_inh = wrap(i_inh + (inh * gain_inh >> 32), 32)
    target = wrap((wrap(i_exc - i_inh + i_offset, 32) * r >> 15) + v_rest, 32)
    h = where(timer > 0, v, wrap(target - (keep_v * wrap(target - v, 32) >> 15), 32))
    z = spike(h - threshold, tie="ge")
    return {
        "spikes": z,
        "v": where(z, v_reset, h),
        "i_exc": i_exc * keep_exc >> 32,
        "i_inh": i_inh * keep_inh >> 32,
        "timer": where(z, refractory, maximum(timer - 1, 0)),
    }


@model(
    name="tinyodin.lif",
    inputs=["tick"],
    ranges={
        "x": _signed(4),
        "tick": (0, 1),
        "v": _signed(12),
        "leak": _unsigned(7),
        "threshold": _unsigned(12),
    },
)
def tinyodin(x: Any, tick: Any, v: Any, leak: Any, threshold: Any) -> dict[str, Any]:
    """A step is one event: a weight x, or a ``tick`` of time, which moves v towards 0."""
    leaked = where(v < 0, minimum(v + leak, 0), maximum(v - leak, 0))
    h = where(tick, leaked, saturate(v + x, 12))
    z = spike(h - threshold, tie="ge")
    return {"spikes": z, "v": where(z, 0, h)}


_RECKON = {"v": _signed(16), "threshold": _signed(16), "alpha": (0x7000, 0x8FFF)}


def _reckon(h: Any, alpha: Any, threshold: Any, reset: str) -> dict[str, Any]:
    """It compares before the leak. Neither a leak that grows nor the reset saturates."""
    z, v = spike(h - threshold, tie="ge"), wrap(h * alpha >> 15, 16)
    fired = choose("reset", reset, subtract=wrap(v - threshold, 16), zero=0)
    return {"spikes": z, "v": where(z, fired, v)}


@model(name="reckon.lif", ranges={**_RECKON, "x": _signed(16)})
def reckon(
    x: Any, v: Any, alpha: Any, threshold: Any, *, reset: str = "subtract"
) -> dict[str, Any]:
    """A neuron that gets one value a step, with neither noise nor stochastic rounding."""
    return _reckon(saturate(v + x, 16), alpha, threshold, reset)


@model(
    name="reckon.layer",
    ranges={
        **_RECKON,
        **dict.fromkeys(("x", "spikes"), (0, 1)),
        **dict.fromkeys(("w_in", "w_rec"), _signed(8)),
        **dict.fromkeys(("shift_in", "shift_rec"), _unsigned(3)),
    },
)
def reckon_layer(
    x: Any, v: Any, spikes: Any, w_in: Any, alpha: Any, threshold: Any,
    w_rec: Any = 0, shift_in: Any = 0, shift_rec: Any = 0, *, reset: str = "subtract",
) -> dict[str, Any]:  # fmt: skip
    """Input k and neuron k are added together, for each k in turn."""
    pair = saturate(((x @ w_in) << shift_in) + ((spikes @ w_rec) << shift_rec), 16)
    return _reckon(accumulate(v, pair, 16), alpha, threshold, reset)


def spiker(bits: int = 16, weight_bits: int = 16) -> Model:
    """Spiker+'s neuron, which is generated in any width. The preset has its default widths."""
    widths = "" if (bits, weight_bits) == (16, 16) else f"({bits}, {weight_bits})"

    @model(
        name=f"spiker.lif{widths}",
        inputs=["tick"],
        ranges={
            "x": _signed(weight_bits),
            "tick": (0, 1),
            "v": _signed(bits),
            "shift": (1, bits - 1),
            "threshold": _signed(bits),
            "v_reset": _signed(bits),
        },
    )
    def step(
        x: Any, tick: Any, v: Any, shift: Any, threshold: Any, v_reset: Any = 0,
        *, reset: str = "subtract",
    ) -> dict[str, Any]:  # fmt: skip
        """A step is one event: a weight x, or a ``tick``, at which it either fires or leaks."""
        z = where(tick, spike(v - threshold, tie="gt"), 0)
        fired = choose("reset", reset, subtract=saturate(v - threshold, bits), set=v_reset)
        ticked = where(z, fired, v - (v >> shift))
        return {"spikes": z, "v": where(tick, ticked, saturate(v + x, bits))}

    return step


@model(
    name="speck.unverified",
    ranges={"x": _signed(8), "v": _signed(16), "threshold": (1, 2**15 - 1), "v_min": (-(2**15), 0)},
)
def speck(
    x: Any, v: Any, threshold: Any, v_min: Any, *, tie: str = "ge", reset: str = "subtract"
) -> dict[str, Any]:
    """One event, from Speck's documentation alone. The tie and the upper rail are guesses."""
    h = maximum(saturate(v + x, 16), v_min)
    z = spike(h - threshold, tie=tie)
    return {"spikes": z, "v": where(z, choose("reset", reset, subtract=h - threshold, zero=0), h)}


PRESETS = {
    neuron.name: neuron
    for neuron in (
        *(loihi, xylo_v1, xylo_v2, xylo_v1_layer, xylo_v2_layer, spinnaker),
        *(tinyodin, reckon, reckon_layer, spiker(), speck),
    )
}
