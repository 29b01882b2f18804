"""An `mlir-opt` executable as the compiler: one process for each stage."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Sequence

from xeplan.planner.toolchain.errors import NotLowered, ToolError
from xeplan.planner.toolchain.tool import TIMEOUT, Stage, Tool, ended, reported, timed_out

_Done = subprocess.CompletedProcess[str]


class MlirOpt(Tool):
    def run(self, text: str, stages: Sequence[Stage], timeout: float = TIMEOUT) -> list[str]:
        deadline = time.monotonic() + timeout
        printed: list[str] = []
        for stage in stages:
            flags = [f"--pass-pipeline={stage.pipeline}", "--mlir-print-op-generic"]
            if stage.locations:
                flags.append("--mlir-print-debuginfo")
            try:
                done = self._start(text, flags, deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise NotLowered(timed_out(timeout), tuple(printed)) from None
            if reason := _failure(done):
                self._require_working(flags)
                raise NotLowered(reason, tuple(printed))
            printed.append(done.stdout)
            if not stage.aside:
                text = done.stdout
        return printed

    def _expand(self, pipeline: str) -> str:
        done = self._require_working([f"--pass-pipeline={pipeline}", "--dump-pass-pipeline"])
        return done.stderr[max(done.stderr.find("builtin.module("), 0) :]

    def _require_working(self, flags: Sequence[str]) -> _Done:
        """What fails on an empty module too is not a kernel's fault."""
        try:
            done = self._start("", flags, TIMEOUT)
        except subprocess.TimeoutExpired:
            raise ToolError(f"`{self.name}` hangs even on an empty module") from None
        if reason := _failure(done):
            raise ToolError(
                f"`{self.name}` cannot run the passes, even on an empty module: {reason}"
            )
        return done

    def _start(self, text: str, flags: Sequence[str], seconds: float) -> _Done:
        try:
            return subprocess.run(
                [self.name, "--mlir-disable-threading", "--mlir-print-local-scope", *flags],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=max(seconds, 0),
                # Symbolising the stack trace of a crash takes many seconds.
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
            )
        except OSError as error:
            raise ToolError(f"cannot run `{self.name}`: {error.strerror}") from None


def _failure(done: _Done) -> str | None:
    # Some passes report an error and still exit with status 0.
    if error := reported(done.stderr):
        return error
    if done.returncode:
        return ended(done.returncode, done.stderr)
    return None if "module" in done.stdout else "the compiler printed no module"
