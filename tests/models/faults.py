"""Seeded faults, labelled by a model: each changes one piece of a hand-written step's text."""

import inspect

from tests.models import kernels
from tests.models.backends import by_hand

GE, GT = ("o.ge(h", "o.gt(h"), ("o.gt(h", "o.ge(h")
#: Of a reset to v_reset that passes a gradient to its spike.
HARD_RESET = {
    "resets to zero": ("z * v_reset + (1 - z) * h", "(1 - z) * h"),
    "detaches the reset": (" + dv * (v_reset - h)", ""),
    "differentiates the reset with the wrong sign": ("(v_reset - h)", "(h - v_reset)"),
    "passes the gradient through the reset": ("dv * (1 - z)", "dv"),
    "gives v_reset the gradient of silent steps too": ("dv * z", "dv"),
}
JELLY = {**HARD_RESET, "has the atan surrogate": ("* logistic(", "* atan(")}
NORSE = {
    "has the atan surrogate": ("* superspike(o, h", "* atan(o, h"),
    "swaps the time constants": (
        "dt * tau_mem_inv, dt * tau_syn_inv",
        "dt * tau_syn_inv, dt * tau_mem_inv",
    ),
    "leaks towards zero": ("v_leak - v +", "-v +"),
    "leaves the synapse out of dt's gradient": (" + ds * tau_syn_inv", ""),
}
SPARCH = {
    "fires at a tie": GT,
    "resets by the threshold": ("alpha * (v - spikes)", "alpha * (v - threshold * spikes)"),
    "resets after the decay": ("alpha * (v - spikes)", "alpha * v - spikes"),
    "uses the last w": ("- slow)\n    z", "- w)\n    z"),
    "couples w to v after its reset": ("a * v +", "a * (v - spikes) +"),
    "drops the jump of w": (" + b * spikes", ""),
    "detaches the reset": ("b * ds - alpha * dh", "b * ds"),
    "cuts the gradient from w to v": (" + a * ds", ""),
    "has a window twice as wide": ("boxcar(o, h - threshold)", "boxcar(o, (h - threshold) / 2)"),
    "decays w's gradient by alpha": ("beta * ds", "alpha * ds"),
    "flips the threshold's gradient": (", -de", ", de"),
}

