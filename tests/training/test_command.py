"""``snnref train``, as a user runs it."""

import json
import signal
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

from snnref.cli import main
from snnref.files.npz import read_npz, write_npz
from tests.data import formats


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs the command in a folder that holds ``mnist`` and ``nmnist``, and returns its JSON."""
    monkeypatch.chdir(tmp_path)
    formats.mnist(tmp_path / "mnist")
    generator = np.random.default_rng(0)
    formats.nmnist(
        tmp_path / "nmnist", generator.integers(0, (34, 34, 2, 300_000), (3000, 4)).tolist()
    )

    def run(line, status=0):
        assert main(["train", *line.split(), "--json", "out.json"]) == status
        return json.loads((tmp_path / "out.json").read_text()) if status == 0 else None

    return run


SMALL = "100-32-10 --data mnist --steps 5 --batch-size 16 --lr 0.02"


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_it_learns_and_says_where_it_ran(train, capsys, backend, numerics):
    result = train(f"{SMALL} --epochs 8 --backend {backend} --numerics {numerics}")
    assert result["test_accuracy"] > 0.9 and result["samples_per_second"] > 0
    assert backend in result["where"].lower() and numerics in result["numerics"]
    assert (result["loss_scale"] > 1) == (numerics == "fp16")
    assert len(result["losses"]) == 8 * 5 and result["epochs"][-1]["loss"] < 0.5
    output = capsys.readouterr()
    assert "epoch 8/8: loss" in output.err and result["where"] in output.out
    assert not result["at_chance"] and "chance" not in output.out


@pytest.mark.parametrize(
    "line", [SMALL, "2312-8-10 --data nmnist --steps 4 --epochs 1 --max-activity 0.5"]
)
def test_a_run_at_chance_says_so_and_shows_each_layers_rate(train, capsys, line):
    result, output = train(f"{line} --set threshold=1000"), capsys.readouterr().out
    assert result["at_chance"] and [layer["rate"] for layer in result["firing"]] == [0, 0]
    assert "at chance" in output and output.count("firing rate 0 spikes") == 2


ADAPTIVE = """
import snnref
from snnref.ops import detach, spike

@snnref.model(ranges={"beta": (0, 1), "rho": (0, 1)})
def alif(x, v, a, spikes, beta, rho=0.9, *, tie="gt"):
    a = rho * a + (1 - rho) * spikes
    v = beta * v + x - detach(spikes)
    z = spike(v - 1 - a, tie=tie, surrogate=lambda e: 1 / (1 + abs(e)) ** 2)
    return {"v": v, "a": a, "spikes": z}
