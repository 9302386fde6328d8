"""What Sun et al. report for their hardware. Nothing here was measured by this project."""

from __future__ import annotations

from bench.tables import markdown

HEADING = "Quoted from Sun et al., and not measured here:"
_DEVICES = ("IPU Mk2", "A100", "V100", "GTX 1080")
_TFLOPS = {
    "DNN": ("1.02", "0.22", "0.16", "0.10"),
    "DSNN": ("1.04", "0.22", "0.16", "0.10"),
    "CNN": ("3.24", "0.70", "0.51", "0.33"),
    "CSNN": ("1.85", "0.40", "0.29", "0.19"),
}
_IMAGES = {
    "DSNN, images/s": ("46,297.17", "9,858.92", "7,207.24", "4,639.89"),
    "CSNN, images/s": ("15,566.16", "5,608.43", "3,883.89", "2,635.54"),
}
_POWER = {
    "DSNN, W": ("92.12", "60.51", "55.71", "49.29"),
    "DSNN, images/s/W": ("502.59", "162.93", "129.4", "94.4"),
    "CSNN, W": ("92.57", "68.86", "61.99", "55.44"),
    "CSNN, images/s/W": ("168.16", "81.44", "62.65", "47.54"),
}


def _table(title: str, rows: dict[str, tuple[str, ...]]) -> str:
    return markdown([title, *_DEVICES], ([name, *cells] for name, cells in rows.items()))


#: The paper gives its sweeps only as plots, so for those its text is summarised.
QUOTED = {
    "flops": _table("Table II: TFLOPS", _TFLOPS),
    "baseline": _table("Tables III and IV", _IMAGES),
    "batch": "Figure 4b: at a batch of 8, the IPU is 14 times as fast as an A100.",
    "width": "Figure 5a: GPUs are insensitive to width; the IPU leads most when it is small.",
    "depth": "Figure 5b: deeper kernels slow the GPUs.",
    "neurons": "Figure 6: recurrent and current-based neurons narrow the IPU's lead over a V100.",
    "dynamics": "Figure 7a: on the IPU, the CSNN's neurons take as long as its synapses.",
    "precision": "Figure 7b: fp16 makes a marginal difference on every device.",
    "population": "Figure 8: with one step, the IPU reaches about 145,000 images/s.",
    "accuracy": (
        "Figure 9: on CIFAR-10 after 5 epochs, 10 outputs over 25 steps reach 52.2%, and 500 "
        "outputs in one step almost as much."
    ),
    "power": _table("Tables III and IV", _POWER),
}
