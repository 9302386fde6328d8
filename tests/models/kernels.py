"""Each of the library's neurons again, by hand, with nothing from snnref.

A step takes ``o``, the operations of NumPy or of torch. It returns its outputs and ``back``, its
derivative by hand, which NumPy runs. torch runs autograd instead.
"""

import math


def logistic(o, e):
    s = o.sigmoid(4 * e)
    return 4 * s * (1 - s)


def atan(o, e):
    return 1 / (1 + (math.pi * e) ** 2)


def superspike(o, e):
    return 1 / (1 + abs(e)) ** 2


def boxcar(o, e):
    return o.mask((e > -0.5) & (e <= 0.5), e)


def plif(o, x, v, w, v_threshold, v_reset):
    q = o.sigmoid(w)
    drive = x - (v - v_reset)
    h = v + drive * q
    z = o.ge(h - v_threshold, logistic)

    def back(dz, dv):
        de = (dz + dv * (v_reset - h)) * logistic(o, h - v_threshold)
        dh = de + dv * (1 - z)
        return dh * q, dh - dh * q, dh * drive * q * (1 - q), -de, dv * z + dh * q

    return (z, z * v_reset + (1 - z) * h), back


def lapicque(o, x, v, R, C, time_step, threshold):
    rate = time_step / (R * C)
    fired = o.mask(v > threshold, v)
    h = (1 - rate) * v + rate * R * x - fired * threshold
    z = o.gt(h - threshold, atan)

    def back(dz, dv):
        de = dz * atan(o, h - threshold)
        dh = de + dv
        d_rate = dh * (R * x - v)
        dR = dh * rate * x - d_rate * rate / R
        dC, d_step = -d_rate * rate / C, d_rate / (R * C)
        return dh * rate * R, dh * (1 - rate), dR, dC, d_step, -de - dh * fired

    return (z, h), back


def alpha_synapse(o, x, syn_exc, syn_inh, v, alpha, beta, threshold):
    keep = o.mask(v <= threshold, v)
    exc, inh = alpha * syn_exc + x, beta * syn_inh - x
    gap = o.log(beta) - o.log(alpha)
    scale = o.log(alpha) / gap + 1
    h = keep * scale * (exc + inh)
    z = o.gt(h - threshold, atan)

    def back(dz, d_exc, d_inh, dv):
        de = dz * atan(o, h - threshold)
        dh = keep * (de + dv)
        d_exc, d_inh = keep * d_exc + dh * scale, keep * d_inh + dh * scale
        d_scale = dh * (exc + inh)
        d_gap = -d_scale * o.log(alpha) / gap / gap
        d_alpha = d_exc * syn_exc + (d_scale / gap - d_gap) / alpha
        d_beta = d_inh * syn_inh + d_gap / beta
        return d_exc - d_inh, alpha * d_exc, beta * d_inh, 0 * keep, d_alpha, d_beta, -de

    return (z, keep * exc, keep * inh, h), back


def iaf(o, x, v, spike_threshold, min_v_mem):
    def slope(o, e):
        width = o.detach(spike_threshold) / 2
        return o.exp(-abs(e) / width) / width

    h = v + x
    count = o.relu(o.floor(h / spike_threshold))
    z = o.fire(count, h - o.detach(spike_threshold), slope)
    over = h - z * spike_threshold - min_v_mem

    def back(dz, dv):
        du = dv * o.mask(over > 0, x)
        dh = du + (dz - du * spike_threshold) * slope(o, h - spike_threshold)
        return dh, dh, -du * z, dv - du

    return (z, o.relu(over) + min_v_mem), back


def qif(o, x, v, tau, v_c, a0, v_threshold, v_rest, v_reset):
    low, high = v - v_rest, v - v_c
    drive = x + a0 * low * high
    h = v + drive / tau
    z = o.ge(h - v_threshold, logistic)

    def back(dz, dv):
        de = (dz + dv * (v_reset - h)) * logistic(o, h - v_threshold)
        dh = de + dv * (1 - z)
        dx = dh / tau
        d_last, d_tau = dh + dx * a0 * (low + high), -dx * drive / tau
        return dx, d_last, d_tau, -dx * a0 * low, dx * low * high, -de, -dx * a0 * high, dv * z

    return (z, z * v_reset + (1 - z) * h), back


def eif(o, x, v, tau, delta_T, theta_rh, v_threshold, v_rest, v_reset):
    u = (v - theta_rh) / delta_T
    surge = o.exp(u)
    drive = x + v_rest - v + delta_T * surge
    h = v + drive / tau
    z = o.ge(h - v_threshold, logistic)

    def back(dz, dv):
        de = (dz + dv * (v_reset - h)) * logistic(o, h - v_threshold)
        dh = de + dv * (1 - z)
        dx = dh / tau
        du = dx * delta_T * surge / delta_T
        return dx, dh - dx + du, -dx * drive / tau, dx * surge - du * u, -du, -de, dx, dv * z

    return (z, z * v_reset + (1 - z) * h), back