"""


@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_a_model_in_a_file_learns_and_resumes_unless_it_has_changed(
    train, tmp_path, capsys, backend
):
    (tmp_path / "mine.py").write_text(ADAPTIVE)
    (tmp_path / "other.py").write_text(ADAPTIVE.replace("- 1 - a", "- 1 - 2 * a"))
    line = f"{SMALL} --backend {backend} --set beta=0.9 --set tie=ge --checkpoint run.npz --neuron"
    train(f"{line} mine.py:alif --epochs 4")
    result = train(f"{line} mine.py:alif --epochs 8")
    assert result["test_accuracy"] > 0.9 and "generated kernel" in result["where"]
    assert result["recipe"]["network"]["layers"][1]["constants"] == {"beta": 0.9, "rho": 0.9}
    train(f"{line} other.py:alif --epochs 9", status=2)
    assert "network.layers[1].neuron.graph is" in capsys.readouterr().err


def test_the_flags_of_the_cifar_recipe_reach_the_run(train):
    result = train(f"{SMALL} --epochs 2 --standardise --anneal")
    assert result["recipe"]["decay_epochs"] == 2 and 0 < result["standard"]["mean"][0] < 1


def test_the_defaults_are_the_recipe(train):
    images, events = train("dsnn --data mnist"), train("2312-8-10 --data nmnist")
    for result, expected in ((images, (25, 128, 1)), (events, (100, 48, 15))):
        recipe = result["recipe"]
        assert (recipe["network"]["steps"], recipe["batch_size"], len(result["epochs"])) == expected
        neurons = recipe["network"]["layers"][1]
        assert (neurons["beta"], neurons["neuron"]["slope"], recipe["optimizer"]["lr"]) == (
            0.9,
            1,
            1e-3,
        )


def test_a_trainer_of_ones_own(train):
    result = train(f"{SMALL} --epochs 4 --backend tests.training.faulty:Plain")
    assert result["test_accuracy"] > 0.9 and result["where"] == "on the host"


def test_the_seed_decides_the_result(train):
    first, again, other = (train(f"{SMALL} --seed {seed}")["losses"] for seed in (1, 1, 2))
    assert first == again != other


def test_without_data_it_says_that_the_task_is_synthetic(train, capsys):
    result = train("40-16-4 --steps 4 --lr 0.01")
    output = capsys.readouterr()
    assert "synthetic" in output.err and "synthetic" in output.out
    assert result["data"]["name"] == "synthetic" and result["test_accuracy"] > 0.6


def test_options_reach_the_network(train, tmp_path):
    formats.cifar(tmp_path / "cifar")
    options = "--steps 2 --outputs 30 --loss mse --neuron paper.cuba --set alpha=0.25 --set tie=ge"
    network = train(f"csnn --data cifar {options}")["recipe"]["network"]
    *_, dense, neurons = network["layers"]
    assert (network["input_shape"], network["loss"]["kind"], dense["outputs"]) == (
        [3, 32, 32],
        "mse",
        30,
    )
    assert (neurons["alpha"], neurons["neuron"]["tie"]) == (0.25, "ge")


def test_gestures_shrink_to_the_networks_input(train, tmp_path):
    formats.gestures(
        tmp_path / "dvs", formats.aedat(formats.packet([(1, 1, 1, 5, 1)])), [(2, 0, 9)]
    )
    network = train("128-11 --data dvs --epochs 1 --steps 3")["recipe"]["network"]
    assert (network["input_shape"], network["classes"]) == ([2, 8, 8], 11)


def test_the_plot_shows_loss_and_accuracy(train, tmp_path):
    train(f"{SMALL} --epochs 2 --plot figures/run.svg")
    picture = (tmp_path / "figures" / "run.svg").read_text()
    assert ElementTree.fromstring(picture).tag.endswith("svg")
    assert all(
        f"<!-- {words}" in picture for words in ("loss", "accuracy", "test: ", "100-32-10 on")
    )


def test_dropped_spikes_are_reported_and_survive_a_resume(train, capsys):
    line = "2312-40-10 --data nmnist --steps 10 --batch-size 4 --max-activity 0.05"
    line += " --set threshold=0.1 --sparse second_threshold=0"
    whole = train(f"{line} --epochs 2")
    assert whole["dropped_spikes"] > 0 and whole["overflow"]["test"]["dropped_spikes"] > 0
    assert f"dropped {whole['dropped_spikes']:,} of" in capsys.readouterr().out
    train(f"{line} --epochs 1 --checkpoint run.npz")
    resumed = train(f"{line} --epochs 2 --checkpoint run.npz")
    assert (resumed["overflow"], resumed["losses"]) == (whole["overflow"], whole["losses"])
    train(f"{line} --sparse overflow=error", status=1)
    assert "raise max_activity" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("resnet", "a network is dsnn, csnn or sizes"),
        ("100-0-10", "size is a whole number, at least 1"),
        ("784-10 --data mnist", "takes 784 inputs, but a sample has 100"),
        ("100-7 --data mnist", "7 outputs do not divide among 10 classes"),
        ("csnn --data mnist", "exceeds its input"),
        ("dsnn --data absent", "absent does not exist"),
        ("dsnn --data mnist --steps 0", "steps is a whole number"),
        ("dsnn --data mnist --steps 99999999", "over 268,435,456"),
        ("dsnn --data mnist --seed -1", "the seed is a whole number"),
        ("dsnn --data mnist --duration 5", "is for event data"),
        ("dsnn --data mnist --hold-out 1", "between 0 and 1"),
        ("dsnn --data mnist --max-activity 0.1", "takes events"),
        ("dsnn --max-activity 2", "max_activity is above 0 and at most 1"),
        ("dsnn --sparse delai=1", "did you mean 'delay'"),
        ("dsnn --backend nmba", "did you mean 'numba'"),
        ("dsnn --backend os:getcwd", "must take (network, parameters, optimizer, numerics)"),
        ("dsnn --backend os.path:join", "no complete subclass"),
        ("dsnn --lr nan", "lr is a finite number"),
        ("dsnn --set alpha=0.5", "alpha cannot be set"),
        ("dsnn --neuron sinabs.ALIF", "no default for tau_mem (1 to 32), tau_adapt"),
        ("dsnn --neuron norse.LSNNCell --ipus 1", "a sparse network holds only a Neuron"),
        ("2312-8-10 --data nmnist --standardise", "only images can be standardised"),
        ("dsnn --checkpoint-every 5", "needs --checkpoint"),
        ("dsnn --plot run.txt", "a plot is one of"),
        ("dsnn --checkpoint mnist", "cannot write mnist"),
        ("dsnn --checkpoint out.json", "named twice"),
    ],
)
def test_bad_usage_is_named(train, capsys, tmp_path, line, words):
    train(line, status=2)
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out.json").exists()


def test_weights_that_diverge_are_a_failure(train, capsys):
    train(f"{SMALL} --lr 1e30 --epochs 2", status=1)
    output = capsys.readouterr()
    assert "NaN or infinity in 0.weight" in output.out and "epoch 2/2" not in output.err


def test_a_run_that_skips_every_step_is_a_failure(train, capsys):
    train(f"{SMALL} --numerics fp16 --set threshold=1e6", status=1)
    assert "nothing was learnt" in capsys.readouterr().out


def test_the_json_tells_readings_of_one_folder_apart(train):
    line = "2312-8-10 --data nmnist --steps 4 --epochs 1"
    whole, part = (train(f"{line} {more}")["data"] for more in ("", "--duration 100"))
    assert (whole["duration"], part["duration"], part["folder"]) == (None, 100, "nmnist")
    assert whole["digests"] != part["digests"]


def test_a_stray_label_is_pointed_out(train, tmp_path, capsys):
    (tmp_path / "nmnist" / "Test" / "1").rename(tmp_path / "nmnist" / "Test" / "255")
    train("2312-8-10 --data nmnist --steps 4", status=2)
    assert "the labels reach 255" in capsys.readouterr().err


def same_state(first, second):
    first, second = read_npz(first)[0], read_npz(second)[0]
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


#: A trainer that signals its own process in the middle of the second epoch.
DOOMED = """
import os, sys
from snnref.cli import main
from snnref.trainer import Trainer
step = Trainer.step
def doomed(trainer, *batch):
    if trainer.updates == 7:
        os.kill(os.getpid(), int(sys.argv[1]))
    return step(trainer, *batch)
