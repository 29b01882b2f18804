"""MLIR's Python bindings as the compiler: one child process that serves many requests."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO

from xeplan.planner.toolchain.errors import NotLowered, ToolError
from xeplan.planner.toolchain.tool import TIMEOUT, Stage, Tool, ended, reported, timed_out

_SERVER = Path(__file__).with_name("bindings_server.py")


class _Crashed(NotLowered):
    pass


class Bindings(Tool):
    """`name` is the package. Threads take turns; a forked process starts a child of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._child: _Child | None = None
        self._lock = threading.Lock()

    def run(self, text: str, stages: Sequence[Stage], timeout: float = TIMEOUT) -> list[str]:
        # Bytes that are not UTF-8 can stand in comments, and the bindings take none.
        return self._ask(text.encode("utf-8", "replace").decode(), stages, timeout)

    def _expand(self, pipeline: str) -> str:
        passes = pipeline.removeprefix("builtin.module(").removesuffix(")")
        try:
            return self._ask(None, [Stage(passes)], TIMEOUT)[0]
        except NotLowered as error:
            raise ToolError(f"`{self.name}` cannot list its passes: {error}") from None

    def close(self) -> None:
        if self._child:
            self._child.stop()

    def _ask(self, text: str | None, stages: Sequence[Stage], timeout: float) -> list[str]:
        with self._lock:
            if self._child and self._child.alive():
                # An earlier kernel may have damaged the heap, so only a fresh crash counts.
                with suppress(_Crashed):
                    return self._child.ask(text, stages, timeout)
            self._child = _Child(self.name)
            return self._child.ask(text, stages, timeout)


class _Child:
    def __init__(self, package: str) -> None:
        self._package, self._parent, self._late = package, os.getpid(), False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._process = subprocess.Popen(
            [sys.executable, "-P", _SERVER, package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                "LLVM_DISABLE_SYMBOLIZATION": "1",
                "OPENBLAS_NUM_THREADS": "1",
            },
        )
        self.stop = weakref.finalize(self, _stop, self._process, self._log, self._parent)
        if not self._exchange(b"", 1, TIMEOUT):
            said = self._last_words().strip().rpartition("\n")[2]
            raise ToolError(f"cannot load MLIR's bindings from `{package}`: {said}")

    def alive(self) -> bool:
        return os.getpid() == self._parent and self._process.poll() is None

    def ask(self, text: str | None, stages: Sequence[Stage], timeout: float) -> list[str]:
        listed = [asdict(stage) | {"pipeline": stage.pipeline} for stage in stages]
        request = json.dumps({"text": text, "stages": listed, "timeout": timeout}) + "\n"
        answers = self._exchange(request.encode(), len(stages), timeout)
        printed = tuple(answer["printed"] for answer in answers if "printed" in answer)
        if len(printed) == len(stages):
            return list(printed)
        last = answers[-1] if answers else {}
        if "rejected" in last:
            said = " ".join(last["rejected"].split())[:300]
            raise ToolError(f"`{self._package}` rejects a pass or an option: {said}")
        if "error" in last:
            reason = reported(last["error"]) or "a pass of the compiler failed without a message"
            raise NotLowered(reason, printed)
        said = self._last_words()
        if self._late:
            raise NotLowered(timed_out(timeout), printed)
        raise _Crashed(reported(said) or ended(self._process.returncode, said), printed)

    def _exchange(self, request: bytes, count: int, timeout: float) -> list[dict[str, str]]:
        """Up to `count` answers: fewer after a failure, or if the process ends."""
        assert self._process.stdin and self._process.stdout
        answers: list[dict[str, str]] = []
        timer = threading.Timer(timeout, self._give_up)
        timer.daemon = True
        timer.start()
        try:
            with suppress(BrokenPipeError):
                self._process.stdin.write(request)
                self._process.stdin.flush()
            while len(answers) < count:
                line = self._process.stdout.readline()
                if not line.endswith(b"\n"):
                    break
                answers.append(json.loads(line))
                if "printed" not in answers[-1]:
                    break
        except BaseException:
            self.stop()  # its next answer would be taken for that of the next request
            raise
        finally:
            timer.cancel()
        return answers

    def _give_up(self) -> None:
        self._late = True
        self._process.kill()

    def _last_words(self) -> str:
        self._process.wait()
        self._log.seek(0)
        said = self._log.read().decode("utf-8", "replace")
        self.stop()
        return said


def _stop(process: subprocess.Popen[bytes], log: IO[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        with suppress(BrokenPipeError), log, process:
            pass
