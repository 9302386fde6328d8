"""Any JAX function as a backend. JAX is imported only when the backend runs."""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from snnref.adapters import arguments
from snnref.adapters.arguments import Arguments
from snnref.spec import Unavailable, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.errors import Breach


def from_jax(
    function: Callable[..., Any],
    *,
    per: str | None = None,
    outputs: Sequence[str] = (),
    gradients: bool | Sequence[str] = True,
    **traits: Any,
) -> Callable[..., Any]:
    """Wrap a JAX step or sequence function as a backend, with gradients from ``jax.vjp``.

    Arguments and results are named as for :func:`from_torch`. A step is run by ``jax.lax.scan``.
    XLA flushes subnormal fp32 and bf16 values to zero, so the backend declares that.

    Args:
        per: ``"step"`` (x is [B, N]) or ``"sequence"`` ([T, B, N]). The default is ``"step"``
            if a state is named.
        outputs: the names of a returned tuple's items, if not the spikes and the states.
        gradients: the inputs to differentiate: ``True`` for all, ``False`` for none.
        **traits: as for :func:`snnref.backend`. ``strict`` is true unless it is given.
    """
    said = arguments.Wrapped(arguments.after_x(function), per, outputs, gradients)
    if "state" in said.parameters:
        raise UsageError("a JAX step names each of its states, such as v and spikes")
    profiles = dict(arguments.AUTOGRAD_SUMS if arguments.sums_gradients(said) else {})
    profiles.update({k: f"{profiles.get(k, k)},subnormals=flush" for k in ("fp32", "bf16")})
    name = getattr(function, "__name__", type(function).__name__)
    run = functools.partial(_run, function)
    return arguments.as_backend(name, said, run, {"where": where, "profiles": profiles, **traits})


def where() -> str:
    """Describe the place, or say what to install."""
    try:
        import jax
    except Exception as error:  # a broken install raises all kinds
        raise Unavailable(f"jax cannot be imported ({error}): pip install jax") from None
    return f"JAX {jax.__version__}, on {jax.default_backend()}"


def _run(function: Any, read: Arguments, accepts: Accepts, given: dict[str, Any]) -> dict[str, Any]:
    import jax

    arrays = {k: v for k, v in given.items() if isinstance(v, np.ndarray)}
    others = tuple((k, v) for k, v in given.items() if k not in arrays)
    # A sequence function is compiled only if its author compiled it.
    run = _compiled() if read.stepwise else _both_ways
    placed = {name: jax.numpy.asarray(array) for name, array in arrays.items()}
    found = run(function, read, accepts.layout.index("T"), others, placed)
    return {name: np.asarray(value) for name, value in found.items()}


@functools.lru_cache(maxsize=None)
def _compiled() -> Any:
    import jax

    return jax.jit(_both_ways, static_argnums=range(4))


def _both_ways(
    function: Any, read: Arguments, time: int, others: Any, arrays: Mapping[str, Any]
) -> dict[str, Any]:
    import jax

    def forward(leaves: Mapping[str, Any]) -> dict[str, Any]:
        given = {**dict(others), **arrays, **leaves}
        return (
            _steps(function, read, time, given)
            if read.stepwise
            else _sequence(function, read, given)
        )

    leaves = {name: arrays[name] for name in read.differentiated if name in arrays}
    if not leaves or not any(name in arrays for name in read.cotangents):
        return forward({})
    traces, pull = jax.vjp(forward, leaves)
    (found,) = pull({k: _cotangent(k, v, arrays.get(f"d_{k}")) for k, v in traces.items()})
    return {**traces, **{f"grad_{name}": value for name, value in found.items()}}


def _cotangent(name: str, trace: Any, given: Any) -> Any:
    import jax

    if not jax.numpy.issubdtype(trace.dtype, jax.numpy.floating):
        return np.zeros(trace.shape, jax.dtypes.float0)
    if given is not None and given.shape != trace.shape:
        raise Breach(f"has shape {list(trace.shape)}, not {list(given.shape)}", name)
    return jax.numpy.zeros_like(trace) if given is None else given.astype(trace.dtype)


def _sequence(function: Any, read: Arguments, given: Mapping[str, Any]) -> Any:
    starts = {k: given[f"{v}0"] for k, v in read.states.items() if f"{v}0" in given}
    drives = {name: given[name] for name in read.names.drives if name in given}
    return read.named(function(drives.pop("x"), **drives, **read.fixed(given), **starts))


def _steps(function: Any, read: Arguments, time: int, given: Mapping[str, Any]) -> Any:
    import jax
    import jax.numpy as jnp

    fixed = read.fixed(given)
    drives = {k: jnp.moveaxis(given[k], time, 0) for k in read.names.drives if k in given}
    start = {}
    for name, output in read.states.items():
        dtype = read.names.format_of(str(output), given["numerics"]).dtype
        start[name] = given.get(f"{output}0", jnp.zeros(drives["x"].shape[1:], dtype))

    def step(state: Mapping[str, Any], now: dict[str, Any]) -> Any:
        found = read.named(function(now.pop("x"), **now, **fixed, **state))
        # The outputs keep their own dtypes, so one that is too wide is still seen.
        return {k: v.astype(state[k].dtype) for k, v in read.next_state(found).items()}, found

    return {k: jnp.moveaxis(v, 0, time) for k, v in jax.lax.scan(step, start, drives)[1].items()}
