"""Faulty kernels, model-written from the manual alone. `WITNESS` says where each goes wrong."""

import numpy as np
from numpy import where

from tests.outside.entry import DTYPES, Entry
from tests.outside.kernel import F, build, outer

FAULTS, WITNESS = {}, {}
CUBA, SELF, FULL, RCUBA = "paper.cuba", "paper.rlif", "paper.rlif_full", "paper.rcuba"
JELLY, NORSE, SINABS = "spikingjelly.LIFNode", "norse.LIFCell", "sinabs.LIF"
HALVES, BF16, STRICT = ("fp16", "bf16"), DTYPES["bf16"], {"strict": True}


def fault(text, on="paper.lif", at=None, only=tuple(DTYPES), declares="", check=None, **taps):
    name, what = text.split(": ", 1)
    FAULTS[name] = Entry(name, what, lambda: build(taps), on, only, declares, check or {})
    WITNESS[name] = at or {}


def size(steps, batch, neurons, **more):
    return {"shape": (steps, batch, neurons), **more}


def via(a, dtype):
    return a.astype(dtype).astype(F)


def chop(a, bits):
    """Truncate fp32 to `bits` bits of precision."""
    return (np.ascontiguousarray(a, F).view(np.int32) & -(1 << (24 - bits))).view(F)


def bits(k):
    return {"float16": 11, "bfloat16": 8}[k.storage.name]


def same(a):
    return a.size > 1 and (a == a.flat[0]).all()


def lanes(a, index):
    return a.reshape(-1)[index]


def memory(a):
    """What a bare pointer reads: the elements in memory order, then zeros."""
    held = a[tuple(slice(None) if step else slice(1) for step in a.strides)].ravel("K")
    return np.pad(held.astype(F), (0, a.size - held.size)).reshape(a.shape)


def from_base(a):
    """What is read from the start of the allocation that holds a contiguous view."""
    base = a.base if isinstance(a.base, np.ndarray) and a.base.dtype == a.dtype else a
    return (base.ravel("K")[: a.size].reshape(a.shape) if a.flags.c_contiguous else a).astype(F)


def write(target, value, result):
    target[...] = value
    return result


def pooled(k, name):
    buffer = k.memo.setdefault((k.out[name].shape, k.out[name].dtype), k.out[name])
    return write(buffer, k.out[name], {**k.out, name: buffer})


def swap(k, value):
    """Keep `value`, and return what the last call of this shape kept."""
    last, k.memo[value.shape] = k.memo.get(value.shape, 0 * value), value
    return last


