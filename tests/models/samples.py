"""Seeded inputs within a model's ranges, with every parameter, start and cotangent given."""

import numpy as np


def sample(model, seed, dtype=np.float64, shape=(12, 2, 16)):
    names, random = model.signature, np.random.default_rng(seed)
    inputs = {}
    for name in names.inputs:
        low, high = names.ranges.get(name, (0, 1) if names.is_whole(name) else (-1, 1))
        value = random.uniform(low, high, names.shape_of(name, shape))
        inputs[name] = np.rint(value) if names.is_whole(name) else value
    inputs["x"] = (inputs["x"] + 0.5) * 2.0 ** random.integers(0, 5, shape[2])
    return {name: value.astype(dtype) for name, value in inputs.items()}
