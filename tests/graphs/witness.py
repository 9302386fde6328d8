"""Small NIR graphs, and a runner for them that shares nothing with snnref."""

import numpy as np

DT = 1e-3
KINDS = ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF")


def neurons(kind, shape, rng, **fixed):
    import nir

    def drawn(low, high):
        return rng.uniform(low, high, shape).astype(np.float32)

    values = {"r": drawn(0.5, 1.5) * np.float32(3 if "L" in kind else 0.3 / DT)}
    if "L" in kind:
        values.update({"tau_mem" if "Cuba" in kind else "tau": drawn(4 * DT, 9 * DT)})
        values["v_leak"] = drawn(0.05, 0.2)
    if "Cuba" in kind:
        values.update(tau_syn=drawn(2 * DT, 3 * DT), w_in=drawn(0.8, 1.5))
    if kind.endswith("F"):
        values.update(v_threshold=drawn(0.7, 1.2), v_reset=drawn(0.1, 0.3))
    values.update({name: np.full(shape, value, np.float32) for name, value in fixed.items()})
    return getattr(nir, kind)(**values)


def affine(rng, outputs, inputs, gain=1.0):
    import nir

    weight, bias = rng.normal(0.3, 0.6, (outputs, inputs)), rng.uniform(0.02, 0.1, outputs)
    return nir.Affine((gain * weight).astype(np.float32), bias.astype(np.float32))


def wired(nodes, *paths, inputs=(4,), outputs=(5,)):
    import nir

    ends = {"input": nir.Input(np.array(inputs)), "output": nir.Output(np.array(outputs))}
    edges = [edge for path in paths for edge in zip(path.split(), path.split()[1:])]
    return nir.NIRGraph({**ends, **nodes}, edges, type_check=False)


def network(first="CubaLIF", second="LIF", seed=0):
    """Two layers, with feedback, a delayed skip connection and a scale.

    Its nodes are listed in an order of computation, so an edge that leads back closes the cycle.
    """
    import nir

    rng = np.random.default_rng(seed)
    nodes = {
        "fc1": affine(rng, 6, 4),
        "a": neurons(first, 6, rng),
        "loop": affine(rng, 6, 6, -0.2),
        "fc2": affine(rng, 5, 6, 0.6),
        "skip": affine(rng, 5, 4, 0.3),
        "late": nir.Delay((np.array([0, 1, 2, 3, 1]) * DT).astype(np.float32)),
        "scale": nir.Scale(rng.uniform(0.5, 1.5, 5).astype(np.float32)),
        "b": neurons(second, 5, rng),
    }
    return wired(nodes, "input fc1 a loop a fc2 b output", "input skip late scale b")


def spikes(steps=40, batch=2, shape=(4,), seed=0):
    return (np.random.default_rng(seed).random((steps, batch, *shape)) < 0.3).astype(np.float32)


def run(graph, x, dtype=np.float32, dt=DT, **how):
    """``how`` holds conventions by their names, for all nodes or as ``NODE.name``."""
    order = [name for name in graph.nodes if name not in ("input", "output")] + ["output"]
    zero = np.zeros((x.shape[1], 1), dtype)
    last = {
        name: (getattr(node, "bias", zero) + zero).astype(dtype) * (how.get("feedback") != "zero")
        for name, node in graph.nodes.items()
    }
    states, history, trace = {}, {}, {}
    for t in range(len(x)):
        late = how.get("delay") == "input"
        now = {"input": (x[t - late] * (t >= late)).astype(dtype)}
        for name in order:
            node = graph.nodes[name]
            total = sum(now.get(a, last[a]) for a, b in graph.edges if b == name)
            p = {k: v.astype(dtype) for k, v in vars(node).items() if isinstance(v, np.ndarray)}
            if "r" in p:
                own = {**how, **{k[len(name) + 1 :]: v for k, v in how.items() if name + "." in k}}
                found = states[name] = _step(node, states.get(name), total, dtype, dt, own)
            elif "delay" in p:
                history.setdefault(name, []).append(total)
                lags = np.rint(node.delay / dt).astype(int)
                columns = [
                    history[name][max(t - k, 0)][:, n] * (t >= k) for n, k in enumerate(lags)
                ]
                found = {"y": np.stack(columns, 1).astype(dtype)}
            elif "weight" in p:
                found = {"y": total @ p["weight"].T + p.get("bias", dtype(0))}
            else:
                found = {"y": total * p.get("scale", dtype(1))}
            now[name] = next(found[k] for k in ("spikes", "v", "y") if k in found)
            for what in found.keys() - {"carried"}:
                assert found[what].dtype == dtype
                trace.setdefault(f"{name}.{what}", []).append(found[what])
        last = now
    return {"x": x, **{name: np.stack(steps) for name, steps in trace.items()}}


def _step(node, state, x, dtype, dt, how):
    """As frameworks do it: constants are worked out in fp64, rounded, and then multiplied."""
    p = {k: v.astype(np.float64) for k, v in vars(node).items() if isinstance(v, np.ndarray)}

    def factors(tau):
        exact, euler = np.exp(-dt / tau), 1 - dt / tau
        decay = exact if how.get("decay") == "exact" else euler
        return decay, 1 - (exact if how.get("drive") == "exact" else euler)

    start = p.get(how.get("start"), 0) + np.zeros(x.shape)
    state = state or {"carried": start.astype(dtype), "i": 0 * x, "spikes": 0 * x}
    found = {}
    if "tau_syn" in p:
        alpha, share = factors(p["tau_syn"])
        found["i"] = dtype(alpha) * state["i"] + dtype(share * p["w_in"]) * x
        x = state["i"] if how.get("order") == "v_first" else found["i"]
    beta, share = factors(p.get("tau", p.get("tau_mem"))) if "v_leak" in p else (1.0, dt)
    rest = dtype((1 - beta) * p.get("v_leak", 0))
    v = dtype(beta) * state["carried"] + rest + dtype(share * p["r"]) * x
    if "v_threshold" not in p:
        return {**found, "v": v, "carried": v}
    threshold = dtype(p["v_threshold"])

    def reset(v, z):
        if how.get("reset") == "subtract":
            return v - z * threshold
        return np.where(z > 0, dtype(p["v_reset"]), v)

    late = how.get("reset_at") == "after_input"
    v = reset(v, state["spikes"]) if late else v
    z = (v >= threshold if how.get("tie") == "ge" else v > threshold).astype(dtype)
    z = (np.ceil(v / threshold) - 1).clip(0) if how.get("count") == "multi" else z
    carried = v if late else reset(v, z)
    shown = v if how.get("report") == "pre" else carried
    return {**found, "v": shown, "spikes": z, "carried": carried}


def only(trace, *endings):
    return {k: v for k, v in trace.items() if k == "x" or k.endswith(endings)}
