"""Seeded faults: each is one edit to the text of kernel.py, with the neuron that shows it."""

import functools
from pathlib import Path
from typing import NamedTuple

import snnref
from tests.judge import kernel


class Fault(NamedTuple):
    old: str
    new: str
    neuron: str = "paper.lif"
    fields: tuple = ()
    style: str = "plain"
    scalars: bool = False

    def preset(self):
        return snnref.preset(self.neuron, **dict(self.fields))


def given(statement, *rest, **options):
    """Changes the inputs before the kernel starts."""
    line = "    zero = np.zeros(x.shape[1:])\n"
    return Fault(line, f"    {statement}\n{line}", *rest, **options)


def returned(statement, *rest, **options):
    """Changes the outputs."""
    return Fault("    return out\n", f"    {statement}\n    return out\n", *rest, **options)


def other(neuron="paper.lif", **fields):
    """Follows another convention."""
    line = "        out = run(m, neuron,"
    return Fault(line, f"        out = run(m, snnref.preset(neuron, **{fields}),", neuron)


CUBA, SELF, FULL = "paper.cuba", "paper.rlif", "paper.rlif_full"
FIRE = "z = fire(m, neuron, h, threshold)"
POTENTIAL = "h = m.keep(m.add(u if early else reset(u, z)))"
SLOPE = "m.op(m.store(h) - threshold)"
NEAREST = "value = np.rint(value / place) * place"
RANDOM = "self.rng.random(np.shape(value)) * (1 - 1e-8)"
TERMS = "terms = np.concatenate(terms)"
SIGMOID = (("surrogate", "sigmoid"), ("slope", 25))
SMALL = "(1 + 8 * 2.0 ** -m.numerics.format.precision)"

