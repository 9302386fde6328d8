"""`snnref verify` on a trace of the user's own."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.files import npz
from snnref.files.table import read_table, write_table

DECLARED = ("--neuron", "paper.lif", "--numerics", "fp16")
RNG = np.random.default_rng(0)
X = RNG.normal(0.4, 0.7, (9, 1, 4)).astype(np.float16)
OUT = snnref.simulate("paper.lif", x=X, beta=np.float16(0.9))
FIRES = int(OUT["spikes"].sum((0, 1)).argmax())
TRACE = {"x": X, "beta": 0.9, "v": OUT["v"].astype(np.float16), "spikes": OUT["spikes"]}
CSV = "step,neuron,x,beta,v,spikes\n" + "".join(
    f"{t},{n},{float(X[t, 0, n])},0.9,{float(TRACE['v'][t, 0, n]):.5g},{OUT['spikes'][t, 0, n]:g}\n"
    for t in range(9)
    for n in range(4)
)


def each_array(change):
    return {name: change(value) if np.ndim(value) else value for name, value in TRACE.items()}


@pytest.mark.parametrize(
    "trace",
    [
        TRACE,
        {**TRACE, "spikes": OUT["spikes"] > 0},
        {**TRACE, "spikes": OUT["spikes"].astype(np.uint8), "beta": [0.9]},
        each_array(lambda a: a.astype(">f8")),
        each_array(np.asfortranarray),
        each_array(lambda a: a[:, 0]),
        each_array(lambda a: a[:, 0, FIRES]),
        {name.upper(): value for name, value in TRACE.items()},
    ],
)
def test_ordinary_differences_are_accepted_and_still_judged(cli, trace):
    np.savez_compressed("good.npz", **trace)
    assert cli("verify", "good.npz", *DECLARED)[0] == 0
    assert cli("verify", "good.npz", *DECLARED, "--set", "threshold=0.25")[0] == 1


def test_a_pin_fills_a_gap_but_contradicts_nothing(cli):
    np.savez("bare.npz", **{k: v for k, v in TRACE.items() if k != "beta"})
    assert "--set" in cli("verify", "bare.npz", *DECLARED)[1]
    assert cli("verify", "bare.npz", *DECLARED, "--set", "beta=0.9")[0] == 0
    np.savez("whole.npz", **TRACE)
    assert cli("verify", "whole.npz", *DECLARED, "--set", "beta=0.5")[0] == 2


def test_bf16_as_numpy_saves_it(cli):
    x = X.astype(snnref.Numerics("bf16").dtype)
    out = snnref.simulate("paper.lif", x=x, beta=0.5)
    np.savez("t.npz", x=x, beta=0.5, v=out["v"].astype(x.dtype), spikes=out["spikes"])
    assert cli("verify", "t.npz", "--neuron", "paper.lif", "--numerics", "bf16")[0] == 0


def saved(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def claiming(shape):
    header, stream = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    return stream.getvalue()


DAMAGED = {
    "no npz file": b"",
    "damaged": saved(**TRACE)[:-30],
    "CRC": saved(**TRACE).replace(X.tobytes(), X.tobytes()[::-1]),
    "pickled": saved(**{**TRACE, "beta": np.array([{}])}),
    "its shape needs": claiming((10**6, 10**6, 10**3)),
    "format version is 9": saved(**TRACE, snnref='{"version": 9}'),
    "real numbers": saved(**{**TRACE, "x": X.astype(complex)}),
    "did you mean 'spikes'": saved(x=X, spiks=X),
    "v has shape": saved(**{**TRACE, "v": X[:3]}),
    "holds NaN": saved(**{**TRACE, "x": X * np.nan}),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_npz_exits_2_with_its_name_and_cause(cli, cause):
    Path("bad.npz").write_bytes(DAMAGED[cause])
    status, printed = cli("verify", "bad.npz", *DECLARED)
    assert status == 2
    assert "bad.npz" in printed
    assert cause in printed


def test_an_oversized_file_is_refused(cli, monkeypatch):
    np.savez("t.npz", **TRACE)
    monkeypatch.setattr(npz, "MAX_BYTES", 100)
    status, printed = cli("verify", "t.npz", *DECLARED)
    assert (status, "too large" in printed) == (2, True)


def test_a_report_never_overwrites_the_trace(cli):
    np.savez("t.npz", **TRACE)
    assert cli("verify", "t.npz", *DECLARED, "--json", "t.npz")[0] == 2
    assert cli("verify", "t.npz", *DECLARED, "--json", "t.json")[0] == 0
    assert json.loads(Path("t.json").read_text())["verdict"] == "pass"


HEADER, *ROWS = CSV.splitlines()
SAVED_AS = {
    "plain": CSV.encode(),
    "windows": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "utf-16 tabs": CSV.replace(",", "\t").encode("utf-16"),
    "decimal commas": ("sep=;\n" + CSV.replace(",", ";").replace(".", ",")).encode(),
    "spaces": ("# " + CSV.replace(",", "  ")).encode(),
    "quoted": "\n".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"' for line in [HEADER, *ROWS]
    ).encode(),
    "titled": ("Puce n° 3, x et v,,\n,,,,,\n" + CSV.upper().replace("\n", "\n,,,,,\n\n")).encode(
        "cp1252"
    ),
    "remarks": "\n".join([f"{HEADER},remark", *(f"{row},run 2" for row in ROWS)]).encode(),
    "rows reversed": "\n".join([HEADER, *ROWS[::-1]]).encode(),
    "no step column": "\n".join(line.partition(",")[2] for line in [HEADER, *ROWS]).encode(),
    "beta once": CSV.replace(",0.9,", ",,").replace(",,", ",0.9,", 1).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_as_people_save_it(cli, form):
    Path("t.csv").write_bytes(SAVED_AS[form])
    np.testing.assert_array_equal(read_table(Path("t.csv"))["x"], X)
    assert cli("verify", "t.csv", *DECLARED)[0] == 0


@pytest.mark.parametrize(
    "text, cause",
    [
        ("\n".join(ROWS), "no header"),
        (HEADER, "no rows"),
        ("\n".join([HEADER, *ROWS[:-1]]), "rows are missing"),
        ("\n".join([HEADER, *ROWS[:4], *ROWS[8:]]), "steps are missing after step 0"),
        (CSV + ROWS[3], "the same step"),
        (CSV.replace(".", ","), "more cells than the header"),
        (CSV.replace("0.9,", "n/a,", 1), "line 2, column beta"),
        (CSV.replace(",0.9,", ",0.8,", 1), "beta differs"),
        (CSV[:-3], "no value for spikes"),
        (CSV.replace("beta", "decay"), "unknown column 'decay'"),
    ],
    ids=range(10),
)
def test_a_bad_csv_exits_2_with_its_cause(cli, text, cause):
    Path("bad.csv").write_text(text)
    status, printed = cli("verify", "bad.csv", *DECLARED)
    assert status == 2
    assert cause in printed


def test_too_few_digits_are_inconclusive(cli):
    Path("t.csv").write_text(CSV)
    status, printed = cli(
        "verify", "t.csv", "--neuron", "paper.lif", "--numerics", "fp32", "--set", "beta=0.9"
    )
    assert (status, "too few digits" in printed) == (3, True)


@pytest.mark.parametrize("slip, status", [(0, 3), (0.05, 1)])
def test_fixed_decimals_excuse_only_small_errors(cli, slip, status):
    x = np.linspace(0.001, 0.02, 30).astype(np.float16).reshape(-1, 1, 1)
    x[-1] = 12.34
    out = snnref.simulate("paper.lif", x=x, beta=0.5)
    rows = zip(x.astype(float).flat, out["v"].flat, out["spikes"].flat)
    Path("t.csv").write_text(
        "x,v,spikes\n" + "".join(f"{a},{v + slip:.3f},{z}\n" for a, v, z in rows)
    )
    assert cli("verify", "t.csv", *DECLARED, "--set", "beta=0.5")[0] == status


def test_a_batch_first_dump_fails_with_a_hint(cli):
    np.savez("t.npz", **each_array(lambda a: a.reshape(9, 2, 2).swapaxes(0, 1)))
    status, printed = cli("verify", "t.npz", *DECLARED)
    assert (status, "layout=BTN" in printed) == (1, True)
    assert cli("verify", "t.npz", *DECLARED, "--layout", "BTN")[0] == 0


def test_a_table_holds_every_kind_of_array(tmp_path):
    shapes = {
        "x": (2, 3, 4),
        "v0": (3, 4),
        "beta": (4,),
        "recurrent": (4, 4),
        "grad_recurrent": (4, 4),
    }
    arrays = {name: RNG.normal(size=shape) for name, shape in shapes.items()}
    write_table(tmp_path / "t.csv", arrays)
    np.testing.assert_equal(read_table(tmp_path / "t.csv"), arrays)
