"""One trace, saved in every format, reads the same; and nothing in a file is dropped in silence."""

import gzip
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import snnref
from snnref import _files
from snnref.files import text
from snnref.files.reading import Reading
from snnref.files.table import read_table, write_table
from snnref.files.traces import TraceFile
from snnref.spec.signature import Signature

DECLARED = ("--neuron", "paper.lif", "--numerics", "fp32", "--set", "beta=0.9")
X = np.random.default_rng(1).normal(0.5, 0.7, (8, 2, 3)).astype(np.float32)


def run(x, neuron="paper.lif", **more):
    out = snnref.simulate(neuron, x=x, beta=0.9, **more)
    wanted = [name for name in ("v", "spikes", "grad_x") if name in out]
    return {"x": x, **more, **{name: out[name].astype(np.float32) for name in wanted}}


TRACE, ONE = run(X), run(X[:, :1])
THEIRS = {"x": TRACE["x"], "mem": TRACE["v"], "spk": TRACE["spikes"]}
MAP = ("--map", "mem=v", "--map", "spk=spikes")
PLACES = dict(zip(("step", "sample", "neuron"), np.indices(X.shape)))
EVENTS = np.argwhere(TRACE["spikes"])


def table(columns, header=True, form="%.9g"):
    rows = zip(*(np.ravel(column).tolist() for column in columns.values()))
    lines = [",".join(c if isinstance(c, str) else form % c for c in row) for row in rows]
    return "\n".join([",".join(columns)] * header + lines) + "\n"