def izhikevich(o, x, v, w, tau, v_c, a0, v_threshold, v_reset, v_rest, tau_w, a, b):
    low, high = v - v_rest, v - v_c
    drive = x + a0 * low * high - w
    h = v + drive / tau
    z = o.ge(h - v_threshold, logistic)
    pull = a * (h - v_rest) - w

    def back(dz, dv, dw):
        dp = dw / tau_w
        de = (dz + dv * (v_reset - h) + dw * b) * logistic(o, h - v_threshold)
        dh = de + dv * (1 - z) + dp * a
        dx = dh / tau
        states = dx, dh + dx * a0 * (low + high), dw - dp - dx
        shape = -dx * drive / tau, -dx * a0 * low, dx * low * high
        levels = -de, dv * z, -dx * a0 * high - dp * a
        return *states, *shape, *levels, -dp * pull / tau_w, dp * (h - v_rest), dw * z

    return (z, z * v_reset + (1 - z) * h, w + pull / tau_w + b * z), back


def adex(
    o, x, v, i, a, adaptation_current, adaptation_spike, delta_T,
    tau_ada_inv, tau_syn_inv, tau_mem_inv, v_leak, v_th, v_reset, dt,
):  # fmt: skip
    m, s, r = dt * tau_mem_inv, dt * tau_syn_inv, dt * tau_ada_inv
    j, u = i + x, (v - v_th) / delta_T
    surge = o.exp(u)
    drive = v_leak - v + delta_T * surge + j - a
    h = v + m * drive
    pull = adaptation_current * (v - v_leak) - a
    z = o.gt(h - v_th, superspike)

    def back(dz, dv, di, da):
        de = (dz + dv * (v_reset - h) + da * adaptation_spike) * superspike(o, h - v_th)
        dh = de + dv * (1 - z)
        dd, dp = dh * m, da * r
        du, dl = dd * delta_T * surge / delta_T, dp * adaptation_current - dd
        dj = dd + di - di * s
        dm, ds, dr = dh * drive, -di * j, da * pull
        states = dj, dh + du + dl, dj, da - dp - dd
        shape = dp * (v - v_leak), da * z, dd * surge - du * u
        d_dt = dm * tau_mem_inv + ds * tau_syn_inv + dr * tau_ada_inv
        return *states, *shape, dr * dt, ds * dt, dm * dt, -dl, -de - du, dv * z, d_dt

    return (z, z * v_reset + (1 - z) * h, j - s * j, a + r * pull + z * adaptation_spike), back


def lsnn(o, x, v, i, b, tau_syn_inv, tau_mem_inv, tau_adapt_inv, v_leak, v_th, v_reset, beta, dt):
    m, s, r = dt * tau_mem_inv, dt * tau_syn_inv, dt * tau_adapt_inv
    drive = v_leak - v + i
    h = v + m * drive
    level = b + r * (v_th - b)
    z = o.gt(h - level, superspike)

    def back(dz, dv, di, db):
        de = (dz + dv * (v_reset - h) + db * beta) * superspike(o, h - level)
        dh, dl = de + dv * (1 - z), db - de
        dm, ds, dr = dh * drive, -di * i, dl * (v_th - b)
        states = di, dh - dh * m, di - di * s + dh * m, dl - dl * r
        d_dt = dm * tau_mem_inv + ds * tau_syn_inv + dr * tau_adapt_inv
        return *states, ds * dt, dm * dt, dr * dt, dh * m, dl * r, dv * z, db * z, d_dt

    return (z, z * v_reset + (1 - z) * h, i - s * i + x, level + z * beta), back


def alif(o, x, v, b, tau_mem, tau_adapt, adapt_scale, spike_threshold):
    def slope(o, e):
        width = o.detach(level) / 2
        return o.exp(-abs(e) / width) / width

    decay, rho = o.exp(-1 / tau_mem), o.exp(-1 / tau_adapt)
    h = decay * v + (1 - decay) * x
    level = spike_threshold + adapt_scale * b
    z = o.ge(h - o.detach(level), slope)

    def back(dz, dv, db):
        dh = dv + (dz - dv * level + db * (1 - rho)) * slope(o, h - level)
        dl = -dv * z
        d_mem = dh * (v - x) * decay / tau_mem / tau_mem
        d_adapt = db * (b - z) * rho / tau_adapt / tau_adapt
        return dh * (1 - decay), dh * decay, db * rho + dl * adapt_scale, d_mem, d_adapt, dl * b, dl

    return (z, h - z * level, rho * b + (1 - rho) * z), back


def adlif(o, x, v, w, spikes, alpha, beta, a, b, threshold):
    slow = beta * w + a * v + b * spikes
    h = alpha * (v - spikes) + (1 - alpha) * (x - slow)
    z = o.gt(h - threshold, boxcar)

    def back(dz, dv, dw):
        de = dz * boxcar(o, h - threshold)
        dh = de + dv
        dx = dh * (1 - alpha)
        ds = dw - dx
        states = dx, alpha * dh + a * ds, beta * ds, b * ds - alpha * dh
        return *states, dh * (v - spikes - x + slow), ds * w, ds * v, ds * spikes, -de

    return (z, h, slow), back


