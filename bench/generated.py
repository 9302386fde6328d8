"""Generated layers, forward and backward, against the hand-written one and the compilers.

    python -m bench.generated [--threads N] [--rounds N] [--short]

Every entry is judged, and then they take turns. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import statistics
import time
from typing import Any, Callable, Dict

import numpy as np

import snnref
from snnref.benchmarking import machine, workload
from snnref.engine import numba_backend, threads
from snnref.models import model_of
from snnref.ops import detach, spike

Job = Callable[[], Dict[str, Any]]

SLOWER_AT_MOST, FASTER_AT_LEAST = 1.3, 2.5
CONSTANTS = {"beta": 0.9, "rho": 0.95, "kappa": 1.8, "threshold": 1.0}
OURS, WHOLE, BY_HAND = "generated", "generated, with v and a", "hand-written"


def adapt(
    fire: Any, hold: Any, state: Any, x: Any, beta: Any, rho: Any, kappa: Any, threshold: Any
) -> Any:
    """The adaptive step that every entry runs. ``hold`` stops a gradient."""
    v, a, z = state
    a = rho * a + (1 - rho) * z
    v = beta * v + x - threshold * hold(z)
    return v, a, fire(v - (threshold + kappa * a))


@snnref.model
def alif(x, v, a, spikes, beta, rho, kappa, threshold):  # type: ignore[no-untyped-def]
    state = adapt(spike, detach, (v, a, spikes), x, beta, rho, kappa, threshold)
    return dict(zip(("v", "a", "spikes"), state))


def compiled(x: np.ndarray, d_spikes: np.ndarray, chunk: int) -> Job:
    import torch

    from bench.peers.compile_peer import _compile, _Fire

    @_compile
    def steps(xs: Any, state: Any) -> Any:
        spikes = []
        for drive in xs.unbind(0):
            state = adapt(_Fire.apply, torch.detach, state, drive, **CONSTANTS)
            spikes.append(state[2])
        return torch.stack(spikes), state

    def job() -> dict[str, Any]:
        drives, pieces = torch.from_numpy(x).requires_grad_(), []
        state = tuple(torch.zeros(x.shape[1:], requires_grad=True) for _ in range(3))
        for piece in drives.split(chunk):
            spikes, state = steps(piece, state)
            pieces.append(spikes)
        (grad_x,) = torch.autograd.grad(pieces, drives, torch.from_numpy(d_spikes).split(chunk))
        return {"spikes": [piece.detach().numpy() for piece in pieces], "grad_x": grad_x.numpy()}

    return job


def scanned(x: np.ndarray, d_spikes: np.ndarray, unroll: int) -> Job:
    import jax

    from bench.peers.jax_peer import _fire

    def step(state: Any, drive: Any) -> Any:
        state = adapt(_fire, jax.lax.stop_gradient, state, drive, **CONSTANTS)
        return state, state[2]

    @jax.jit
    def both(drives: Any, d: Any) -> dict[str, Any]:
        start = (jax.numpy.zeros_like(drives[0]),) * 3
        spikes, back = jax.vjp(lambda xs: jax.lax.scan(step, start, xs, unroll=unroll)[1], drives)
        return {"spikes": spikes, "grad_x": back(d)[0]}

    arrays = jax.device_put((x, d_spikes))
    return lambda: jax.block_until_ready(both(*arrays))


def judge(label: str, neuron: Any, numerics: str, inputs: dict[str, Any], job: Job) -> None:
    """The first and last neurons of each sample. Sums over all of them are left to the tests."""

    def sample(array: Any) -> np.ndarray:
        array = np.concatenate(array) if isinstance(array, list) else np.asarray(array)
        return np.concatenate([array[..., :24], array[..., -24:]], -1) if array.ndim else array

    traces = {k: v for k, v in job().items() if k == "grad_x" or not k.startswith("grad_")}
    trace = {name: sample(value) for name, value in {**inputs, **traces}.items()}
    judgement = snnref.judge_trace(neuron, trace, numerics)
    if not judgement:
        raise SystemExit(f"{label} was not timed, because it did not pass: {judgement}")


def race(
    title: str,
    neuron: Any,
    numerics: str,
    inputs: dict[str, Any],
    jobs: dict[str, Job],
    rounds: int,
) -> dict[str, float]:
    """Each entry's time as a multiple of the generated layer's: the median over the rounds."""
    for label, job in jobs.items():
        judge(label, neuron, numerics, inputs, job)
    times: dict[str, list[float]] = {label: [] for label in jobs}
    for turn in range(rounds):
        for label in list(jobs)[:: -1 if turn % 2 else 1]:
            time.sleep(0.02)  # the last entry's threads may still be spinning
            times[label].append(min(_seconds(jobs[label]) for _ in range(3)))
    print(title)
    ratios = {k: statistics.median(np.divide(own, times[OURS])) for k, own in times.items()}
    for label, ratio in ratios.items():
        print(f"  {label:28}{1e3 * statistics.median(times[label]):8.1f} ms{ratio:7.2f}x")
    return ratios


def _clock() -> float:
    """On one processor, the process's own time leaves out whatever else the machine is doing."""
    return time.process_time() if len(machine.processors()) == 1 else time.perf_counter()


