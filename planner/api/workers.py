"""Worker processes that fail one at a time.

Each thread of a pool owns one process, and replaces it when it is lost. No library does this:
`ProcessPoolExecutor` and loky lose every running task when one worker dies, and cannot end one
that hangs. pebble can, but it either forks a caller that may have threads in Z3, or imports the
caller's script again, which fails without a `__main__` guard.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar, cast

_T = TypeVar("_T")
_Process = subprocess.Popen[bytes]


class WorkerLost(Exception):
    """The process ended, or was ended, before it answered."""


class Workers:
    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="xeplan")
        self._processes: dict[int, _Process] = {}
        self._lock, self._closed = threading.Lock(), False

    def submit(self, call: Callable[[], _T], seconds: float) -> Future[_T]:
        """Run `call`, which must pickle, for at most `seconds` once it has started."""
        return self._threads.submit(self._run, call, min(seconds, threading.TIMEOUT_MAX))

    def close(self) -> None:
        """End every process now, busy or not."""
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                _kill(process)
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _reap(process)

    def _own_process(self) -> _Process:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise WorkerLost("the batch was stopped")
            process = self._processes.get(thread)
            if process and process.poll() is None:
                return process
            if process:
                _reap(process)
            # A group of its own keeps Ctrl-C from it, and lets us end what it starts.
            self._processes[thread] = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,
            )
            return self._processes[thread]

    def _run(self, call: Callable[[], _T], seconds: float) -> _T:
        process = self._own_process()
        assert process.stdin and process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            _kill(process)

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            # Pickled twice, so that the worker's listener has nothing to import.
            pickle.dump(pickle.dumps(call), process.stdin)
            process.stdin.flush()
            return cast(_T, pickle.load(process.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            _kill(process)
            status = process.wait()
            if late.is_set():
                raise WorkerLost(f"it gave no answer in {seconds:.0f} s, and was stopped") from None
            how = f"killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise WorkerLost(f"its process was {how}") from None
        finally:
            timer.cancel()


def _kill(process: _Process) -> None:
    # Until the process is waited for, its id cannot pass to another.
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _reap(process: _Process) -> None:
    with suppress(BrokenPipeError), process:
        pass


def _serve() -> None:
    calls: SimpleQueue[bytes] = SimpleQueue()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def listen() -> None:
        # The pipe closes when the parent dies, however it dies: no worker is left behind.
        with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as asked:
            while True:
                calls.put(pickle.load(asked))
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        call: Callable[[], Any] = pickle.loads(calls.get())
        pickle.dump(call(), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
