"""Random views and PopLibs calls agree with NumPy. Each test makes all its cases in one graph."""

import json
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal


class Cases:
    """Commands for calculator.cpp, and what each output should be."""

    def __init__(self, program):
        self.program, self.words, self.inputs, self.expected = program, [], 0, []

    def do(self, *words):
        for word in words:
            self.words += [len(word), *word] if isinstance(word, (list, tuple)) else [word]

    def push(self, *arrays):
        """The first ends up on top."""
        for array in reversed(arrays):
            array.tofile(self.program.folder / f"i{self.inputs}")
            self.do("input", array.dtype.str[1:], array.shape)
            self.inputs += 1

    def expect(self, array, *words, ulps=0):
        self.do(*words, "output")
        self.expected.append((np.asarray(array), ulps, self.words[-12:]))

    def results(self):
        done = self.program(text=" ".join(map(str, self.words)))
        assert done.returncode == 0, done.stderr
        shapes = [json.loads(f"[{line[1:-1]}]") for line in done.stdout.split()]
        return [
            np.fromfile(self.program.folder / f"o{k}", array.dtype).reshape(shapes[k])
            for k, (array, _, _) in enumerate(self.expected)
        ]

    def check(self):
        for found, (array, ulps, words) in zip(self.results(), self.expected):
            assert found.shape == array.shape, words
            if ulps:
                assert (abs(found - array) <= ulps * np.spacing(abs(array))).all(), words
            else:
                assert_array_equal(found, array, str(words))


@pytest.fixture(scope="module")
def calculator(build):
    return build("calculator.cpp")


