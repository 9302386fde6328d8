"""Arrays that note what NumPy is asked to do with them, for one step of one lane."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Callable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from snnref.spec.numerics import FORMATS

if TYPE_CHECKING:
    from snnref.judge.compiled.program import Program

REAL, TRUTH, BITS = np.dtype(np.float64), np.dtype(np.bool_), np.dtype(np.int64)
_EXPONENT = 0x7FF << 52


class Staged(NDArrayOperatorsMixin):
    """The result of ``op`` on ``args``. A leaf has none, and its ``detail`` says what it reads.

    Whatever its ``dtype``, a floating value is held in fp64.
    """

    def __init__(
        self, program: Program, op: str, args: tuple[Staged, ...], detail: Any, dtype: Any
    ) -> None:
        self.program, self.op, self.args, self.detail, self.dtype = program, op, args, detail, dtype
        self.shape, self.number = program.shape, len(program.values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            return NotImplemented
        return _UFUNCS[ufunc](*map(self.program.lift, operands))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function](self.program, *args, **options)

    def __bool__(self) -> bool:
        raise TypeError("a staged value is not known yet")

    def __len__(self) -> int:
        return 1

    def __getitem__(self, steps: Any) -> Staged:
        return self

    def any(self) -> bool:
        """The replay asks only so as to skip work. See :meth:`Program.anywhere`."""
        return self.program.anywhere(_truth(self))

    def max(self) -> float:
        """A bound, which is all that the replay's shortcuts ask for."""
        if self.program.bound < math.inf:
            self.program.assume(abs(self) <= self.program.bound)
        return self.program.bound

    def min(self) -> float:
        return -self.max()

    def view(self, dtype: Any) -> Staged:
        return self.program.value("view", (self,), dtype=np.dtype(dtype))

    def astype(self, dtype: Any, **_: Any) -> Staged:
        if dtype == REAL:
            return _real(self)
        form = next(form for form in FORMATS.values() if form.dtype == dtype)
        size = abs(self)
        # Adding a number whose last place is the format's rounds off the places below it.
        binade = np.maximum((size.view(BITS) & _EXPONENT).view(REAL), form.smallest_normal)
        shifter = binade * 2.0 ** (53 - form.precision)
        rounded: Any = np.where(size <= form.largest, (size + shifter) - shifter, np.inf)
        return _where(self.program, self < 0, -rounded, rounded)


def _real(a: Staged) -> Staged:
    if a.dtype == TRUTH:
        return _where(a.program, a, 1.0, 0.0)
    return a.args[0] if a.op == "typed" else a


def _truth(a: Staged) -> Staged:
    return a if a.dtype == TRUTH else a != 0


def _is(a: Staged, number: float) -> bool:
    return a.op == "constant" and a.detail == number


def _where(program: Program, condition: Any, yes: Any, no: Any) -> Staged:
    condition, yes, no = _truth(program.lift(condition)), program.lift(yes), program.lift(no)
    if yes.dtype != TRUTH or no.dtype != TRUTH:
        yes, no = _real(yes), _real(no)
    if condition.op == "constant":
        return yes if condition.detail else no
    return program.value("select", (condition, yes, no), dtype=yes.dtype)


def _operation(op: str, result: Any = None, commutes: bool = False) -> Callable[..., Staged]:
    """On whole numbers if an operand is one, and otherwise on reals."""

    def apply(*operands: Staged) -> Staged:
        program = operands[0].program
        if any(a.dtype == BITS for a in operands):
            args = [a if a.dtype == BITS else program.constant(a.detail, BITS) for a in operands]
        else:
            args = [_real(a) for a in operands]
        if commutes:
            args.sort(key=lambda a: a.number)
        return program.value(op, tuple(args), dtype=args[0].dtype if result is None else result)

    return apply


def _add(a: Staged, b: Staged) -> Staged:
    if _is(a, 0) or _is(b, 0):
        return _real(b if _is(a, 0) else a)
    return _operation("add", commutes=True)(a, b)


def _multiply(a: Staged, b: Staged) -> Staged:
    for first, second in ((a, b), (b, a)):
        if _is(first, 1):
            return _real(second)
        if second.dtype == TRUTH and first.op == "constant" and math.isfinite(first.detail):
            return _where(a.program, second, _real(first), 0.0)
    return _operation("multiply", commutes=True)(a, b)


def _absolute(a: Staged) -> Staged:
    while a.op in ("negative", "absolute"):
        a = a.args[0]
    return _operation("absolute")(a)


def _logic(op: str) -> Callable[[Staged, Staged], Staged]:
    def apply(a: Staged, b: Staged) -> Staged:
        if BITS in (a.dtype, b.dtype):
            return _operation(op)(a, b)
        return a.program.value(op, (_truth(a), _truth(b)), dtype=TRUTH)

    return apply


def _not(a: Staged) -> Staged:
    if a.op == "xor":  # which only this function makes
        return a.args[0]
    return _logic("xor")(a, a.program.lift(True))


def _extreme(beats: Callable[..., Any], a: Staged, b: Staged) -> Staged:
    """As in NumPy, a NaN wins. A comparison with one is false, which already picks ``b``."""
    if b.op == "constant" and not math.isnan(b.detail):
        return _where(a.program, beats(b, a), b, a)
    return _where(a.program, np.isnan(a), a, _where(a.program, beats(a, b), a, b))


_PLAIN = "subtract divide negative left_shift floor ceil rint sqrt exp log tanh"
_COMPARISONS = "less less_equal greater greater_equal equal not_equal"
_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, op): _operation(op) for op in _PLAIN.split()},
    **{getattr(np, op): _operation(op, TRUTH) for op in _COMPARISONS.split()},
    np.add: _add,
    np.multiply: _multiply,
    np.absolute: _absolute,
    np.bitwise_and: _logic("and"),
    np.bitwise_or: _logic("or"),
    np.invert: _not,
    np.logical_not: _not,
    np.maximum: functools.partial(_extreme, np.greater),
    np.minimum: functools.partial(_extreme, np.less),
    np.fmin: lambda a, b: np.where(np.isnan(b) | (a < b), a, b),
    np.isnan: lambda a: a != a,
    np.isfinite: lambda a: abs(a) < math.inf,
    np.sign: lambda a: np.where(a > 0, 1.0, np.where(a < 0, -1.0, a)),
}
_LARGEST = float(np.finfo(np.float64).max)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.broadcast_to: lambda _, a, shape: a,
    np.zeros_like: lambda program, a: program.lift(0.0),
    np.clip: lambda _, a, low, high: np.minimum(np.maximum(a, low), high),
    np.nan_to_num: lambda _, a: np.where(np.isnan(a), 0.0, np.clip(a, -_LARGEST, _LARGEST)),
}
