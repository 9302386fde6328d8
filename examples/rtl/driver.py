"""lif.v as a backend, through cocotb:

snnref check examples/rtl/driver.py:design --neuron examples/rtl/model.py:lif
"""

from pathlib import Path

from cocotb.triggers import Timer

import snnref


async def cycle(dut):
    for level in (0, 1):
        dut.clk.value = level
        await Timer(1, "ns")


async def start(dut, v0, timer0, shift, threshold, refractory):
    dut.v0.value, dut.timer0.value = v0, timer0
    dut.shift.value, dut.threshold.value, dut.refractory.value = shift, threshold, refractory
    dut.load.value = 1
    await cycle(dut)
    dut.load.value = 0


async def step(dut, x):
    dut.x.value = x
    await cycle(dut)
    return {"spikes": dut.spikes.value, "v": dut.v.value, "timer": dut.timer.value}


design = snnref.from_cocotb(start, step, sources=[Path(__file__).with_name("lif.v")], top="lif")