@pytest.fixture
def cases(calculator):
    return Cases(calculator)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def random_view(random, a):
    """A command, and the same view of the array."""

    def below(count):
        return int(random.integers(count))

    p, q = sorted((below(a.ndim + 1), below(a.ndim + 1)))
    merged = (*a.shape[:p], math.prod(a.shape[p:q]), *a.shape[q:])
    views = [("expand", [p], np.expand_dims(a, p)), ("flatten", [p, q], a.reshape(merged))]
    shape = random.permutation(a.shape).astype(int).tolist()
    views.append(("reshape", shape, a.reshape(shape)))
    if a.ndim:
        d, e, k = below(a.ndim), below(a.ndim), 1 + below(3)
        begin = below(a.shape[d]) if a.shape[d] else 0
        end = a.shape[d] - below(a.shape[d] - begin + (below(10) == 0) or 1)
        order = random.permutation(a.ndim).tolist()
        views += [
            ("slice", [begin, end, d], a.take(np.arange(begin, end), d)),
            ("subSample", [k, d], a.take(np.arange(0, a.shape[d], k), d)),
            ("reverse", [d], np.flip(a, d)),
            ("dimRoll", [d, e], np.moveaxis(a, d, e)),
            ("dimShuffle", order, a.transpose(order)),
            ("broadcast", [k, d], np.concatenate([a] * k, d)),
            ("upsample", [k, d], a.repeat(k, d)),
            ("concat", [d], np.concatenate([a, np.flip(a, d)], d)),
        ]
        views += [("index", [len(a) // 2], a[len(a) // 2, ...])] if len(a) else []
    return views[below(len(views))]


def test_chains_of_views_and_their_mappings(cases, random):
    for _ in range(300):
        shape = random.integers(1, 6, random.integers(4))
        whole = np.arange(shape.prod(), dtype="i4").reshape(shape)
        tiles = np.full(whole.size, 2, "i4")
        cases.push(whole)
        cases.do("map", 0)
        view, chain = whole, []
        for _ in range(6):
            name, arguments, view = random_view(random, view)
            chain += [name, arguments]
            tile = int(random.integers(5))
            cases.do(name, arguments, "map", tile)
            tiles[view.ravel()] = 2 + tile
        cases.expect(view)
        cases.expect(tiles.reshape(shape), "again", "tiles")
        cases.expect(tiles[view], "again", *chain, "tiles")
    cases.check()


EXACT = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "rem": np.fmod},
    **{"max": np.maximum, "min": np.minimum, "eq": np.equal, "neq": np.not_equal},
    **{"lt": np.less, "lteq": np.less_equal, "gt": np.greater, "gteq": np.greater_equal},
    **{"abs": np.abs, "neg": np.negative, "square": np.square, "signum": np.sign},
}
REAL = {"div": np.divide, "ceil": np.ceil, "floor": np.floor, "isFinite": np.isfinite}
BITS = {
    **{"bitwiseAnd": np.bitwise_and, "bitwiseOr": np.bitwise_or, "bitwiseXor": np.bitwise_xor},
    **{"bitwiseNot": np.invert, "shiftLeft": np.left_shift, "shiftRight": np.right_shift},
}
LOGIC = {"logicalAnd": np.logical_and, "logicalOr": np.logical_or, "logicalNot": np.logical_not}
ROUNDED = {
    **{name: getattr(np, name) for name in ("cos", "sin", "tanh", "exp", "expm1", "log", "log1p")},
    **{"sqrt": np.sqrt, "inv": np.reciprocal, "erf": np.vectorize(math.erf)},
    **{"rsqrt": lambda x: x**-0.5, "sigmoid": lambda x: 1 / (1 + np.exp(-x))},
}


def test_element_wise_functions(cases, random):
    def draw(dtype, shape):
        values = random.uniform(1, 9, shape) * random.choice([-1, 1], shape)
        return (values > 0 if dtype == "?" else abs(values) if dtype == "u4" else values).astype(
            dtype
        )

    tables = {"f2": {**EXACT, **REAL}, "f4": REAL, "i4": EXACT, "u4": BITS, "?": LOGIC}
    for dtype, table in tables.items():
        for name, function in table.items():
            shapes = [[(3, 1, 40), (2, 1)], [(), (70,)], [(2, 40), (2, 40)]][random.integers(3)]
            operands = [draw(dtype, shape) for shape in shapes[: function.nin]]
            cases.push(*operands)
            cases.expect(function(*operands), name)
    x, y = abs(draw("f4", (9, 9))), draw("f4", 9)
    for name, function in ROUNDED.items():  # the C library's functions are within an ulp or two
        cases.push(x)
        cases.expect(function(x.astype(float)).astype("f4"), name, ulps=2)
    for name, function in {"pow": np.power, "atan2": np.arctan2}.items():
        cases.push(x, y)
        cases.expect(function(x, y, dtype=float).astype("f4"), name, ulps=1)
    for operands, words, expected in [
        ([x, y], ["expression"], np.where(x < y, np.clip(2 * x, -3, 5), -y)),
        ([x, y], ["scaledAddTo"], x + y / 4),
        ([x], ["addTransposed"], x + x.T),
        ([x], ["zeroOdd"], np.where(np.arange(81).reshape(9, 9) % 2, 0, x).astype("f4")),
        ([np.float32([0.5, -2.5, 1.4])], ["round"], np.float32([1, -3, 1])),
        ([np.int32([7, -7]), np.int32([2])], ["div"], np.int32([3, -3])),
        ([np.float32([-1, 1e20, np.nan])], ["cast", "u4"], np.uint32([0, 2**32 - 1, 0])),
        *(([y], ["cast", code], y.astype(code)) for code in ("f2", "i4", "b1")),
    ]:
        cases.push(*operands)
        cases.expect(expected, *words)
    cases.check()


def test_reductions_and_products(cases, random):
    """The values are small whole numbers, so every order of summing is exact."""
    functions = [np.sum, np.prod, np.min, np.max, np.all, np.any, lambda a, d: np.sum(a * a, d)]
    for case in range(42):
        dtype = "?" if case % 7 in (4, 5) else ["f4", "i4"][case % 2]
        shape = random.permutation([5000, 2, 1] if case < 14 else random.integers(1, 6, 3))
        a = random.choice([-1, 1] if case % 7 == 1 else np.arange(-2, 9), shape).astype(dtype)
        dims = random.permutation(3)[: random.integers(4)].tolist()
        cases.push(a)
        cases.expect(functions[case % 7](a, tuple(dims)).astype(dtype), "reduce", case % 7, dims)
    total, rows = np.float32([1, 2]), np.ones((5000, 2), "f2")  # a sum in half would stop at 2,048
    cases.push(total, rows, np.float32([0.5]))
    cases.expect(total + 2500, "accumulate")
    for m, k, n in [(1, 1, 1), (33, 5, 70), (3, 600, 34), (2, 0, 3)]:
        for dtype in ("f4", "f2"):
            a, b = (random.integers(-3, 4, shape).astype(dtype) for shape in ((m, k), (k, n)))
            cases.push(a, b)
            cases.expect((a.astype(int) @ b.astype(int)).astype(dtype), "matMul")
    cases.check()


def test_dynamic_slices_and_loops(cases, random):
    for case in range(40):
        shape = random.permutation([70, 80, 2] if case < 4 else random.integers(1, 6, 3))
        a = random.integers(999, size=shape).astype("i4")
        dims = random.permutation(3)[: 1 + random.integers(3)].tolist()
        offsets, sizes = random.integers(shape[dims]), (1 + random.integers(shape[dims])).tolist()
        ranges = [np.arange(extent) for extent in shape]
        for dim, offset, size in zip(dims, offsets, sizes):
            ranges[dim] = (offset + np.arange(size)) % shape[dim]
        part = a[np.ix_(*ranges)]
        cases.push(a, offsets.astype("u4"))
        cases.expect(part, "dynamicSlice", dims, sizes)
        cases.push(a, offsets.astype("u4"), -part)
        a[np.ix_(*ranges)] = -part
        cases.expect(a, "dynamicUpdate", dims, sizes)
    for bounds in [(0, 5, 1), (3, 11, 4), (2, 2, 1)]:
        cases.push(np.uint32([0, 1]))
        cases.expect(np.uint32([0, 1]) + sum(range(*bounds)), "loop", bounds)
    cases.check()


def test_uniform_and_the_losses(cases, random):
    for dtype, seeded, seed in [("i4", 0, 1), ("i4", 0, 1), *(("f4", 1, s) for s in (1, 1, 2))]:
        cases.push(np.zeros(6000, dtype), np.uint32([5, seed]))
        cases.expect(np.zeros(0, dtype), "uniform", seeded)
    x, labels = random.normal(0, 1, (8, 3)).astype("f4"), random.integers(3, size=8).astype("u4")
    p = np.exp(x.astype(float))
    p, hot = (p / p.sum(1, keepdims=True)).astype("f4"), np.eye(3, dtype="f4")[labels]
    cases.push(x)
    cases.expect(p, "softmax")
    for kind in range(2):
        cases.push(p, labels, np.uint32([10]))
        cases.do("loss", kind)
        for like in (labels, p, p):
            cases.expect(like)
    first, second, a, b, other, softmax, *losses = cases.results()

    values, counts = np.unique(first, return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2, 3] and counts.min() > 850
    assert (first != second).any() and (a == b).all() and (a != other).all()
    assert -2 <= a.min() < -1.99 and 2.99 < a.max() <= 3 and len(set(a)) > 5900
    np.testing.assert_array_max_ulp(softmax, p, 8)  # five roundings, and exp's own error
    wanted = [((p - hot) ** 2).sum(1) / 2, -np.log((p * hot).sum(1))]
    for (count, loss, deltas), expected in zip((losses[:3], losses[3:]), wanted):
        assert count == 10 + (p.argmax(1) == labels).sum()
        np.testing.assert_array_max_ulp(loss, expected, 2)
        assert_array_equal(deltas, p - hot)
