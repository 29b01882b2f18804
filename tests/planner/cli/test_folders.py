"""Folders as they come: with macOS's metadata, capitals, locked parts and old results."""

import json
import os
from pathlib import Path

import pytest

from tests.support import files
from xeplan.planner import cli

KERNEL = (files.EXAMPLES / "sliced.mlir").read_text()
STALE = "was not written, and is still that of an earlier run"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/sub").mkdir(parents=True)
    Path("in/k.mlir").write_text(KERNEL)


def statuses(capfd):
    return {k["file"]: k["status"] for k in json.loads(capfd.readouterr().out)["kernels"]}


def test_capitals_are_read_and_metadata_is_not(folder, capfd):
    Path("in/sub/K.MLIR").write_text(KERNEL)
    Path("in/._k.mlir").write_bytes(b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X")
    assert cli.run(["plan", "in", "--out-dir", "out", "--json", "-j", "1"]) == 0
    assert statuses(capfd) == {"in/k.mlir": "optimal", "in/sub/K.MLIR": "optimal"}
    assert Path("out/sub/K.MLIR").read_text() == Path("out/k.mlir").read_text()


@pytest.mark.parametrize("named", [["in"], ["in/k.mlir", "in/sub"]])
def test_a_folder_that_cannot_be_read_costs_only_itself(folder, capfd, monkeypatch, named):
    def scandir(path, real=os.scandir):
        if path == "in/sub":  # a mode would not stop root
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert cli.run(["plan", *named, "--out-dir", "out", "-j", "1"]) == 2
    printed = capfd.readouterr().err
    assert "in/sub:1:1: error: cannot read the folder: Permission denied" in printed
    assert printed.endswith("1 optimal, 1 error\n") and STALE not in printed
    assert os.listdir("out") == ["k.mlir"]
    Path("out/sub").mkdir()
    cli.run(["plan", *named, "--out-dir", "out", "-j", "1"])
    assert "in/sub:1:1: warning: any results for it in `out" in capfd.readouterr().err


@pytest.mark.parametrize(
    "argv",
    [
        "plan in --out-dir out -q",
        "plan in/k.mlir -o out/k.mlir",
        "explore in/k.mlir -o out/k.mlir",
    ],
)
def test_an_old_result_is_named_when_its_input_now_fails(folder, capfd, argv):
    Path("out").mkdir()
    Path("in/k.mlir").write_text(KERNEL.replace("xegpu.load_nd", "xegpu.no_such"))
    assert cli.run(argv.split()) == 2
    assert STALE not in "".join(capfd.readouterr())
    Path("out/k.mlir").write_text("old")
    assert cli.run(argv.split()) == 2
    assert f"warning: `out/k.mlir` {STALE}" in "".join(capfd.readouterr())
    assert Path("out/k.mlir").read_text() == "old"


def test_an_input_is_not_its_own_old_result(folder, capfd):
    assert cli.run(["plan", "in", "--out-dir", "in/", "--pin", "%nothing=order=[0,1]"]) == 2
    assert STALE not in capfd.readouterr().err


@pytest.mark.parametrize(
    "argv",
    [
        "plan in/k.mlir -o out/k.1.mlir",
        "plan in/k.mlir -o out/k.1.mlir --dump-smt2 k.smt2",
        "explain in/k.mlir --dump-smt2 out/k.1.mlir",
        "explore in/k.mlir -o out/k.1.mlir",
        "explore in/k.mlir --out-dir out",
        "show in/k.mlir --html out/k.1.mlir",
        "probe --verify-with ./absent -o out/k.1.mlir",
    ],
)
def test_an_old_result_is_named_when_its_input_cannot_be_read_at_all(folder, capfd, argv):
    Path("out").mkdir()
    Path("in/k.mlir").write_text("gpu.module {{")
    Path("out/k.1.mlir").write_text("old")
    assert cli.run(argv.split()) == 2
    assert capfd.readouterr().err.count(f"warning: `out/k.1.mlir` {STALE}") == 1


def test_plans_beyond_those_of_this_run_are_named(folder, capfd):
    Path("out").mkdir()
    for name in ("k.1.mlir", "k.2.mlir", "k.3.mlir", "other.2.mlir"):
        Path("out", name).write_text("old")
    assert cli.run(["explore", "in/k.mlir", "--top", "1", "--out-dir", "out"]) == 0
    assert "`out/k.2.mlir` and 1 more were not written" in capfd.readouterr().out