def radlif(o, x, v, w, spikes, alpha, beta, a, b, V, threshold):
    slow = beta * w + a * v + b * spikes
    total = x + o.dot(spikes, V)
    h = alpha * (v - spikes) + (1 - alpha) * (total - slow)
    z = o.gt(h - threshold, boxcar)

    def back(dz, dv, dw):
        de = dz * boxcar(o, h - threshold)
        dh = de + dv
        dx = dh * (1 - alpha)
        ds = dw - dx
        states = dx, alpha * dh + a * ds, beta * ds, b * ds - alpha * dh + o.dot(dx, V.T)
        d_matrix = o.outer(spikes, dx)
        return *states, dh * (v - spikes - total + slow), ds * w, ds * v, ds * spikes, d_matrix, -de

    return (z, h, slow), back


def refrac(o, x, v, i, rho, tau_syn_inv, tau_mem_inv, v_leak, v_th, v_reset, rho_reset, dt):
    m, s = dt * tau_mem_inv, dt * tau_syn_inv
    j = i + x
    drive = v_leak - v + j
    h = v + m * drive
    crossed, held = o.gt(h - v_th, superspike), o.gt(rho, superspike)
    free = crossed * v_reset + (1 - crossed) * h
    z = (1 - held) * crossed
    left = o.relu(rho - held)

    def back(dz, dv, di, d_rho):
        dz = dz + d_rho * (rho_reset - left)
        d_left, d_free = d_rho * (1 - z) * o.mask(left > 0, x), dv * (1 - held)
        d_held = dv * (v - free) - dz * crossed - d_left
        de = (dz * (1 - held) + d_free * (v_reset - h)) * superspike(o, h - v_th)
        dh = de + d_free * (1 - crossed)
        dj, dm, ds = dh * m + di - di * s, dh * drive, -di * j
        states = dj, dv * held + dh - dh * m, dj, d_left + d_held * superspike(o, rho)
        d_dt = dm * tau_mem_inv + ds * tau_syn_inv
        return *states, ds * dt, dm * dt, dh * m, -de, d_free * crossed, d_rho * z, d_dt

    return (z, held * v + (1 - held) * free, j - s * j, z * rho_reset + (1 - z) * left), back


def bindsnet(o, x, v, refrac_count, thresh, rest, reset, refrac, tc_decay):
    decay = o.exp(-1 / tc_decay)
    listening = o.mask(refrac_count <= 0, x)
    h = (v - rest) * decay + rest + listening * x
    z = o.ge(h - thresh, superspike)

    def back(dz, dv):
        de = dz * superspike(o, h - thresh)
        dh = de + dv * (1 - z)
        d_tc = dh * (v - rest) * decay / tc_decay / tc_decay
        return dh * listening, dh * decay, None, -de, dh - dh * decay, dv * z, None, d_tc

    return (z, o.where(z > 0, reset, h), o.where(z > 0, refrac, refrac_count - 1)), back


def brian(o, x, v, timer, tau, refractory, v_rest, v_th, v_reset):
    awake = o.mask(timer <= 0, x)
    drive = v_rest - v + x
    h = v + awake * drive / tau
    z = awake * o.gt(h - v_th, superspike)

    def back(dz, dv):
        de = awake * dz * superspike(o, h - v_th)
        dh = de + dv * (1 - z)
        dx = awake * dh / tau
        return dx, dh - dx, None, -dx * drive / tau, None, dx, -de, dv * z

    return (z, o.where(z > 0, v_reset, h), o.relu(o.where(z > 0, refractory, timer) - 1)), back


#: Each preset's step, and the states that it returns after the spikes.
STEPS = {
    "spikingjelly.ParametricLIFNode": (plif, "v"),
    "spikingjelly.QIFNode": (qif, "v"),
    "spikingjelly.EIFNode": (eif, "v"),
    "spikingjelly.IzhikevichNode": (izhikevich, "v w"),
    "snntorch.Lapicque": (lapicque, "v"),
    "snntorch.Alpha": (alpha_synapse, "syn_exc syn_inh v"),
    "norse.LSNNCell": (lsnn, "v i b"),
    "norse.LIFAdExCell": (adex, "v i a"),
    "norse.LIFRefracCell": (refrac, "v i rho"),
    "sinabs.ALIF": (alif, "v b"),
    "sinabs.IAF": (iaf, "v"),
    "sparch.adLIF": (adlif, "v w"),
    "sparch.RadLIF": (radlif, "v w"),
    "bindsnet.LIFNodes": (bindsnet, "v refrac_count"),
    "brian2.LIF": (brian, "v timer"),
}
#: The states that have no gradient.
TIMERS = ("refrac_count", "timer")
