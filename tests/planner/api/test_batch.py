import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from xeplan.planner import InputError, Request, check, plan, plan_many, read, verify
from xeplan.planner.api import batch
from xeplan.solvers.deadline import Deadline

EXAMPLES = Path(__file__).parents[3] / "examples"
GEMM, SLICED = EXAMPLES / "gemm.mlir", EXAMPLES / "sliced.mlir"
SOURCES = [GEMM, "not ( mlir", read(SLICED), EXAMPLES / "absent.mlir", SLICED.read_text()]


def statuses(results):
    return [result.report.kernels[0].status for result in results]


def assert_as_serial(results):
    assert statuses(results) == ["optimal", "error", "optimal", "error", "optimal"]
    assert results[::2] == [plan(source, grf=128) for source in SOURCES[::2]]


def test_own_workers_give_the_serial_results_in_order():
    seen = {}
    results = plan_many(SOURCES, jobs=2, on_result=seen.__setitem__, grf=128)
    assert_as_serial(results)
    assert seen == dict(enumerate(results))


def test_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_as_serial(plan_many(SOURCES, Request(grf=128), executor=pool))


def test_a_dask_cluster_on_loopback(tmp_path):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes still listen
        local_directory=str(tmp_path),
    )
    with cluster, Client(cluster) as client:
        assert_as_serial(plan_many(SOURCES, executor=client.get_executor(), grf=128))
        assert_as_serial(plan_many(SOURCES, executor=client, grf=128))


def signals_itself(program, request):
    if program.name.startswith("SIG"):
        signal.raise_signal(signal.Signals[program.name])
    return plan(program, request)


@pytest.mark.parametrize(("name", "said"), [("SIGKILL", "signal 9"), ("SIGSTOP", "no answer")])
def test_a_killed_or_hung_worker_costs_one_file(monkeypatch, name, said):
    short = {"SIGSTOP": 2}
    monkeypatch.setattr(batch.Task, "time_limit", lambda task, _: short.get(task.name, 100))
    tasks = [batch.Task(file, SLICED.read_text()) for file in ("before", name, "after")]
    results = batch.run_tasks(tasks, signals_itself, Request(), jobs=1)
    assert statuses(results) == ["optimal", "unknown", "optimal"]
    assert results[1].summary.startswith(f"{name}:1:1: error:") and said in results[1].summary


def test_a_worker_outlives_the_backstop_of_its_kernels():
    allowed = Deadline(1000).wall_end - time.monotonic()
    assert batch.Task("k", SLICED.read_text()).time_limit(Request(time_limit=1000)) > allowed


def test_a_script_needs_no_main_guard(tmp_path):
    script = "from xeplan.planner import plan_many\nprint(len(plan_many(['(', '('], jobs=1)))"
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True)
    assert (done.stdout, done.stderr) == (b"2\n", b"")


def test_misuse_is_refused():
    with pytest.raises(InputError, match="Executor"):
        plan_many([GEMM], executor=4)
    for sources, options in (
        (GEMM, {}),
        ([None], {}),
        ([GEMM], {"jobs": 0}),
        ([GEMM], {"colour": 1}),
    ):
        with pytest.raises(InputError):
            plan_many(sources, **options)


@pytest.mark.parametrize("command", [plan, check, verify])
@pytest.mark.parametrize("source", [None, 99, b"module {}", [GEMM]])
def test_what_is_no_source_is_refused(command, source):
    with pytest.raises(InputError, match="a source must be"):
        command(source)