Trainer.step = doomed
sys.exit(main(["train", *sys.argv[2:]]))
"""


@pytest.mark.parametrize(
    ("options", "number", "status", "kept"),
    [
        ("--backend emulator --numerics fp16 --checkpoint-every 0", signal.SIGKILL, -9, 7),
        ("--backend numba", signal.SIGKILL, -9, 5),
        ("--backend emulator", signal.SIGTERM, 130, 8),
    ],
)
def test_a_killed_run_resumes_to_the_same_bits(train, tmp_path, options, number, status, kept):
    line = f"{SMALL} --epochs 3 {options} --checkpoint"
    whole = train(f"{line} whole.npz")
    command = [sys.executable, "-c", DOOMED, str(int(number)), *line.split(), "run.npz"]
    assert subprocess.run(command, capture_output=True).returncode == status
    resumed = train(f"{line} run.npz")
    assert resumed["resumed_steps"] == kept
    assert (resumed["losses"], resumed["epochs"]) == (whole["losses"], whole["epochs"])
    assert same_state(tmp_path / "run.npz", tmp_path / "whole.npz")
    assert train(f"{line} run.npz")["test_accuracy"] == whole["test_accuracy"]


def rewrite(change):
    def damage(path):
        arrays, meta = read_npz(path)
        change(arrays, meta)
        write_npz(path, arrays, meta)

    return damage


@pytest.mark.parametrize(
    ("options", "damage", "words"),
    [
        ("--seed 1", None, "another run, where seed is 0, not 1"),
        ("--set beta=0.5", None, "network.layers[1].beta is 0.9, not 0.5"),
        ("--hold-out 0.5", None, "where data.train is"),
        ("--epochs 1", None, "already in epoch 2, beyond 1"),
        ("", lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        (
            "",
            lambda path: np.savez(path, x=np.array([{}])),
            "pickled objects, which are never loaded",
        ),
        ("", lambda path: np.savez(path, x=[1]), "no checkpoint"),
        ("", rewrite(lambda _, meta: meta.update(checkpoint=2)), "its version is 2"),
        ("", rewrite(lambda _, meta: meta.pop("history")), "damaged"),
        ("", rewrite(lambda _, meta: meta["history"].update(epochs=[])), "history is damaged"),
        ("", rewrite(lambda arrays, _: arrays.pop("mean/0.bias")), "mean/0.bias is missing"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(
    train, tmp_path, capsys, options, damage, words
):
    line, path = f"{SMALL} --epochs 2 --checkpoint run.npz", tmp_path / "run.npz"
    train(line)
    if damage:
        damage(path)
    content = path.read_bytes()
    train(f"{line} {options}", status=2)
    assert words in capsys.readouterr().err and path.read_bytes() == content
