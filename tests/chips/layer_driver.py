"""The example neuron as a time-multiplexed layer: the driver holds each neuron's state."""

from cocotb.triggers import Timer

states = []


async def start(dut, v0, timer0):
    states[:] = zip(v0, timer0)


async def step(dut, x, shift, threshold, refractory):
    found = []
    for n, (dut.v0.value, dut.timer0.value) in enumerate(states):
        dut.x.value, dut.shift.value = x[n], shift[n]
        dut.threshold.value, dut.refractory.value = threshold[n], refractory[n]
        for dut.load.value, dut.clk.value in ((1, 0), (1, 1), (0, 0), (0, 1)):
            await Timer(1, "ns")
        states[n] = dut.v.value, dut.timer.value
        found.append((dut.spikes.value, *states[n]))
    return dict(zip(("spikes", "v", "timer"), zip(*found)))
