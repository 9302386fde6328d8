"""The operations of a step function. ``snnref.ops`` is their public face."""

from __future__ import annotations

from typing import Any, Callable

from snnref.spec.errors import UsageError
from snnref.tracing.graph import ordered
from snnref.tracing.surrogates import surrogate as named_surrogate
from snnref.tracing.values import Value, apply

#: The cap of a count that has none. No format holds every whole number up to it.
NO_CAP = 2**62


def exp(a: Any) -> Any:
    """The exponential function."""
    return apply("exp", a)


def log(a: Any) -> Any:
    """The natural logarithm."""
    return apply("log", a)


def sqrt(a: Any) -> Any:
    """The square root."""
    return apply("sqrt", a)


def tanh(a: Any) -> Any:
    """The hyperbolic tangent."""
    return apply("tanh", a)


def sigmoid(a: Any) -> Any:
    """1 / (1 + exp(−a))."""
    return apply("sigmoid", a)


def floor(a: Any) -> Any:
    """The largest whole number that is not above ``a``. It passes no gradient."""
    return apply("floor", a)


def maximum(a: Any, b: Any) -> Any:
    """The larger of two values. Where they are equal, the gradient may go to either."""
    return apply("maximum", a, b)


def where(condition: Any, a: Any, b: Any) -> Any:
    """``a`` where a comparison holds or there is a spike, and ``b`` elsewhere.

    No gradient reaches the condition. To let one reach a spike z, write z * a + (1 - z) * b.
    """
    return apply("where", condition, a, b)


def _width(bits: Any) -> int:
    if isinstance(bits, Value) or bits not in range(1, 65):
        what = "a traced value: make it a convention" if isinstance(bits, Value) else repr(bits)
        raise UsageError(f"a width is a whole number of bits from 1 to 64, not {what}")
    return int(bits)


def saturate(a: Any, bits: int) -> Any:
    """The nearest whole number to ``a`` that so many signed bits hold."""
    return apply("saturate", a, detail=_width(bits))


def wrap(a: Any, bits: int) -> Any:
    """The lowest bits of a whole number, read as two's complement. Unsigned is ``a & mask``."""
    return apply("wrap", a, detail=_width(bits))


def accumulate(start: Any, term: Any, bits: int) -> Any:
    """Add ``term`` to ``start`` one source at a time, in order, saturating after each.

    ``term`` holds products such as ``spikes @ weights``. It is worked out for each source, as
    if that were the only one.
    """
    if not isinstance(term, Value):
        raise UsageError("accumulate needs a traced term: run its model with snnref.simulate")
    if not any(each.op == "dot" for each in ordered([term.node])):
        raise UsageError("the term of accumulate must hold a product such as spikes @ weights")
    return apply("accumulate", start, term, detail=_width(bits))


def detach(a: Any) -> Any:
    """``a``, as a constant in the backward pass."""
    return apply("detach", a)


def straight_through(value: Any, like: Any) -> Any:
    """``value`` in the forward pass, and ``like`` in the backward pass."""
    return apply("through", value, like)


def spike(
    e: Any,
    tie: str = "gt",
    surrogate: str | Callable[[Any], Any] = "fast_sigmoid",
    *,
    every: Any = None,
    most: int | None = None,
) -> Any:
    """1 where the margin ``e``, such as v − threshold, is above zero, and 0 elsewhere.

    Args:
        tie: whether a margin of exactly zero fires (``"ge"``) or not (``"gt"``).
        surrogate: what stands for the derivative: a function of ``e``, or a surrogate's name.
        every: count one more spike for each further ``every`` of margin. It must be positive.
        most: the cap of that count.
    """
    if tie not in ("gt", "ge"):
        raise UsageError(f"tie is 'gt' or 'ge', not {tie!r}")
    if most is not None and (every is None or not isinstance(most, int) or most < 1):
        raise UsageError(f"most is a positive whole number, and needs every; it was {most!r}")
    function = named_surrogate(surrogate) if isinstance(surrogate, str) else surrogate
    if not callable(function):
        raise UsageError(f"a surrogate is a name or a function of e, not {surrogate!r}")
    slope = function(apply("stored", e)) if isinstance(e, Value) else 0
    if every is None:
        return apply("spike", e, slope, detail=tie)
    return apply("count", e, slope, every, most or NO_CAP, detail=tie)
