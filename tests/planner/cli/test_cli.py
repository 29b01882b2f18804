import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import z3

from tests.planner.explaining.test_golden import negate
from tests.support import needs
from xeplan.planner import Report, Request, cli, plan
from xeplan.planner.api import commands

EXAMPLES = Path(__file__).parents[3] / "examples"
XEPLAN = [sys.executable, "-m", "xeplan.planner"]
GEMM = (EXAMPLES / "gemm.mlir").read_text()
IMPOSSIBLE = ("--pin", "%a=inst_data=[64,16]")


@pytest.fixture
def xeplan(tmp_path, monkeypatch, capfdbinary):
    """Runs a command in a folder that holds gemm.mlir."""
    monkeypatch.chdir(tmp_path)
    Path("gemm.mlir").write_text(GEMM)

    def run(*argv):
        status = cli.run(argv)
        return status, *(s.decode(errors="surrogateescape") for s in capfdbinary.readouterr())

    return run


def statuses(out):
    return [kernel.status for kernel in Report.model_validate_json(out).kernels]


@pytest.mark.parametrize("command", ["", *cli.COMMANDS])
def test_help_imports_nothing_heavy(command):
    argv = [sys.executable, "-X", "importtime", *XEPLAN[1:], *command.split(), "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith("usage: xeplan") and "argparse" in loaded
    assert not loaded & {"z3", "numpy", "networkx", "rich", "jinja2"}


def test_every_field_of_the_request_has_a_flag_that_shows_its_default(xeplan):
    shown = " ".join(xeplan("plan", "--help")[1].split())
    assert all(field.description in shown for field in Request.model_fields.values())
    assert f"each kernel (default: {Request().time_limit})" in shown


def test_plan_prints_the_kernel_and_summary_apart(xeplan):
    expected = plan(Path("gemm.mlir"))
    assert xeplan("plan", "gemm.mlir") == (0, expected.text, expected.summary)
    assert xeplan("plan", "-q", "gemm.mlir") == (0, expected.text, "")
    status, out, _ = xeplan("plan", "gemm.mlir", "--json", "-o", "out.mlir")
    assert (status, statuses(out), Path("out.mlir").read_text()) == (0, ["optimal"], expected.text)
    assert xeplan("check", "out.mlir")[:2] == (0, "")


def test_bytes_pass_through_standard_streams():
    head = b"// caf\xe9 \xff\r\n"
    text = head + GEMM.replace("\n", "\r\n").encode()
    argv = [*XEPLAN, "plan", "-", "-o", "/dev/stdout"]
    out = subprocess.run(argv, input=text, capture_output=True, check=True).stdout
    assert head in out and b"sg_layout" in out and out.count(b"\n") == out.count(b"\r\n")


@pytest.mark.parametrize("command", ["plan", "check", "explain", "explore"])
def test_json_is_valid_for_any_bytes(xeplan, command):
    name = os.fsdecode(b"\xff.mlir")
    Path(name).write_bytes(GEMM.encode().replace(b"xegpu.dpas", b'"x.\xfe\x1b"'))
    status, out, err = xeplan(command, name, "--json")
    assert (status, statuses(out)) == (2, ["error"])
    assert err.startswith("?.mlir:19:") and "\x1b" not in err


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        ("plan missing.mlir", "missing.mlir:1:1: error: cannot read"),
        ("plan gemm.mlir --subgroups 0", "`--subgroups`"),
        ("plan gemm.mlir --time-limit nan", "`--time-limit`"),
        ("plan gemm.mlir --chip xe9", "unknown chip `xe9`"),
        ("plan gemm.mlir --forbid regroup", "expected lane, slm"),
        ("plan gemm.mlir --pin %a", "expected '%name=LAYOUT'"),
        ("plan gemm.mlir --pin %a=order=[0,1] --pin %a=order=[1,0]", "`%a` twice"),
        ("plan gemm.mlir --pin %nope=order=[0,1]", "`%nope` names no"),
        ("plan gemm.mlir -o no/folder.mlir", "cannot write"),
        ("plan gemm.mlir --dump-smt2 gemm.mlir", "overwrite the input"),
        ("show gemm.mlir --html gemm.mlir", "overwrite the input"),
        ("plan gemm.mlir --pin %a=[1,16]", "write a layout's fields as"),
        ("plan gemm.mlir --pin %a=order=[1,0", "each `[` needs its `]`"),
        ("plan gemm.mlir --json -o -", "share standard output"),
        ("plan gemm.mlir other.mlir", "--out-dir"),
        ("plan gemm.mlir --verify-with ./absent", "not a program"),
        ("explore gemm.mlir --sweep 32 --pick 3", "the last plan found"),
        ("explore gemm.mlir --sweep 8,many", "`--sweep` takes counts"),
        ("explore gemm.mlir --sweep 8,0", "a whole number from 1 up"),
        ("explore --sweep 8", "needs a file"),
        ("explain .", "cannot read"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(xeplan, argv, said):
    status, _, err = xeplan(*argv.split())
    assert status == 2 and said in err
    assert os.listdir() == ["gemm.mlir"] and Path("gemm.mlir").read_text() == GEMM


def test_an_internal_error_is_one_located_line(xeplan, monkeypatch):
    monkeypatch.setattr(commands, "jobs_of", lambda *_: 1 / 0)
    for command in ("plan", "explain"):
        status, out, err = xeplan(command, "gemm.mlir", "--json")
        assert (status, statuses(out), err.count("\n")) == (2, ["error"], 1)
        assert err.startswith("gemm.mlir:1:1: error: internal error")


def test_no_plan_exits_1_and_keeps_the_file(xeplan):
    assert xeplan("plan", "gemm.mlir", *IMPOSSIBLE, "-o", "gemm.mlir")[:2] == (1, "")
    assert Path("gemm.mlir").read_text() == GEMM
    status, out, err = xeplan("explain", "gemm.mlir", *IMPOSSIBLE)
    assert status == 1 and "help:" in out and ": error: " in err and "help:" not in err


def test_writing_in_place_follows_links_and_keeps_the_mode(xeplan):
    os.chmod("gemm.mlir", 0o640)
    os.symlink("gemm.mlir", "link.mlir")
    assert xeplan("plan", "link.mlir", "-o", "link.mlir")[0] == 0
    assert Path("link.mlir").is_symlink() and "sg_layout" in Path("gemm.mlir").read_text()
    assert os.stat("gemm.mlir").st_mode & 0o777 == 0o640 and len(os.listdir()) == 2


def test_a_failed_write_leaves_the_old_file(xeplan, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    status, _, err = xeplan("plan", "gemm.mlir", "-o", "gemm.mlir")
    assert status == 2 and "No space left" in err
    assert os.listdir() == ["gemm.mlir"] and Path("gemm.mlir").read_text() == GEMM


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    argv = [*XEPLAN, "plan", EXAMPLES / "sliced.mlir"]
    done = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("flags", "verdict"), [((), z3.sat), (IMPOSSIBLE, z3.unsat)])
@pytest.mark.parametrize("command", ["plan", "explain"])
def test_dumped_constraints_give_the_same_verdict(xeplan, command, flags, verdict):
    solver = z3.SolverFor("QF_FD", ctx=z3.Context())
    script = xeplan(command, str(EXAMPLES / "sliced.mlir"), *flags, "--dump-smt2", "-")[1]
    solver.from_string(script)
    assert ":named" in script and solver.check() == verdict


def test_flags_override_the_request_file(xeplan):
    Path("r.toml").write_text('grf = 128\nsubgroups = 8\n[pins]\n"%next" = "sg_layout = [8, 1]"')
    flags = ("--request", "r.toml", "--subgroups", "16", "--pin", "%next=sg_layout=[2,8]")
    (kernel,) = json.loads(xeplan("plan", "gemm.mlir", "--json", *flags)[1])["kernels"]
    assert (kernel["grf"], kernel["subgroups"]) == (128, 16)
    assert "sg_layout = [2, 8]" in kernel["anchors"][2]["layouts"]["layout_cd"]


def test_explore_writes_its_plans(xeplan):
    flags = ("--top", "3", "--out-dir", "all", "--pick", "2", "-o", "two.mlir")
    assert xeplan("explore", "gemm.mlir", *flags)[0] == 0
    texts = [Path(f"all/gemm.{n}.mlir").read_text() for n in (1, 2, 3)]
    assert len({*texts}) == 3 and Path("two.mlir").read_text() == texts[1]


def test_verify_with_gates_the_output(xeplan):
    argv = ("plan", "gemm.mlir", "--llvm", "22", "-o", "out.mlir", "--verify-with")
    status, _, err = xeplan(*argv, shutil.which("false"))
    assert status == 2 and "even on an empty module" in err and not Path("out.mlir").exists()
    picky = Path("picky")
    picky.write_text("#!/bin/sh\nif grep -q xegpu; then exit 1; fi\necho 'module {}'\n")
    picky.chmod(0o755)
    status, _, err = xeplan(*argv, "./picky")
    assert status == 1 and "does not lower" in err and not Path("out.mlir").exists()
    assert xeplan(*argv, needs.mlir_opt())[0] == 0 and Path("out.mlir").exists()


def test_a_byte_order_mark_does_not_fail_verification(xeplan):
    Path("gemm.mlir").write_text(GEMM, "utf-8-sig")
    assert xeplan("plan", "gemm.mlir", "--llvm", "22", "--verify-with", needs.mlir_opt())[0] == 0


def test_a_sweep_names_the_counts_without_a_plan(xeplan):
    argv = ("explore", "gemm.mlir", "--pin", "%next=sg_layout=[8,4]", "-o", "out.mlir", "--sweep")
    status, out, _ = xeplan(*argv, "8,16")
    assert status == 1 and "no plan was found for 8 or 16" in out and not Path("out.mlir").exists()
    status, out, _ = xeplan(*argv, "16,32")
    assert status == 0 and "no plan was found for 16" in out and Path("out.mlir").exists()


def test_a_sweep_without_counts_may_come_before_the_file(xeplan):
    Path("k.mlir").write_text(negate("16x16xf32", 1))
    before = xeplan("explore", "--sweep", "k.mlir")
    assert before[0] == 0 and before == xeplan("explore", "k.mlir", "--sweep")


def test_a_batch_keeps_paths_and_survives_a_bad_file(xeplan):
    for name in ("a/k.mlir", "b/k.mlir"):
        Path(name).parent.mkdir()
        Path(name).write_text(f"// {name}\n{GEMM}")
    Path("b/bad.mlir").write_text("gpu.module {{")
    status, out, err = xeplan("plan", "a", "--jobs", "1", "b", "--out-dir", "out", "--json")
    assert (status, statuses(out)) == (2, ["optimal", "error", "optimal"])
    assert err.endswith("2 optimal, 1 error\n") and "\x1b" not in err
    assert all(f"// {name}" in Path("out", name).read_text() for name in ("a/k.mlir", "b/k.mlir"))
    assert not Path("out/b/bad.mlir").exists()


def test_an_output_never_replaces_another_input(xeplan):
    Path("out").mkdir()
    Path("other.mlir").write_text(GEMM)
    os.symlink("../other.mlir", "out/gemm.mlir")
    status, _, err = xeplan("plan", "gemm.mlir", "other.mlir", "--out-dir", "out")
    assert status == 2 and "overwrite the input `other.mlir`" in err
    assert Path("other.mlir").read_text() == GEMM
