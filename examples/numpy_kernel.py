"""The paper's LIF neuron in NumPy, forward and backward. Run it, or:

snnref check examples/numpy_kernel.py:lif
"""

import numpy as np

import snnref


def lif(x: np.ndarray, beta: np.ndarray, threshold: np.ndarray, d_spikes: np.ndarray) -> dict:
    spikes, v, grad_x = (np.empty_like(x) for _ in range(3))
    h = z = grad = np.zeros_like(x[0])
    for t in range(len(x)):
        v[t] = h = beta * h + x[t] - threshold * z
        spikes[t] = z = (h > threshold).astype(x.dtype)
    for t in reversed(range(len(x))):
        grad_x[t] = grad = beta * grad + d_spikes[t] / (1 + abs(v[t] - threshold)) ** 2
    return {"spikes": spikes, "v": v, "grad_x": grad_x}


if __name__ == "__main__":
    for numerics in ("fp32", "fp16"):
        print(snnref.check(lif, "paper.lif", numerics=numerics))
