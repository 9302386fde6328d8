"""Judge every one-place mutant of a recurrent kernel in fp32: python -m bench.mutants

Exits with 1 unless the survivors are exactly those that `EQUIVALENT` explains.
"""

from __future__ import annotations

import argparse
import ast
import copy
import inspect
import sys
from collections import Counter
from typing import Any, Iterator

import numpy as np

from snnref.cases.case import Case, Setup
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject

_SHAPE = "only the shape is used, and that is the same"
_LAST = "the list has t + 1 items there, so item t is the last"
EQUIVALENT = {
    **{f"lam = c = np.zeros_like({name})": _SHAPE for name in ("i0", "spikes0")},
    **{f"g_x = np.zeros_like({name})": _SHAPE for name in ("d_spikes", "d_v", "d_i")},
    **{f"for t in range(len({name})):": _SHAPE for name in ("d_spikes", "d_v", "d_i")},
    **{f"for t in reversed(range(len({name}))):": _SHAPE for name in ("d_spikes", "d_v", "d_i")},
    "g_x = np.ones_like(x)": "every element is overwritten",
    "i.append(alpha * i[t] + x[t] + z[-1] @ recurrent.T)": _LAST,
    "i.append(alpha * i[-1] + x[t] + z[t] @ recurrent.T)": _LAST,
    "v.append(beta * v[t] + gain * i[t + 1] + bias - threshold * z[-1])": _LAST,
    "v.append(beta * v[-1] + gain * i[t + 1] + bias - threshold * z[t])": _LAST,
    "de = dz * (1 / (1 + abs(threshold - v[t + 1]))) ** 2": "the sign is lost in abs",
}

# Names of one shape stand in for each other, so that few mutants die of a mere crash.
KIN = (
    ("beta", "alpha", "threshold", "gain", "bias"),
    ("v0", "i0", "spikes0"),
    ("x", "d_spikes", "d_v", "d_i"),
    ("v", "i", "z"),
    ("lam", "c", "dz", "de"),
    ("g_beta", "g_alpha", "g_threshold", "g_gain", "g_bias"),
)
OPERATORS = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add, ast.Mult),
    ast.Mult: (ast.Add, ast.Div),
    ast.Div: (ast.Mult,),
    ast.Pow: (ast.Mult,),
    ast.MatMult: (ast.Mult,),
}


def rcuba(x, beta, alpha, threshold, gain, bias, recurrent, v0, i0, spikes0, d_spikes, d_v, d_i):
    v, i, z = [v0], [i0], [spikes0]
    for t in range(len(x)):
        i.append(alpha * i[t] + x[t] + z[t] @ recurrent.T)
        v.append(beta * v[t] + gain * i[t + 1] + bias - threshold * z[t])
        z.append(np.float32(v[t + 1] > threshold))
    lam = c = np.zeros_like(v0)
    g_beta = g_alpha = g_threshold = g_gain = g_bias = g_recurrent = 0
    g_x = np.zeros_like(x)
    for t in reversed(range(len(x))):
        dz = d_spikes[t] + c @ recurrent
        de = dz * (1 / (1 + abs(v[t + 1] - threshold))) ** 2
        lam = d_v[t] + beta * lam + de
        c = gain * lam + d_i[t] + alpha * c
        g_x[t] = c
        g_beta += (lam * v[t]).sum(0)
        g_alpha += (c * i[t]).sum(0)
        g_threshold -= (de + lam * z[t]).sum(0)
        g_gain += (lam * i[t + 1]).sum(0)
        g_bias += lam.sum(0)
        g_recurrent += c.T @ z[t]
    out = {"spikes": z[1:], "v": v[1:], "i": i[1:], "grad_x": g_x, "grad_recurrent": g_recurrent}
    out.update(grad_beta=g_beta, grad_alpha=g_alpha, grad_threshold=g_threshold)
    out.update(grad_gain=g_gain, grad_bias=g_bias)
    out.update(grad_v0=beta * lam, grad_i0=alpha * c, grad_spikes0=c @ recurrent)
    return out