FAULTS = {
    "spikingjelly.ParametricLIFNode": {
        **JELLY,
        "is silent at a tie": GE,
        "does not decay the input": ("v + drive * q", "v - (v - v_reset) * q + x"),
        "leaks towards zero": ("x - (v - v_reset)", "x - v"),
        "takes w's gradient at 1/tau": (" * q * (1 - q)", ""),
        "leaves the leak out of v_reset's gradient": ("z + dh * q", "z"),
    },
    "spikingjelly.QIFNode": {
        **JELLY,
        "is silent at a tie": GE,
        "does not divide x by tau": ("v + drive / tau", "v + x + (drive - x) / tau"),
        "rests at v_reset": ("v - v_rest,", "v - v_reset,"),
        "differentiates one factor only": ("(low + high)", "low"),
        "divides tau's gradient once": ("-dx * drive / tau", "-dx * drive"),
    },
    "spikingjelly.EIFNode": {
        **JELLY,
        "caps the exponent at zero": ("o.exp(u)", "o.exp(-o.relu(-u))"),
        "surges at the threshold": ("(v - theta_rh)", "(v - v_threshold)"),
        "does not scale the surge": ("+ delta_T * surge", "+ surge"),
        "detaches the surge": ("dh - dx + du", "dh - dx"),
        "leaves the exponent out of delta_T's gradient": (" - du * u", ""),
    },
    "spikingjelly.IzhikevichNode": {
        **JELLY,
        "is silent at a tie": GE,
        "drives w by the last v": ("a * (h - v_rest) - w", "a * (v - v_rest) - w"),
        "adds w": ("high - w", "high + w"),
        "detaches the jump of w": (" + dw * b", ""),
        "cuts the gradient from v to w": ("dw - dp - dx", "dw - dp"),
    },
    "snntorch.Lapicque": {
        "fires at a tie": GT,
        "decays exactly, not by Euler's step": ("(1 - rate) * v", "o.exp(-rate) * v"),
        "leaves R out of the gain": ("+ rate * R * x", "+ rate * x"),
        "ignores the time step": ("rate = time_step / ", "rate = 1 / "),
        "resets before the decay": ("- fired * threshold", "- (1 - rate) * fired * threshold"),
        "resets to zero": ("- fired * threshold", "- fired * (1 - rate) * v"),
        "has the fast sigmoid": ("dz * atan(", "dz * superspike("),
        "leaves the reset out of the threshold's gradient": (" - dh * fired", ""),
        "leaves the gain out of R's gradient": ("dh * rate * x ", ""),
        "does not decay the gradient": ("dh * (1 - rate)", "dh"),
    },
    "snntorch.Alpha": {
        "does not clear the excitation": ("keep * exc,", "exc,"),
        "does not clear the inhibition": ("keep * inh,", "inh,"),
        "does not clear v": ("h = keep * scale", "h = scale"),
        "leaves 1 out of the scale": ("gap + 1", "gap"),
        "uses the last currents": ("scale * (exc + inh)", "scale * (syn_exc + syn_inh)"),
        "decays both by alpha": ("beta * syn_inh - x", "alpha * syn_inh - x"),
        "has the fast sigmoid": ("dz * atan(", "dz * superspike("),
        "detaches the scale from beta": (" + d_gap / beta", ""),
        "passes the gradient through the reset": ("keep * d_exc", "d_exc"),
        "adds the input's two gradients": ("d_exc - d_inh", "d_exc + d_inh"),
    },
    "norse.LSNNCell": {
        **HARD_RESET,
        **NORSE,
        "fires at a tie": GT,
        "takes the input at once": ("- v + i", "- v + i + x"),
        "compares with the last threshold": ("o.gt(h - level", "o.gt(h - b"),
        "detaches the jump of the threshold": (" + db * beta", ""),
    },
    "norse.LIFAdExCell": {
        **HARD_RESET,
        **NORSE,
        "takes the input a step late": ("+ j - a", "+ i - a"),
        "drives a by the new v": ("adaptation_current * (v -", "adaptation_current * (h -"),
        "leaves the surge out of v_th's gradient": ("-de - du", "-de"),
    },
    "norse.LIFRefracCell": {
        **NORSE,
        "fires at a tie": GT,
        "fires while refractory": ("z = (1 - held) * crossed", "z = crossed"),
        "integrates while refractory": ("held * v + (1 - held) * free", "free"),
        "rests a step too long": ("z * rho_reset +", "z * (rho_reset + 1) +"),
        "drops the input while refractory": ("j = i + x", "j = i + x * o.mask(rho <= 0, x)"),
        "detaches the test of the timer": (" + d_held * superspike(o, rho)", ""),
        "passes a gradient at an empty timer": ("left > 0", "left >= 0"),
    },
    "sinabs.ALIF": {
        "does not scale the input": ("(1 - decay) * x", "x"),
        "decays by Euler's step": ("o.exp(-1 / tau_mem)", "1 - 1 / tau_mem"),
        "subtracts the base threshold": ("h - z * level", "h - z * spike_threshold"),
        "decays b before it is used": ("adapt_scale * b\n", "adapt_scale * rho * b\n"),
        "does not scale the jump of b": ("(1 - rho) * z", "z"),
        "sizes the surrogate by the base threshold": (
            "detach(level) / 2",
            "detach(spike_threshold) / 2",
        ),
        "detaches the reset": (" - dv * level", ""),
        "detaches the jump of b": (" + db * (1 - rho)", ""),
        "passes the spike's gradient to the threshold": ("dl = -dv * z", "dl = dv - dh - dv * z"),
        "takes tau's gradient at the decay": (" * decay / tau_mem / tau_mem", ""),
    },
    "sinabs.IAF": {
        "is silent at a tie": (
            "o.floor(h / spike_threshold)",
            "-o.floor(-h / spike_threshold) - 1",
        ),
        "fires once at most": ("o.fire(count,", "o.fire(o.mask(count > 0, x),"),
        "fires negative spikes": (
            "o.relu(o.floor(h / spike_threshold))",
            "o.floor(h / spike_threshold)",
        ),
        "has no floor": ("o.relu(over)", "over"),
        "floors at zero": ("o.relu(over) + min_v_mem", "o.relu(over + min_v_mem)"),
        "subtracts the threshold once": ("h - z * spike", "h - o.mask(z > 0, x) * spike"),
        "passes the gradient through the floor": ("dv * o.mask(over > 0, x)", "dv"),
        "detaches the reset": ("(dz - du * spike_threshold)", "dz"),
        "has a surrogate twice as wide": ("threshold) / 2", "threshold)"),
        "passes the spike's gradient to the threshold": ("-du * z", "du - dh - du * z"),
    },
    "sparch.adLIF": SPARCH,
    "sparch.RadLIF": {
        **SPARCH,
        "transposes V": ("o.dot(spikes, V)", "o.dot(spikes, V.T)"),
        "does not transpose V on the way back": ("o.dot(dx, V.T)", "o.dot(dx, V)"),
        "transposes V's gradient": ("o.outer(spikes, dx)", "o.outer(dx, spikes)"),
    },
    "bindsnet.LIFNodes": {
        "listens while refractory": ("listening * x", "x"),
        "listens a step early": ("refrac_count <= 0", "refrac_count <= 1"),
        "listens a step late": ("refrac_count <= 0", "refrac_count < 0"),
        "holds v while refractory": ("* decay + rest", "* o.where(listening > 0, decay, 1) + rest"),
        "resets to rest": ("z > 0, reset,", "z > 0, rest,"),
        "stops the count at zero": ("refrac_count - 1", "o.relu(refrac_count - 1)"),
        "counts the step of the spike": ("z > 0, refrac,", "z > 0, refrac - 1,"),
        "decays the input": ("listening * x", "listening * x * decay"),
        "passes a gradient to an ignored input": ("dh * listening", "dh"),
        "passes the gradient through the reset": ("dv * (1 - z)", "dv"),
    },
    "brian2.LIF": {
        "fires at a tie": GT,
        "integrates while refractory": ("awake * drive", "drive"),
        "leaks while refractory": ("awake * drive", "(drive - (1 - awake) * x)"),
        "fires while refractory": ("awake * o.gt", "o.gt"),
        "rests a step too long": ("z > 0, refractory,", "z > 0, refractory + 1,"),
        "wakes a step early": ("timer <= 0", "timer <= 1"),
        "resets to rest": ("z > 0, v_reset,", "z > 0, v_rest,"),
        "has a surrogate while refractory": ("awake * dz", "dz"),
        "passes a gradient to an ignored input": ("awake * dh", "dh"),
        "passes the gradient through the reset": ("dv * (1 - z)", "dv"),
    },
}


def faulty(name, fault):
    step, (old, new) = kernels.STEPS[name][0], FAULTS[name][fault]
    text, scope = inspect.getsource(step), dict(vars(kernels))
    assert text.count(old) == 1, f"{name} {fault}: {old!r} is there {text.count(old)} times"
    exec(text.replace(old, new), scope)
    return by_hand(name, scope[step.__name__])
