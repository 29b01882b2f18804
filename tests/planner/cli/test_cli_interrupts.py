"""Real signals, sent to commands that these tests start."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
XEPLAN = [sys.executable, "-m", "xeplan.planner"]
# The command, with a solve that Z3 cannot finish: 30 pigeons in 29 holes.
STUCK_IN_Z3 = """
import sys, z3
from xeplan.planner import cli
from xeplan.planner.api import commands
def stuck(*_):
    solver, pigeons = z3.Solver(), z3.IntVector("p", 30)
    solver.set(ctrl_c=False)
    solver.add(*(z3.And(0 <= p, p < 29) for p in pigeons))
    solver.add(*(p != q for i, p in enumerate(pigeons) for q in pigeons[:i]))
    print("solving", flush=True)
    solver.check()
commands.attempt = stuck
cli.main(sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def interruptible():
    # A shell starts a background job with SIGINT ignored, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def eventually(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("command", ["plan", "explore"])
def test_ctrl_c_stops_z3(tmp_path, command):
    argv = [sys.executable, "-c", STUCK_IN_Z3, command, EXAMPLES / "gemm.mlir"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*argv, "-o", tmp_path / "out.mlir"], **pipes) as process:
        try:
            assert process.stdout.readline() == b"solving\n"
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, b"")
        finally:
            process.kill()
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_stopped_batch_leaves_no_process_or_file(tmp_path, sent, status):
    tool = tmp_path / "slow-opt"
    tool.write_text('#!/bin/sh\ntouch "$0.started"\nexec sleep 100\n')
    tool.chmod(0o755)
    argv = [*XEPLAN, "plan", EXAMPLES, "--out-dir", tmp_path / "out", "--verify-with", tool]
    with subprocess.Popen([*argv, "-j", "2"], stderr=subprocess.PIPE) as process:
        try:
            eventually(Path(f"{tool}.started").exists)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(sent)
            assert (process.wait(30), process.stderr.read()) == (status, b"")
        finally:
            process.kill()
    assert len(children) >= 3 and not (tmp_path / "out").exists()
    eventually(lambda: all(map(gone, children)))


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    argv = [*XEPLAN, "check", "-j", "1", EXAMPLES / "sliced.mlir", EXAMPLES / "gemm.mlir"]
    shown = b""
    with subprocess.Popen(argv, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"0/2" in shown and b"2 right" in shown