def replacements(node: ast.AST) -> Iterator[ast.AST]:
    def but(**fields: Any) -> ast.AST:
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    if isinstance(node, (ast.BinOp, ast.AugAssign)):
        yield from (but(op=op()) for op in OPERATORS[type(node.op)])
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
        if not isinstance(node.op, (ast.Add, ast.Mult)):
            yield but(left=node.right, right=node.left)
    elif isinstance(node, ast.AugAssign):
        yield ast.Assign([node.target], node.value)
    elif isinstance(node, ast.Compare):
        yield from (but(ops=[op()]) for op in (ast.GtE, ast.Lt, ast.LtE, ast.Eq, ast.NotEq))
    elif isinstance(node, ast.Constant) and isinstance(node.value, int):
        yield from (ast.Constant(node.value + step) for step in (-1, 1, 2**-10))
    elif isinstance(node, ast.Name) and node.id == "t" and isinstance(node.ctx, ast.Load):
        yield from (ast.parse(text, mode="eval").body for text in ("t - 1", "t + 1", "0", "-1"))
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield from (
            but(id=name) for kin in KIN if node.id in kin for name in kin if name != node.id
        )
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    elif isinstance(node, ast.Attribute) and node.attr in ("sum", "zeros_like"):
        yield but(attr={"sum": "mean", "zeros_like": "ones_like"}[node.attr])
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("abs", "reversed"):
        yield node.args[0]
    if isinstance(node, ast.Name) and node.id == "recurrent":
        yield ast.Attribute(node, "T", ast.Load())


def mutants(source: str) -> dict[str, str]:
    """The source of each mutant, by the line that it changes."""
    tree, found = ast.parse(source), {}
    lines = ast.unparse(tree).splitlines()
    for parent in list(ast.walk(tree)):
        for field, value in ast.iter_fields(parent):
            slots = enumerate(value) if isinstance(value, list) else [(field, value)]
            holder: Any = value if isinstance(value, list) else vars(parent)
            for key, node in list(slots):
                for holder[key] in replacements(node):
                    text = ast.unparse(ast.fix_missing_locations(tree))
                    for old, new in zip(lines, text.splitlines()):
                        if old != new:
                            found[new.strip()] = text
                holder[key] = node
    return found


def judge(source: str) -> str:
    """The verdict, or "crash" where the kernel that failed had raised."""
    scope: dict[str, Any] = {"np": np}
    exec(source, scope)
    raised = []

    def kernel(**given: np.ndarray) -> dict[str, np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                out = scope["rcuba"](**given)
                return {name: np.array(a, np.float32) for name, a in out.items()}
        except Exception:
            raised.append(True)
            raise

    kernel.__signature__ = inspect.signature(rcuba)  # type: ignore[attr-defined]
    subject = Subject(kernel)
    setup = subject.setup("paper.rcuba", "fp32")
    verdict = run_cases(subject, setup, _cases(setup)).verdict
    return "crash" if raised else verdict


def _cases(setup: Setup, kept: list[Case] = []) -> list[Case]:  # noqa: B006
    """Those of `snnref.check`, which are the same for every mutant."""
    kept[:] = kept or all_cases(setup)
    return kept


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    if sys.version_info < (3, 9):
        parser.error("the sweep needs Python 3.9 or later, for ast.unparse")
    source = inspect.getsource(rcuba)
    if (verdict := judge(source)) != "pass":
        print(f"the kernel itself does not pass: {verdict}")
        return 1
    counts: Counter[str] = Counter()
    survivors = set()
    for line, text in mutants(source).items():
        verdict = judge(text)
        counts[verdict] += 1
        if verdict not in ("fail", "crash"):
            survivors.add(line)
            print(f"{verdict}: {line}\n    {EQUIVALENT.get(line, 'NOT EQUIVALENT')}", flush=True)
    for line in set(EQUIVALENT) - survivors:
        print(f"listed as equivalent, but did not survive: {line}")
    print(
        f"{sum(counts.values())} mutants: {counts['fail']} judged wrong, {counts['crash']} raised, "
        f"{len(survivors)} survived, {len(survivors - set(EQUIVALENT))} of them unexplained"
    )
    return int(survivors != set(EQUIVALENT))


if __name__ == "__main__":
    sys.exit(main())