FAULTS = {
    "fires at a tie": other(tie="ge"),
    "silent at a tie": other("spikingjelly.IFNode", tie="gt"),
    "resets before the decay": other(reset_at="before_decay"),
    "resets to zero": other(reset="set"),
    "never resets": other(reset="none"),
    "reports after the reset": other(report="post"),
    "emits several spikes": other(count="multi"),
    "reset is attached": other(detach_reset=False),
    "reset is detached": other("norse.LIFBoxCell", detach_reset=True),
    "reset is invisible": other(detach_reset="invisible"),
    "straight-through surrogate": other(surrogate="straight_through"),
    "slope is 25": other(slope=25),
    "slope is 5% off": other(slope=1.05),
    "beta is 1% off": given("beta = beta * 0.99"),
    "beta is 0.1% off": given("beta = beta * 0.999"),
    "alpha is 1% off": given("alpha = alpha * 0.99", CUBA),
    "decays are swapped": given("alpha, beta = beta, alpha", CUBA),
    "beta is clamped below 1": given("beta = np.minimum(beta, 0.99)"),
    "one beta for all neurons": given("beta = beta[0] + 0 * beta"),
    "threshold is 4 last places off": given(f"threshold = threshold * {SMALL}"),
    "gain is ignored": given("gain = 1.0"),
    "bias is ignored": given("bias = 0.0"),
    "v_reset is ignored": given("v_reset = 0.0", fields=(("reset", "set"),)),
    "starting potential is ignored": given("v0 = 0.0"),
    "starting current is ignored": given("i0 = 0.0", CUBA),
    "starting spikes are ignored": given("spikes0 = 0.0"),
    "d_v is ignored": given("d_v = 0.0"),
    "input arrives a step late": given("x = np.concatenate([0 * x[:1], x[:-1]])"),
    "input is rounded to bf16": given("x = m.round(x, 'bf16')"),
    "recurrence is transposed": given("recurrent = recurrent.T", FULL),
    "self-connections are dropped": given("recurrent = recurrent * (1 - np.eye(x.shape[2]))", FULL),
    "self-recurrence has the wrong sign": given("recurrent = -recurrent", SELF),
    "reset subtracts 1": Fault("[*terms, -m.mul(threshold, z)]", "[*terms, -z]"),
    "spike lost after an overshoot": Fault(
        FIRE, "z = fire(m, neuron, h - threshold * z * (h < 2 * threshold), threshold)"
    ),
    "comparison is 0.1% off": Fault(FIRE, "z = fire(m, neuron, h, threshold * 1.001)"),
    "comparison is in bf16": Fault(FIRE, "z = fire(m, neuron, m.round(h, 'bf16'), threshold)"),
    "potential is clamped at zero": Fault(POTENTIAL, f"{POTENTIAL}.clip(0)"),
    "potential is clamped at 128": Fault(POTENTIAL, f"{POTENTIAL}.clip(-128, 128)"),
    "state is lost after 256 steps": Fault(POTENTIAL, f"{POTENTIAL} * (t != 256)"),
    "synapse is bypassed": Fault("m.scale([i], gain)", "m.scale([x[t]], gain)", CUBA),
    "potential is stored as the current": Fault("decay([i], alpha)", "decay([h], alpha)", CUBA),
    "works in bf16": Fault(
        "return self.round(value, self.working)", "return self.round(value, 'bf16')"
    ),
    "truncates": Fault(NEAREST, NEAREST.replace("rint", "trunc")),
    "truncates, declared stochastic": Fault(RANDOM, "(value < 0) * (1 - 1e-8)", style="stochastic"),
    "flushes without saying so": Fault('numerics.subnormals == "flush"', "True"),
    "overflows, declared saturating": Fault(
        'numerics.overflow == "saturate"', "False", style="saturating"
    ),
    "sums in fp16": Fault("accumulator = self.numerics.accumulator", "accumulator = 'fp16'"),
    "dot products in fp16": Fault(
        "self.total(self.mul(vectors.T[:, :, None], matrix[:, None, :]), start)",
        "np.cumsum((vectors.T[:, :, None] * matrix[:, None, :]).astype('f2'), 0)[-1].astype(float)",
        FULL,
    ),
    "surrogate is not squared": Fault("op(op(1 + op(k * abs(e))) ** 2)", "op(1 + op(k * abs(e)))"),
    "surrogate forgets the threshold": Fault(SLOPE, "m.store(h)"),
    "forward overwrites what backward reads": Fault(SLOPE, "z"),
    "sigmoid overflows": Fault(
        "op(op(k * sigma) * op(1 - sigma))",
        "op(k * op(np.exp(-k * e)) / op(op(1 + op(np.exp(-k * e))) ** 2))",
        fields=SIGMOID,
    ),
    "gradient does not decay": Fault("else (decay([mu], beta), [])", "else ([mu], [])"),
    "gradient is cut every 32 steps": Fault(
        "at_h + to_h + through", "at_h * (t % 32 != 31) + to_h + through"
    ),
    "gradient skips the current's decay": Fault("at_i = decay([c], alpha)", "at_i = [zero]", CUBA),
    "gradient uses R, not its transpose": Fault(
        "m.dot(c, recurrent) if", "m.dot(c, recurrent.T) if", FULL
    ),
    "gradient skips self-recurrence": Fault("else m.mul(recurrent, c)]", "else zero]", SELF),
    "gradient is clipped at 100": returned("out['grad_x'] = out['grad_x'].clip(-100, 100)"),
    "grad_beta uses this step's potential": Fault("m.mul(mu, leaked)", "m.mul(mu, h)"),
    "grad_alpha uses this step's current": Fault("m.mul(c, last_i)", "m.mul(c, i)", CUBA),
    "grad_threshold misses the reset": Fault("-m.mul(m.add(terms), z)", "zero"),
    "grad_recurrent is transposed": returned(
        "out['grad_recurrent'] = out['grad_recurrent'].T", FULL
    ),
    "sums stop at 256 samples": Fault(TERMS, "terms = np.concatenate([t[:256] for t in terms])"),
    "sum covers one block of neurons": Fault(
        "terms.ravel() if", "terms[:, :1024].ravel() if", scalars=True
    ),
    "gradient lost between calls": returned("out['grad_v0'] = zero"),
    "odd last neuron is skipped": returned("out['v'][..., x.shape[2] // 2 * 2 :] = 0"),
    "neurons past 4,096 are skipped": returned("out['spikes'][..., 4096:] = 0"),
    "samples past 128 repeat the first": returned("out['v'][:, 128:] = out['v'][:, :1]"),
    "one NaN": returned("out['v'].flat[-1] = np.nan"),
}


@functools.lru_cache(maxsize=None)
def planted(name):
    fault, source = FAULTS[name], Path(kernel.__file__).read_text()
    assert source.count(fault.old) == 1, f"{name}: {source.count(fault.old)} places match"
    module = {"__name__": kernel.__name__}
    exec(compile(source.replace(fault.old, fault.new), f"<{name}>", "exec"), module)
    return module["backend"](kernel.LEGAL[fault.style])
