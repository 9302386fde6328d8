"""One event of Spiker+'s neuron, which is a state machine that has no port for v."""

from cocotb.triggers import Timer


async def cycle(dut):
    for level in (0, 1):
        dut.clk.value = level
        await Timer(1, "ns")


async def start(dut, threshold, v_reset):
    dut.v_th.value, dut.rst_n.value, dut.restart.value = threshold, 0, 0
    dut.exc.value = dut.inh.value = dut.inh_spike.value = dut.inh_weight.value = 0
    dut.exc_spike.value, dut.exc_weight.value = 1, 0
    if hasattr(dut, "v_reset"):
        dut.v_reset.value = v_reset
    await cycle(dut)
    dut.rst_n.value = 1
    await cycle(dut)


async def step(dut, x, tick):
    dut.exc_weight.value, dut.exc.value, dut.inh.value = x, 1, tick
    await cycle(dut)
    spikes = dut.out_spike.value
    dut.exc.value = dut.inh.value = 0
    await cycle(dut)
    return {"spikes": spikes, "v": dut.datapath.v.value}
