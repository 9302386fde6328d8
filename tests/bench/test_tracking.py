"""Baselines, on made-up times and on the emulator's real counts."""

import json

import pytest

from bench import results, tables, tracking
from snnref.benchmarking import Timing

SETTING = {"cpu": "made up", "threads": 2, "short": False, "omp": "default"}


def made_up(numba=1.0, jax=3.0, memory=10, count=100, **setting):
    race = {
        "numba": Timing("numba", "timed", rounds=[[numba]], peak_bytes=99, step_bytes=memory),
        "snntorch": Timing("snntorch", "timed", rounds=[[9.0]], peak_bytes=99, step_bytes=50),
        "jax": Timing("jax", "timed", rounds=[[jax]]) if jax else Timing("jax", "not installed"),
    }
    counts = {"graph: bytes": count}
    setting = {**SETTING, **setting}
    return results.Results("2000-01-01", "abc", setting, {}, {"dsnn": race}, counts=counts)


@pytest.mark.parametrize(
    ("now", "status"),
    [
        (made_up(), 0),
        (made_up(numba=2.0, jax=6.0), 0),  # a slower day
        (made_up(numba=1.2), 0),
        (made_up(numba=0.5, count=99), 0),
        (made_up(numba=1.3), 1),
        (made_up(numba=0.9, jax=1.5), 1),  # a faster day hides it from a comparison of times
        (made_up(memory=14), 1),
        (made_up(count=101), 1),
        (made_up(count=101, cpu="another"), 1),  # counts hold on any machine
        (made_up(cpu="another"), 3),
        (made_up(jax=None), 3),
    ],
)
def test_compare(bench, monkeypatch, now, status):
    monkeypatch.setattr(tracking, "plot", lambda *_: None)
    results.write("history.json", [made_up(numba=9.0), made_up()])
    results.write("now.json", [now])
    found, printed = bench("compare", "--history=history.json", "--from=now.json")
    assert found == status and ("REGRESSED" in printed) == (status == 1)


def test_saving_part_of_a_run_keeps_the_older_baseline_of_the_rest():
    counts_only = made_up()
    counts_only.races = {}
    changes = tracking.compare([made_up(), counts_only], made_up(numba=2.0), 0.2)
    assert [change.name for change in changes if change.verdict == tracking.WORSE] == [
        "dsnn: seconds of jax over numba"
    ]


def with_guest(seconds):
    run = made_up()
    run.races["dsnn"]["my.py:k"] = Timing("my.py:k", "timed", rounds=[[seconds]])
    return run


@pytest.mark.parametrize(
    ("history", "now", "status"),
    [
        ([made_up()], with_guest(1.0), 3),
        ([with_guest(1.0), made_up()], with_guest(2.0), 1),
        ([with_guest(1.0), made_up()], with_guest(1.0), 0),
        ([with_guest(1.0), made_up()], made_up(), 0),
        ([with_guest(1.0), with_guest(2.0)], with_guest(2.0), 0),
    ],
)
def test_a_users_backend_meets_its_own_latest_baseline(bench, history, now, status):
    results.write("history.json", history)
    results.write("now.json", [now])
    assert bench("compare", "--history=history.json", "--from=now.json")[0] == status


def test_the_table_names_the_fastest_peer_and_owns_up_to_a_miss():
    assert "| target | 3.5x: met |" in tables.report(made_up(jax=3.6))
    text = tables.report(made_up(jax=2.0))
    assert "| 2.00x |\n| which is | jax |\n| target | 3.5x: missed |" in text


def test_real_counts_are_saved_compared_and_drawn(bench, scratch):
    options = ("--parts=counts", "--history=history.json", "--plot=history.png")
    assert bench("save", *options)[0] == 0
    assert bench("compare", *options)[0] == 0
    assert (scratch / "history.png").read_bytes().startswith(b"\x89PNG")
    (run,) = results.read("history.json")
    run.counts["layer, float: bytes on all tiles"] -= 1
    results.write("history.json", [run])
    status, printed = bench("compare", *options)
    assert status == 1 and printed.count("REGRESSED") == 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda file: file.update(version=2), "its version is 2"),
        (lambda file: file.pop("format"), "not a file of benchmark results"),
        (lambda file: file.update(runs=[]), "no run"),
        (lambda file: file["runs"][0].update(date=5), "not text"),
        (lambda file: file["runs"][0].update(counts={"a": -1}), "not a whole number"),
        (lambda file: file["runs"][0].update(epochs={"numba": [{}]}), "malformed"),
        (lambda file: file["runs"][0]["races"]["dsnn"]["jax"].update(status="timd"), "unknown"),
        (lambda file: file["runs"][0]["races"]["dsnn"]["jax"].update(step_bytes="1"), "memory"),
        (lambda file: file["runs"][0].pop("races"), "malformed"),
        (lambda file: file["runs"][0]["races"]["dsnn"]["jax"].update(rounds=[[0]]), "cannot have"),
    ],
)
def test_a_history_that_cannot_be_read_is_left_alone(bench, scratch, edit, words):
    path = scratch / "history.json"
    results.write(path, [made_up()])
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))
    status, printed = bench("save", f"--history={path}")
    assert status == 2 and words in printed
    assert json.loads(path.read_text()) == content


def test_a_plot_that_cannot_be_written_does_not_lose_the_run(bench):
    results.write("now.json", [made_up()])
    options = ("--from=now.json", "--history=history.json", "--plot=now.json/plot.png")
    status, printed = bench("save", *options)
    assert status == 2 and "Saved as run 1" in printed and len(results.read("history.json")) == 1
