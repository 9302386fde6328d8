"""``snnref train``"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Any

from snnref.adapters import nir_export
from snnref.cli import options as shared
from snnref.data import download
from snnref.data.dataset import Dataset
from snnref.report.record import write_json
from snnref.spec import Numerics, UsageError
from snnref.spec.network import LOSSES, Loss, sizes_of
from snnref.spec.settings import parse_settings
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_lists import SpikeOverflow
from snnref.spec.trainer import AdamW
from snnref.spec.vocabulary import unknown
from snnref.training import report
from snnref.training.loop import SAVE_SECONDS, train
from snnref.training.problem import Problem, spiking_layer
from snnref.training.recipe import Recipe, find_trainer

_PICTURES = (".png", ".svg", ".pdf")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NETWORK", help="dsnn, csnn, or sizes like 2312-256-10")

    add = parser.add_argument_group("data").add_argument
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="MNIST-format, CIFAR-10 (binary), N-MNIST, SHD, DVS-Gesture or event arrays "
        "(default: a synthetic task)",
    )
    add("--download", action="store_true", help="fetch MNIST into DIR, or the user's cache")
    add("--mirror", metavar="URL", help="where --download finds MNIST's four files")
    add(
        "--hold-out",
        type=float,
        metavar="SHARE",
        help="test on a share of the training split, or of the only split",
    )
    add("--duration", type=float, metavar="MS", help="the time that the steps of event data span")
    add("--resolution", type=int, metavar="N", help="shrink a camera's events to N x N")
    add(
        "--standardise",
        "--standardize",
        action="store_true",
        help="give each channel of the images a mean of 0 and a standard deviation of 1",
    )

    add = parser.add_argument_group("network").add_argument
    add("--steps", type=int, metavar="T", help="time steps (25 for images, 100 for events)")
    add("--outputs", type=int, metavar="N", help="output neurons, shared among the classes")
    add(
        "--neuron",
        default="paper.lif",
        metavar="NAME",
        help="a preset (paper.lif), or file.py:model",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a field of the neuron (slope=25) or a constant (beta=0.95)",
    )
    add("--loss", choices=LOSSES, default="count", help="(count)")

    add = parser.add_argument_group("training").add_argument
    add(
        "--backend",
        default="numba",
        metavar="NAME",
        help="numba (the default), emulator, ipumodel, ipu or module:class",
    )
    add(
        "--numerics",
        default="fp32",
        metavar="NAME",
        help="fp32 (the default), or fp16 with fp32 master weights and loss scaling",
    )
    add("--epochs", type=_count, metavar="N", help="(1 for images, 15 for events)")
    add("--batch-size", type=_count, metavar="N", help="(128 for images, 48 for events)")
    add("--seed", type=int, default=0, metavar="N", help="of the weights and the order (0)")
    add("--lr", type=float, default=AdamW.lr, metavar="RATE", help="AdamW's (%(default)s)")
    add(
        "--anneal",
        action="store_true",
        help="lower the learning rate in a straight line, to zero at the end of the last epoch",
    )
    add(
        "--weight-decay",
        type=float,
        default=AdamW.weight_decay,
        metavar="RATE",
        help="AdamW's (%(default)s)",
    )

    add = parser.add_argument_group("sparse spikes").add_argument
    add(
        "--max-activity",
        type=float,
        metavar="A",
        help="a spike list's capacity, as a share of its hidden layer",
    )
    add("--ipus", type=_count, metavar="N", help="place the whole network on 1 to 16 IPUs")
    add(
        "--sparse",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="another field of Sparsity, such as delay=true or overflow=error",
    )

    add = parser.add_argument_group("results").add_argument
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--plot", type=Path, metavar="FILE", help="draw loss and accuracy (.png, .svg or .pdf)")
    add("--nir", type=Path, metavar="FILE", help="export the trained network as a NIR graph")
    add("--checkpoint", type=Path, metavar="FILE", help="save the run here; resume it if it exists")
    add(
        "--checkpoint-every",
        type=float,
        metavar="SECONDS",
        help=f"({SAVE_SECONDS:g}, and after each epoch)",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text) < 10 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"a whole number from 1 to 999999999, not {text!r}")
    return int(text)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _value(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _sparse_fields(options: argparse.Namespace) -> dict[str, Any]:
    """Without ``--max-activity`` every neuron is listed, and training equals dense training."""
    if options.max_activity is None and options.ipus is None and not options.sparse:
        return {}
    settings = {"seed": options.seed, "overflow": "count"}  # the report gives the count
    known = [field.name for field in dataclasses.fields(Sparsity) if field.name != "max_activity"]
    known.append("neurons_per_tile")
    for text in options.sparse:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise UsageError(f"a sparse setting is NAME=VALUE, as in delay=true, not {text!r}")
        if name not in known:
            raise unknown("sparse setting", name, known)
        settings[name] = _value(value)
    fields = {"ipus": options.ipus or 1, "neurons_per_tile": settings.pop("neurons_per_tile", None)}
    base = Sparsity.lossless() if options.max_activity is None else Sparsity(options.max_activity)
    return {**fields, "sparsity": dataclasses.replace(base, **settings)}


def _data(options: argparse.Namespace, problem: Problem, sparse: bool) -> Dataset:
    path = options.data
    if options.download:
        path = path or download.default_folder()
        download.download_mnist(
            path, [options.mirror] if options.mirror else download.MIRRORS, _say
        )
    elif options.mirror:
        raise UsageError("--mirror is for --download")
    if path:
        return problem.read(path, options.hold_out)
    if options.hold_out is not None:
        raise UsageError("--hold-out needs --data")
    _say("no --data was given, so this trains on a built-in synthetic task")
    return problem.invent(events=sparse)


def run(options: argparse.Namespace) -> int:
    # Whatever can be refused without the data is refused before it is read.
    sizes_of(options.network)
    numerics, optimizer = (
        Numerics.named(options.numerics),
        AdamW(options.lr, weight_decay=options.weight_decay),
    )
    spiking = spiking_layer(options.neuron, parse_settings(options.set))
    sparse = _sparse_fields(options)
    if not sparse:
        find_trainer(options.backend)
    if options.plot and options.plot.suffix.lower() not in _PICTURES:
        raise UsageError(f"a plot is one of {', '.join(_PICTURES)}, not {options.plot}")
    if options.checkpoint_every is not None and not options.checkpoint:
        raise UsageError("--checkpoint-every needs --checkpoint")
    every = SAVE_SECONDS if options.checkpoint_every is None else options.checkpoint_every
    if options.checkpoint:  # it is an input too, so it must not be cleared away as a report is
        shared.check_writable(options.checkpoint)
    shared.check_reports(options, options.checkpoint)
    if options.nir:
        shared.check_writable(options.nir)
        others = filter(None, (options.checkpoint, options.json, options.plot))
        if options.nir.suffix != ".nir" or options.nir.resolve() in map(Path.resolve, others):
            raise UsageError(f"--nir takes a file of its own that ends in .nir, not {options.nir}")

    problem = Problem(
        options.network,
        spiking,
        Loss(options.loss),
        options.steps,
        options.outputs,
        options.duration,
        options.resolution,
    )
    data = _data(options, problem, bool(sparse))
    for note in data.notes:
        _say(f"{data.name}: {note}")
    network = problem.network(data)
    if options.nir:
        nir_export.check_exportable(network, bool(sparse))
    recipe = Recipe(
        network,
        options.backend,
        numerics.name,
        optimizer,
        options.batch_size,
        options.seed,
        standardise=options.standardise,
        **sparse,
    )
    if options.anneal:
        epochs = options.epochs or recipe.defaults["epochs"]
        recipe = dataclasses.replace(recipe, decay_epochs=epochs)
    title = f"{options.network} on {data.name}, {network.steps} steps, {network.outputs} outputs"
    _say(
        f"{title}: {len(data.train):,} training and {len(data.test):,} test samples "
        f"of {list(data.train.shape)}, in batches of {recipe.batch_size}"
    )
    try:
        finished = train(recipe, data, options.epochs, options.checkpoint, every, _say)
    except SpikeOverflow as error:
        _say(f"snnref: {error}")
        return 1
    except MemoryError:
        raise UsageError("out of memory: use a smaller batch, network or number of steps") from None

    print(report.summary(finished))
    if options.json:
        result = report.described(finished)
        result["data"]["folder"] = options.data and str(options.data)
        result["data"].update({k: vars(options)[k] for k in ("hold_out", "duration", "resolution")})
        write_json(options.json, {"network": options.network, **result})
    if options.nir:
        nir_export.to_nir(network, finished.parameters, path=options.nir)
        for name, value in nir_export.unsaid(network).items():
            _say(f"{options.nir}: NIR cannot say {name}={value}, so other frameworks will differ")
    if options.plot:
        from snnref.training.plot import write_plot  # matplotlib takes a while to load

        write_plot(options.plot, finished, title)
    return 1 if report.failure(finished) else 0