def put(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def long(**changes):
    return table({**PLACES, **TRACE, **changes})


def wide(style, first=0):
    columns = {style.format(k, n + first): a[:, 0, n] for k, a in ONE.items() for n in range(3)}
    return table({"time (s)": np.arange(8) / 3000, **columns})


def npy_folder():
    Path("t").mkdir()
    for name, array in THEIRS.items():
        np.save(f"t/{name}.npy", array)
    put("t/README.txt", "Recorded on the second board.")
    return ["t", *MAP]


def csv_folder():
    for name, array in ONE.items():
        np.savetxt(put(f"t/{name}.csv", ""), array[:, 0].T, delimiter=",")
    return ["t", "--layout", "NT"]


def npy_table():
    np.save("t.npy", np.stack([a.ravel() for a in {**PLACES, **TRACE}.values()], 1))
    return ["t.npy", "--columns", "t,b,n,x,v,spikes"]


def npy_records():
    columns = {**PLACES, **TRACE}
    np.save("t.npy", np.rec.fromarrays([a.ravel() for a in columns.values()], names=list(columns)))
    return ["t.npy"]


def mat():
    arrays = {name: array.swapaxes(0, 1) for name, array in THEIRS.items()}
    scipy.io.savemat("t.mat", {**arrays, "beta": 0.9, "t": np.arange(8), "author": "me"})
    return ["t.mat", *MAP, "--layout", "BTN"]


def mat_struct():
    flat = {name: array[:, 0] for name, array in ONE.items()}
    flat["spikes"] = scipy.sparse.csc_matrix(flat["spikes"].astype(float))
    scipy.io.savemat("t.mat", {"run": flat}, do_compression=True)
    return ["t.mat"]


def mat_73():
    with h5py.File("t.mat", "w", userblock_size=512) as file:
        for name, array in TRACE.items():
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_("single")
    return ["t.mat"]


def hdf5():
    with h5py.File("t.h5", "w") as file:
        for name, array in THEIRS.items():
            file[f"layer/{name}"] = array.transpose(2, 0, 1)
        file.attrs.update(beta=0.9, seed=3)
        file["loss/total"], file["note"] = 1.0, "text"
    return ["t.h5", "--map", "mem=v,layer/spk=spikes,loss=_", "--layout", "NTB"]


def safetensors():
    pytest.importorskip("safetensors.numpy").save_file(
        {**TRACE, "spikes": TRACE["spikes"] > 0}, "t.safetensors"
    )
    return ["t.safetensors"]


def event_arrays():
    ids = dict(zip(("spike_times", "batch", "spike_ids"), EVENTS.T))
    np.savez("t.npz", x=X, v=TRACE["v"], **ids)
    return ["t.npz"]


def event_list(header, *options):
    np.savez("in.npz", x=X, v=TRACE["v"])
    rows = table(dict(zip("abc", EVENTS[::-1].T)), header=False)
    return ["in.npz", put("spikes.csv", header + rows), *options]


def events_in_seconds():
    dense = {**PLACES, "step": 1 + PLACES["step"] / 1000, "x": X, "v": TRACE["v"]}
    events = dict(zip(("t", "sample", "n"), (1 + EVENTS[:, 0] / 1000, *EVENTS.T[1:])))
    return [put("in.csv", table(dense)), put("out.csv", table(events))]


SAVED = {
    "npy folder": npy_folder,
    "csv folder": csv_folder,
    "npy table": npy_table,
    "npy records": npy_records,
    "mat": mat,
    "mat struct": mat_struct,
    "mat 7.3": mat_73,
    "hdf5": hdf5,
    "safetensors": safetensors,
    "gzip": lambda: [put("t.csv.gz", gzip.compress(long().encode("utf-16")))],
    "no header": lambda: [put("t.csv", long().partition("\n")[2]), "--columns", "t,b,n,x,v,z"],
    "no header, from Windows": lambda: [
        put(
            "t.txt",
            ("Run 3\r\n" + long().partition("\n")[2].replace(",", ";").replace(".", ",")).encode(
                "utf-8-sig"
            ),
        ),
        *("--columns", "t,b,n,x,v,z"),
    ],
    "no header, a comma at the end": lambda: [
        put("t.csv", long().partition("\n")[2].replace("\n", ",\n")),
        *("--columns", "t,b,n,x,v,z"),
    ],
    "mapped header": lambda: [put("t.csv", table({**PLACES, **THEIRS})), *MAP],
    "pandas' index": lambda: [put("t.csv", table({"": np.arange(X.size), **PLACES, **TRACE}))],
    "a remark of two lines": lambda: [put("t.csv", long(note=['"one,\ntwo"'] * X.size))],
    "minus sign": lambda: [put("t.csv", long().replace(",-", ",\u2212"))],
    "wide": lambda: [put("t.csv", wide("{}_{}"))],
    "wide, in brackets from 1": lambda: [put("t.csv", wide("{}({})", 1))],
    "wide, where v0 is a neuron": lambda: [put("t.csv", wide("{}{}"))],
    "wide, no header": lambda: [
        put("t.csv", wide("{}{}").partition("\n")[2]),
        *("--columns", "_,x:3,v:3,spikes:3"),
    ],
    "event arrays": event_arrays,
    "event list": lambda: event_list("step,sample,neuron\n"),
    "event list, no header": lambda: event_list("", "--columns", "t,b,n"),
    "events in seconds": events_in_seconds,
}


@pytest.mark.parametrize("form", SAVED)
def test_every_format_is_read_and_judged(cli, form):
    arguments = SAVED[form]()
    status, printed = cli("verify", *arguments, *DECLARED)
    assert status == 0, printed
    batch = 1 if form.startswith(("wide", "csv folder", "mat struct")) else 2
    read = next(line for line in printed.splitlines() if " read " in line)
    assert f"8 x {batch} x 3" in read and {"x", "v", "spikes"} <= {*read.replace(",", "").split()}
    assert "spikes only" not in printed


def test_what_is_left_out_is_listed(cli):
    assert "left out the attributes seed" in cli("verify", *hdf5(), *DECLARED)[1]
    content = "a title\n" + long(note=["fine"] * X.size, power=X, threshold=[""] * X.size) + "# end"
    printed = cli("verify", put("t.csv", content), "--map", "power=_", *DECLARED)[1]
    for note in ("1 line above", "note (remarks)", "power (as asked)", "threshold (empty)"):
        assert note in printed
    assert "1 line of comment" in printed


@pytest.mark.parametrize("name", ["v", "grad_x"])
def test_an_output_of_empty_cells_is_nan_and_fails(cli, name):
    trace = {**PLACES, **run(X, d_spikes=np.ones_like(X)), name: [""] * X.size}
    status, printed = cli("verify", put("t.csv", table(trace)), *DECLARED)
    assert (status, f"{name} at step" in printed, "stand for NaN" in printed) == (1, True, True)


def remarks(**cells):
    return long(note=[cells.get(f"r{k}", "ok") for k in range(X.size)])


NEURON = {name: array[:, 0, 0] for name, array in TRACE.items()}
REFUSED = [
    (remarks(r42='"open'), "line 44 opens a quote"),
    (remarks(r47='"open'), "line 49 opens a quote"),
    (remarks(r41='"open', r47='shut"'), "line 43 opens a quote"),
    (table(NEURON) + "#NUM!,0.5,0\n", "line 10, column x: '#NUM!'"),
    (table(NEURON) + "#ÜBERLAUF,0.5,0\n", "line 10, column x"),
    (table(NEURON) + "#####,0.5,0\n", "line 10, column x"),
    ("1,1,0\n" + table(NEURON), "line 1 holds values, but is above the header"),
    (long(mem=["0x3c00"] * X.size), "line 2 holds '0x3c00': unknown column 'mem'"),
    (long(mem=["3c00"] * X.size), "--map mem=NAME"),
    (long(mem=["nan"] * X.size), "line 2 holds 'nan'"),
    (long(**{"": X}), "column 7 has no name"),
    (table({"a": X, "c": X, "spk": X}), "unknown column 'a'"),
    (long(i=np.arange(X.size)), "i counts 0, 1, ... like an index"),
    (table({"t": PLACES["step"][:, 0], "i": PLACES["neuron"][:, 0], **ONE}), "--map i=step, i=n"),
    (wide("{}_{}").replace("v_1", "v_4"), "numbered columns of v are missing"),
    ("step,neuron\n1,0\n", "lists spikes, but has no input x"),
    (table(NEURON, header=False), "name its 3 columns with --columns"),
    (b"\x7fELF\2\1\0\0\xff" * 9, "it holds no table"),
]


@pytest.mark.parametrize("content, cause", REFUSED, ids=[cause for _, cause in REFUSED])
def test_no_row_or_column_vanishes(cli, content, cause):
    status, printed = cli("verify", put("t.csv", content), *DECLARED)
    assert (status, cause in printed) == (2, True), printed


@pytest.mark.parametrize(
    "name, options, cause",
    [
        ("t.pt", (), "it is a pickle, which is never loaded; save the tensors with numpy.savez"),
        ("t.xlsx", (), "save the sheet as CSV"),
        ("t.mat", (), "damaged, or no MATLAB file"),
        ("t.h5", (), "damaged, or no HDF5 file"),
        ("t.npy", (), "cannot read t.npy"),
        ("t.csv.gz", (), "Not a gzipped file"),
        ("t.bin", (), "does not end in one of .npz"),
        ("t.csv", ("--columns", "x,spikes"), "it has 3 columns, and --columns names 2"),
        ("t.csv", ("--columns", "x,mem,spikes"), "unknown name in --columns 'mem'"),
        ("t.csv", ("--columns", "x,v,z", "--map", "mem=v"), "--map names mem, which is not in"),
        ("t.csv", ("--layout", "BN"), "layout is an order of T, B and N"),
    ],
)
def test_a_wrong_file_or_option_is_named(cli, name, options, cause):
    status, printed = cli("verify", put(name, table(NEURON, header=False)), *options, *DECLARED)
    assert (status, cause in printed) == (2, True), printed


def test_a_damaged_first_row_is_no_title(cli):
    content = "n/a,oops,0\n" + table(NEURON, header=False)
    status, printed = cli("verify", put("t.csv", content), "--columns", "x,v,z", *DECLARED)
    assert (status, "line 1, column x" in printed) == (2, True), printed


@pytest.mark.parametrize(
    "row, status, cause",
    [("8,0,0", 2, "has step 8"), ("1.5,0,0", 2, "has step 1.5"), ("", 1, "spikes at step")],
)
def test_every_event_counts(cli, row, status, cause):
    again = ",".join(map(str, EVENTS[0]))
    found, printed = cli("verify", *event_list(f"t,b,n\n{row or again}\n"), *DECLARED)
    assert (found, cause in printed) == (status, True), printed


@pytest.mark.parametrize("slip, status", [(0, 3), (0.01, 1)])
def test_an_input_with_too_few_digits_is_inconclusive(cli, slip, status):
    content = long(x=[f"{value:g}" for value in X.ravel()], v=TRACE["v"] + slip)
    found, printed = cli("verify", put("t.csv", content), *DECLARED)
    assert (found, "x in t.csv has too few digits" in printed) == (status, not slip), printed


@pytest.mark.parametrize("first, status", [("1", 3), ("0.99", 1)])
def test_lost_digits_excuse_a_spike_only_at_the_threshold(cli, first, status):
    content = f"x,spikes\n{first},1\n0.123457,0\n1.23457,1\n"
    assert cli("verify", put("t.csv", content), *DECLARED)[0] == status


def test_any_names_and_whole_numbers_survive_a_table(tmp_path):
    names = Signature(("x",), ("W",), (), ("lif1.spikes", "n", "a_1"), matrices=("W",))
    arrays = {name: np.arange(24).reshape(2, 3, 4) + 2**60 for name in ("x", *names.traces)}
    arrays["W"] = np.eye(4)
    write_table(tmp_path / "t.csv", arrays, names)
    found = read_table(tmp_path / "t.csv", names)
    assert {k: a.tolist() for k, a in found.items()} == {k: a.tolist() for k, a in arrays.items()}


def test_a_layout_may_stand_for_several_axes_of_neurons(tmp_path):
    np.savez(tmp_path / "t.npz", x=np.zeros((2, 5, 3, 4, 4)))
    file = TraceFile.read(tmp_path / "t.npz", reading=Reading(layout="BTN"))
    assert file.normalised(snnref.Numerics())["x"].shape == (5, 2, 3, 4, 4)


@pytest.mark.parametrize("form", ["shortest cells", "long", "wide"])
def test_a_table_takes_at_most_5_times_its_size(tmp_path, form):
    steps, sample, neuron = np.indices((400, 2, 40))
    content = {
        "shortest cells": lambda: "x,v,spikes\n" + "1,0,0\n" * 80_000,
        "long": lambda: table(
            {"t": steps, "b": sample, "n": neuron, "x": steps / 7, "v": neuron / 7}
        ),
        "wide": lambda: table({f"x_{n}": np.arange(300) / 10 for n in range(600)}),
    }[form]()
    path = Path(put(tmp_path / "t.csv", content))
    tracemalloc.start()
    try:
        read_table(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * len(content) + 2**20


def test_the_limit_on_text_holds_after_unpacking(cli, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    status, printed = cli("verify", put("t.csv.gz", gzip.compress(long().encode())), *DECLARED)
    assert (status, "it is larger than" in printed) == (2, True)


@pytest.mark.parametrize(
    "flag, target", [("--json", "t/x.npy"), ("--html", "k.py"), ("--json", "k.c")]
)
def test_a_report_replaces_no_input(cli, flag, target):
    arguments = npy_folder()
    put("k.py", "def kernel(x): ...\n"), put("k.c", "int main;\n")
    before = Path(target).read_bytes()
    assert cli("verify", *arguments, *DECLARED, flag, target)[0] == 2
    assert Path(target).read_bytes() == before
    assert [cli("verify", *arguments, *DECLARED, flag, "report")[0] for _ in range(2)] == [0, 0]


def test_identify_reads_as_verify_does(cli):
    options = ("--numerics", "fp32", "--set", "beta=0.9")
    assert cli("identify", *SAVED["no header"](), *options)[0] == 0
    np.savez("t.npz", **TRACE, spikes0=np.zeros(0))
    status, printed = cli("identify", "t.npz", *options)
    assert (status, "spikes0 must have shape" in printed) == (2, True), printed


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_draft_of_a_killed_save_is_removed_and_a_live_one_is_not(tmp_path):
    script = (
        "import os, sys; from snnref._files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as s: s.write(b'1'); s.flush(); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "killed"])
    assert (done.returncode, len(list(tmp_path.iterdir()))) == (-signal.SIGKILL, 1)
    with _files.atomic_write(tmp_path / "slow") as slow:
        slow.write(b"1"), slow.flush()
        _files._swept.clear()  # as in another process
        with _files.atomic_write(tmp_path / "quick"):
            pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick", "slow"]