def _seconds(job: Job) -> float:
    start = _clock()
    job()
    return _clock() - start


def measure(short: bool, count: int, rounds: int) -> list[str]:
    """Returns the targets that were missed."""
    task, missed = workload("layer").short() if short else workload("layer"), []
    print(f"{task.steps} steps, batch {task.batch}, {task.neurons} neurons, {count} thread(s)")
    for numerics, gradients in (("fp32", "x"), ("fp16", "x"), ("fp32", None)):
        inputs = task.layer_inputs(snnref.Numerics.named(numerics).dtype)
        inputs["beta"] = np.asarray(CONSTANTS["beta"], inputs["x"].dtype)
        run = functools.partial(numba_backend, numerics=numerics, gradients=gradients, **inputs)
        neurons = {OURS: model_of("paper.lif"), BY_HAND: "paper.lif"}
        jobs: dict[str, Job] = {k: functools.partial(run, neuron) for k, neuron in neurons.items()}
        title = f"LIF, {numerics}, {'grad_x' if gradients else 'every gradient'}"
        if race(title, "paper.lif", numerics, inputs, jobs, rounds)[BY_HAND] < 1 / SLOWER_AT_MOST:
            missed.append(f"{title}: over {SLOWER_AT_MOST} times the hand-written layer's time")

    inputs = {**task.layer_inputs(np.float32), **{k: np.float32(v) for k, v in CONSTANTS.items()}}
    whole = functools.partial(numba_backend, alif, gradients="x", **inputs)
    jobs = {
        OURS: functools.partial(whole, traces="spikes"),
        WHOLE: whole,
    }  # peers give spikes alone
    peers = (("torch", "torch.compile", compiled, (5, 10)), ("jax", "JAX", scanned, (1, 4)))
    for package, label, make, sizes in peers:
        if importlib.util.find_spec(package) is None:
            missed.append(f"the adaptive layer was not compared with {label}: install {package}")
            continue
        if package == "torch":
            importlib.import_module("torch").set_num_threads(count)
        jobs.update(
            {f"{label}, unrolled {k}": make(inputs["x"], inputs["d_spikes"], k) for k in sizes}
        )
    ratios = race("adaptive, fp32, grad_x", alif, "fp32", inputs, jobs, rounds)
    if any(
        ratio < FASTER_AT_LEAST for label, ratio in ratios.items() if label not in (OURS, WHOLE)
    ):
        missed.append(f"adaptive: under {FASTER_AT_LEAST} times as fast as the fastest peer")
    return missed


def main() -> int:
    parser, available = argparse.ArgumentParser(description=__doc__), len(machine.processors())
    parser.add_argument("--threads", type=int, choices=range(1, available + 1), default=available)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=9, metavar="N")
    parser.add_argument(
        "--short", action="store_true", help="a small layer, whose times mean little"
    )
    options = parser.parse_args()
    print(machine.describe())
    machine.keep_pages()
    with machine.confined(options.threads), threads(options.threads):
        missed = measure(options.short, options.threads, options.rounds)
    print("\n".join(f"missed: {target}" for target in missed) or "every target was met")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