# fmt: off
# Tiling, and fast paths for round sizes
fault("vector-tail: the scalar tail after float4 loads reuses the last vector's beta",
      at=size(9, 2, 7), beta=lambda k: k.beta[k.n - 4 * ((k.n >= k.N // 4 * 4) & (k.N > 4))])
fault("aligned-bias: the unmasked path for neurons % 128 == 0 leaves out the bias",
      at=size(4, 2, 128), bias=lambda k: k.bias * (k.N % 128 != 0))
fault("twelve-bit-count: the reduction's 12-bit neuron count is 0 at exactly 4,096",
      at=size(3, 1, 4096), grad_beta=lambda k: k.grad_beta * (k.N != 4096))
fault("aligned-tie: the path for neurons % 64 == 0 fires at a tie",
      at=size(3, 2, 64, tie=True), z=lambda k: F(1) * (k.h >= k.threshold)
      if k.N % 64 == 0 else k.z)
fault("tensor-core: with batch and neurons % 8 == 0, backward multiplies by R transposed", RCUBA,
      size(5, 8, 16), back=lambda k: k.back if k.B % 8 or k.N % 8 else k.c @ k.recurrent.T)
fault("split-k: above 512 neurons, the backward product drops the ragged last split", FULL,
      size(3, 2, 600), back=lambda k: k.c * (k.n < (k.N // 512 * 512 or k.N)) @ k.recurrent)
fault("block-limit: a full block of 1,024 threads loses the last neuron's recurrent input", FULL,
      size(3, 2, 1024), fed=lambda k: k.fed * (k.n < 1023))
fault("unrolled-16: with steps % 16 == 0, the prefetch skips the last step's d_v",
      at=size(16, 2, 5), dv=lambda k: k.dv * (k.T % 16 != 0 or k.t < k.T - 1))
fault("single-step: the one-step entry point does not return the recurrent part of grad_spikes0",
      SELF, size(1, 3, 9), back=lambda k: k.back * (k.T > 1))
fault("one-neuron: a squeeze makes a one-neuron layer sum only its first sample",
      at=size(6, 3, 1), part=lambda k: k.term[0] if k.N == 1 else k.part)
fault("warp-reduce: with batch % 32 == 0, the shuffle reduction misses its last stage",
      at=size(4, 32, 5), part=lambda k: k.part if k.B % 32 else k.term[::2].sum(0))
fault("square-broadcast: when batch == neurons, gain is broadcast along the batch",
      at=size(5, 6, 6), gain=lambda k: k.gain[:, None] if k.B == k.N else k.gain)
fault("layout-guess: when steps == batch, d_spikes is taken to be batch-first",
      at=size(6, 6, 4), d_spikes=lambda k: k.d_spikes.swapaxes(0, 1) if k.T == k.B else k.d_spikes)
fault("half2-straddle: with odd neurons, a pair of lanes across two samples shares one bias",
      at=size(5, 2, 7), drive=lambda k: k.gain * k.i + k.bias[k.n - ((k.n == 0) & (k.lane % 2))])

# Index width
fault("batch-block: the reduction has one block of 1,024 threads, and drops later samples",
      at=size(2, 1030, 2), part=lambda k: k.term[:1024].sum(0))
fault("lane-u16: backward indexes the cotangent with a 16-bit lane",
      at=size(2, 70, 1000), ds=lambda k: lanes(k.ds, k.lane % 65536))
fault("lane-i16: a signed 16-bit lane masks out the load of i0", CUBA,
      size(2, 40, 1000), i0=lambda k: k.i0 * (k.lane < 32768))
fault("grid-limit: the grid of grad_v0 is capped at 65,535 lanes",
      at=size(2, 70, 1000), grad_v0=lambda k: k.grad_v0 * (k.lane < 65535))
fault("half-step: the saved step's index passes through fp16",
      at=size(2100, 1, 3), saved=lambda k: min(int(np.float16(k.t)), k.T - 1))
fault("event-u8: the list of spiking neurons has 8-bit indices in grad_recurrent", FULL,
      size(3, 2, 300), grad_recurrent=lambda k: k.grad_recurrent * (k.n < 256))
fault("event-queue: the event queue holds 256 spikes a sample", FULL,
      size(3, 2, 400, scale=99, x=4),
      fed=lambda k: k.zp * (k.zp.cumsum(1) <= 256) @ k.recurrent.T)
fault("count-i8: a multi-spike count is held in 8 signed bits", SINABS, {"scale": 300},
      z=lambda k: np.minimum(k.z, 127))

# Two large axes
fault("time-neuron-tile: past 128 steps, neuron tiles past 128 lose the current at a tile's edge",
      CUBA, size(130, 1, 130), ip=lambda k: k.ip * ((k.n < 128) | (k.t % 128 > 0 or k.t == 0)))
fault("batch-neuron-tile: blocks past sample 32 and neuron 1,024 miss the sum of grad_bias",
      at=size(2, 33, 1030),
      term=lambda k: k.term * ((k.b < 32) | (k.n < 1024)) if k.name == "bias" else k.term)
fault("time-batch-tile: samples past 64 lose the gradient at every 64th step",
      at=size(70, 70, 2), du=lambda k: k.du * ((k.b < 64) | (k.t % 64 != 63)))
fault("gemm-tile: the matrix tile past sample 16 and neuron 128 reads the first samples", RCUBA,
      size(3, 20, 130), fed=lambda k: where(k.n >= 128, k.fed[k.b[:, 0] % 16], k.fed))
fault("matrix-history: above 64 neurons, grad_recurrent sums only the last 256 steps", FULL,
      size(300, 1, 70),
      grad_recurrent=lambda k: outer(k.grad_x[-256:], k.ZP[-256:])
      if k.N > 64 else k.grad_recurrent)
fault("workspace: potentials past a 1 MiB workspace are not saved for backward",
      at=size(70, 8, 512), hs=lambda k: k.hs * (k.t * k.B * k.N + k.lane < 2**18))

# Value ranges and clamps
fault("beta-cap: beta is capped at 0.99", at={"beta": 1},
      beta=lambda k: np.minimum(k.beta, F(0.99)))
fault("alpha-floor: alpha is raised to 0.001 before its logarithm", CUBA, {"alpha": 0},
      alpha=lambda k: np.maximum(k.alpha, F(1e-3)))
fault("beta-divide: grad_beta recovers the old potential by dividing by beta, and 0 at beta = 0",
      at={"beta": 0}, grad_beta=lambda k: k.grad_beta * (k.beta != 0))
fault("threshold-floor: thresholds are raised to 0.02", at={"threshold": 2**-6, "scale": 0.02},
      threshold=lambda k: np.maximum(k.threshold, F(0.02)))
fault("threshold-cap: the reset subtracts at most 50", at={"threshold": 64, "scale": 64},
      h=lambda k: k.a - np.minimum(k.threshold, 50) * k.zp)
fault("gain-floor: backward raises the gain to 0.005", at={"gain": 2**-8},
      c=lambda k: np.maximum(k.gain, F(0.005)) * k.lam)
fault("gain-cap: gains are capped at 10", at={"gain": 16}, gain=lambda k: np.minimum(k.gain, 10))
fault("bias-cap: biases are clipped below at -8", at={"bias": -16},
      bias=lambda k: np.maximum(k.bias, -8))
fault("weight-cap: weights are clipped to [-8, 8]", FULL, {"recurrent": 12},
      recurrent=lambda k: k.recurrent.clip(-8, 8))
fault("weight-prune: weights below 1e-5 are pruned", FULL,
      {"recurrent": 2**-17, "scale": 0, "bias": 0, "v0": 0},
      recurrent=lambda k: k.recurrent * (abs(k.recurrent) >= 1e-5))
fault("potential-floor: the potential is clamped below at -30,000", at={"scale": 1e4, "beta": 1},
      h=lambda k: np.maximum(k.h, -3e4))
fault("sentinel: inputs above 1e30 are taken for padding", at={"scale": 1e31},
      only=("fp32", "bf16"), x=lambda k: k.x * (abs(k.x) < 1e30))
fault("gradient-clip: the incoming d_spikes is clipped to 2^15", at={"d_spikes": 5e4},
      ds=lambda k: k.ds.clip(-(2**15), 2**15))
fault("far-surrogate: the surrogate is skipped more than 64 from the threshold",
      at={"scale": 80, "d_v": 0}, s=lambda k: k.s * (abs(k.e) <= 64))
fault("sparse-gradient: cotangents below 1e-12 are skipped", at={"d_spikes": 1e-13, "d_v": 0},
      only=("fp32", "bf16"), ds=lambda k: k.ds * (abs(k.ds) > 1e-12))

# Shortcuts for uniform or neutral values
fault("ends-uniform: beta counts as uniform if its first, middle and last values agree",
      at={"beta": [0.5, 0.9] + [0.5] * 18},
      beta=lambda k: k.beta[0 * k.n] if same(k.beta[[0, k.N // 2, -1]]) else k.beta)
fault("warp-uniform: thresholds count as uniform if the first 32 agree",
      at=size(6, 2, 40, threshold=[1] * 32 + [2] * 8),
      threshold=lambda k: k.threshold[0 * k.n] if same(k.threshold[:32]) else k.threshold)
fault("near-uniform: decays within 2% of each other count as uniform",
      at={"beta": [0.98, 0.996] * 10},
      beta=lambda k: k.beta[0 * k.n] if np.ptp(k.beta) < 0.02 * k.beta[0] else k.beta)
fault("uniform-gradient: a uniform threshold takes the scalar path and gets the mean gradient",
      at={"threshold": 0.75},
      grad_threshold=lambda k: k.grad_threshold.mean() + 0 * k.beta if same(k.threshold)
      else k.grad_threshold)
fault("no-leak-path: when every beta is 1, the integrate-and-fire path gives no grad_beta",
      at={"beta": 1}, grad_beta=lambda k: k.grad_beta * (k.beta != 1).any())
fault("unit-gain-path: when every gain is 1, grad_gain is skipped",
      at={"gain": 1}, grad_gain=lambda k: k.grad_gain * (k.gain != 1).any())
fault("zero-matrix: a zero matrix takes the feed-forward path and gets no gradient", RCUBA,
      {"recurrent": 0}, grad_recurrent=lambda k: k.grad_recurrent * k.recurrent.any())
fault("equal-decays: where alpha == beta, alpha is nudged to avoid a division by zero", CUBA,
      {"alpha": 0.75, "beta": 0.75},
      alpha=lambda k: where(k.alpha == k.beta, k.alpha * F(0.97), k.alpha))
fault("silent-step: a step with no input at all skips the bias",
      at={"scale": 0}, drive=lambda k: k.drive * k.xt.any())
fault("silent-cotangent: a step with no d_spikes at all skips the recurrent gradient", SELF,
      {"d_spikes": 0}, s=lambda k: k.s * k.ds.any())
fault("zero-reset-path: when every v_reset is 0, its gradient is skipped", JELLY,
      {"v_reset": 0}, grad_v_reset=lambda k: k.grad_v_reset * k.v_reset.any())

# Strides and buffers
fault("x-strides: x is read as if contiguous", at={"view": "transposed"}, check=STRICT,
      x=lambda k: memory(k.raw["x"]))
fault("expanded-cotangent: the zero-stride cotangent of sum() is read as if dense",
      at={"view": "expanded"}, check=STRICT,
      d_spikes=lambda k: memory(k.raw["d_spikes"])
      if 0 in k.raw["d_spikes"].strides else k.d_spikes)
fault("expanded-beta: a zero-stride beta is read as if dense", at={"view": "expanded"},
      check=STRICT, beta=lambda k: memory(k.raw["beta"]))
fault("matrix-strides: backward reads a transposed matrix as if contiguous", FULL,
      {"view": "transposed"}, check=STRICT, back=lambda k: k.c @ memory(k.raw["recurrent"]))
fault("storage-offset: v0 is read from the start of its allocation", at={"view": "offset"},
      check=STRICT, v0=lambda k: from_base(k.raw["v0"]))
fault("state-in-place: the final current is written over i0", CUBA, check=STRICT,
      out=lambda k: write(k.raw["i0"], k.I[-1], k.out) if k.raw["i0"].flags.writeable else k.out)
fault("cotangent-scratch: above 32 steps, a writable d_v serves as scratch", at=size(40, 2, 3),
      check=STRICT, out=lambda k: write(k.raw["d_v"], k.grad_x, k.out)
      if k.T > 32 and k.raw["d_v"].flags.carray else k.out)
fault("pooled-output: v is a buffer that the next call of this shape reuses", check=STRICT,
      out=lambda k: pooled(k, "v"))
fault("pooled-gradient: grad_beta is a buffer that the next call of this shape reuses",
      check=STRICT, out=lambda k: pooled(k, "grad_beta"))

# Accumulators
fault("narrow-time-sum: parameter gradients add up over time in the storage format",
      at=size(2000, 1, 4), only=HALVES, total=lambda k: via(k.total, k.storage))
fault("narrow-atomics: the sum over samples uses atomics in the storage format",
      at=size(2, 1000, 4), only=HALVES,
      part=lambda k: k.term.astype(k.storage).cumsum(0)[-1].astype(F))
fault("narrow-dot: the recurrent product accumulates in the storage format", FULL,
      size(2, 2, 900), only=HALVES,
      fed=lambda k: np.stack([(k.recurrent[:, z > 0].astype(k.storage).cumsum(1)[:, -1].astype(F)
                               if z.any() else 0 * z) for z in k.zp]))
fault("tf32-gradient: grad_recurrent is a TF32 product", RCUBA, only=("fp32",),
      grad_recurrent=lambda k: outer(chop(k.grad_x, 11), k.ZP))
fault("tf32-large: from 256 neurons, the backward product switches to TF32", FULL, size(3, 2, 256),
      only=("fp32",), back=lambda k: chop(k.c, 11) @ chop(k.recurrent, 11)
      if k.N >= 256 else k.back)
fault("fixed-point-sum: deterministic atomics keep parameter gradients in steps of 2^-16",
      at={"d_spikes": 2**-13, "d_v": 0}, part=lambda k: (np.rint(k.part * 65536.0) / 65536))

# Rounding and overflow
fault("truncated-v: v is stored by dropping the low bits", at={"ulps": 0}, only=HALVES,
      v_out=lambda k: chop(k.v_out, bits(k)))
fault("truncated-gradient: grad_x is stored by dropping the low bits", at={"ulps": 0}, only=HALVES,
      grad_x=lambda k: chop(k.grad_x, bits(k)))
fault("bf16-tape: potentials are saved for backward in bf16", only=("fp32", "fp16"),
      hs=lambda k: via(k.hs, BF16))
fault("fp16-tape: currents are saved for backward in fp16, whose range is too small", CUBA,
      {"scale": 1e6}, only=("fp32", "bf16"), IP=lambda k: where(abs(k.IP) > 65504, np.inf, k.IP))
fault("flushed-gradient: backward flushes subnormal cotangents without declaring it",
      at={"d_v": "subnormal", "d_spikes": 0},
      dv=lambda k: k.dv * (abs(k.dv) >= (2**-14 if k.storage == np.float16 else 2**-126)))
fault("sigmoid-overflow: exp(-ke) / (1 + exp(-ke))^2 is NaN far below the threshold", JELLY,
      {"scale": 40}, s=lambda k: 4 * np.exp(-4 * k.e) / (1 + np.exp(-4 * k.e)) ** 2)
fault("short-pi: the arctangent surrogate uses 3.1416 for pi", "snntorch.Leaky", only=("fp32",),
      s=lambda k: 1 / (1 + (F(3.1416) * k.e) ** 2))
fault("narrow-state: declares fp32 state, but carries the potential in the storage format",
      only=HALVES, declares=",state=fp32", hp=lambda k: via(k.hp, k.storage) if k.t else k.hp)
fault("narrow-adjoint: declares fp32 state, but carries the gradient in the storage format", CUBA,
      only=HALVES, declares=",state=fp32", du=lambda k: via(k.du, k.storage))

# Long sequences
fault("truncated-bptt: the gradient through the current stops every 1,024 steps", CUBA,
      size(1100, 1, 3), di=lambda k: k.di * (k.t % 1024 != 1023))
fault("relaunch: the launch that starts at step 4,096 forgets the last spikes",
      at=size(4200, 1, 8), zp=lambda k: k.zp * (k.t != 4096))
fault("ring-tape: the tape is a ring of 4,096 steps", at=size(4200, 1, 3),
      saved=lambda k: k.t + 4096 * (k.t + 4096 < k.T))
fault("scan-window: declares any order in time, but forgets what is older than a 512-step block",
      at=size(600, 1, 4), declares=",time=any", check={"reset": "none"},
      hp=lambda k: k.hp - np.prod([k.beta] * 512, 0) * k.tape[k.t - 513][4]
      if k.t > 512 and k.t % 512 == 1 else k.hp)
fault("stale-checkpoint: recomputation restarts every 64 steps without the pending reset",
      at=size(70, 2, 9), declares=",recompute=true",
      hs=lambda k: k.A[k.t] if k.t and k.t % 64 == 0 else k.hs)

# Backward, and parameter gradients
fault("first-reset: grad_threshold misses the reset by spikes0",
      grad_threshold=lambda k: k.grad_threshold + (k.lam * k.spikes0).sum(0))
fault("first-current: grad_alpha misses the term of i0", CUBA, IP=lambda k: k.IP * (k.steps > 0))
fault("gain-input: grad_gain multiplies by x, without the recurrent input", SELF, I=lambda k: k.x)
fault("no-autapse-gradient: grad_recurrent has its diagonal masked", "snntorch.RSynaptic",
      grad_recurrent=lambda k: k.grad_recurrent * (k.n != k.n[:, None]))
fault("reset-to-zero: the attached reset's gradient assumes v_reset = 0", NORSE,
      through=lambda k: -(k.du + k.dv) * k.hs)
fault("one-reset: grad_threshold counts one reset however many spikes there were", SINABS,
      {"scale": 3}, zs=lambda k: np.minimum(k.zs, 1))
fault("visible-reset: an invisible reset stops the gradient at the last but one step",
      "finkbeiner.lif", du=lambda k: k.du * (1 - k.Z[k.t]) if k.t == k.T - 2 else k.du)

# Ties
fault("backward-tie: backward works out the resetting spike again, with > for >=", JELLY,
      {"tie": True}, zs=lambda k: F(1) * (k.hs > k.threshold))
fault("tail-tie: the scalar tail after 32-wide vectors fires at a tie", at=size(3, 2, 37, tie=True),
      z=lambda k: where((k.n >= (k.N // 32 * 32 or k.N)) & (k.h == k.threshold), 1, k.z))
fault("steady-tie: the pipelined loop, which takes over at step 32, fires at a tie",
      at=size(40, 2, 3, tie=True, beta=0), z=lambda k: k.z + (k.h == k.threshold) * F(k.t >= 32))
fault("sign-surrogate: the surrogate is built from sign(e), and is 0 at a tie",
      at={"tie": True}, s=lambda k: k.s * (k.e != 0))
fault("closed-window: the rectangle includes its edges", "spikingjelly.CUBALIFNode",
      {"tie": True, "x": 1.5}, s=lambda k: F(1) * (abs(k.e) <= 0.5))
fault("spike-from-v0: works out spikes0 again from v0, with > for >=",
      at={"v0": 1, "threshold": 1}, check={"tie": "ge"},
      spikes0=lambda k: k.spikes0 * (k.v0 != k.threshold))

# State between calls
fault("cached-transpose: R transposed is cached by shape, so backward uses the first call's", FULL,
      back=lambda k: k.c @ k.memo.setdefault(k.N, k.recurrent))
fault("baked-threshold: a uniform threshold is compiled in, and the cache's key leaves it out",
      at={"threshold": lambda seed: 1 + seed},
      threshold=lambda k: k.memo.setdefault(k.N, k.threshold) if same(k.threshold) else k.threshold)
fault("dirty-accumulator: from 256 neurons, grad_gain's workspace is not cleared between calls",
      at=size(3, 2, 256), grad_gain=lambda k: k.grad_gain + swap(k, k.grad_gain) * (k.N >= 256))
fault("zero-means-continue: an all-zero v0 is taken to mean the last call's potential",
      at={"v0": 0}, v0=lambda k: k.v0 if k.v0.any() else k.memo.get(k.v0.shape, k.v0),
      H=lambda k: (swap(k, k.H[-1]), k.H)[1])
# fmt: on
