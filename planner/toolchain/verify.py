"""Lower a planned file with the user's own mlir-opt.

Exit status 0 is not enough: the distribution passes leave what they cannot handle in place, so
the lane-level code is searched for leftovers. Lowering does not prove the results right.
"""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Level = Literal["workgroup", "subgroup"]

_INST = "xegpu-propagate-layout{layout-kind=inst}"
_LANE = "xegpu-propagate-layout{layout-kind=lane}"

# LLVM 22's stock pipeline lacks xegpu-optimize-block-loads, which transposed 16-bit loads need,
# and does no blocking at subgroup level. So its passes are listed here.
TO_SUBGROUPS = "xegpu-wg-to-sg-distribute,cse,lower-affine,cse"
TO_BLOCKS = f"{_INST},xegpu-blocking,canonicalize,cse"
TO_XEVM = (
    f"{_LANE},xegpu-optimize-block-loads,canonicalize,cse,{_LANE},xegpu-subgroup-distribute,"
    "canonicalize,cse,loop-invariant-code-motion,cse,xegpu-vector-linearize,"
    "convert-math-to-xevm,convert-xegpu-to-xevm,lower-affine,canonicalize,cse"
)
TO_LLVM = (
    "gpu.module(convert-gpu-to-llvm-spv{use-64bit-index=true}),convert-scf-to-cf,"
    "expand-strided-metadata,lower-affine,convert-vector-to-llvm,convert-to-llvm,"
    "reconcile-unrealized-casts,gpu.module(canonicalize,cse)"
)

# These match mlir-opt's printed form, which is regular, never the user's text.
_GPU_MODULE = re.compile(r"^( *)gpu\.module .*?^\1}", re.MULTILINE | re.DOTALL)
_XEGPU_OP = re.compile(r"(?<![#!@\w.])xegpu\.\w+")
_UNLOWERED_OP = rf"gpu\.warp_execute_on_lane_0|{_XEGPU_OP.pattern}"
_LEFTOVER = re.compile(rf"{_UNLOWERED_OP}|unrealized_conversion_cast|vector<\d+x\d+x\w+>")
# Midway through the stock pipeline, casts and a lane's Nx1 fragments are still legal. A cast that
# survives to its end fails the translation to LLVM IR.
_LEFTOVER_MIDWAY = re.compile(rf"{_UNLOWERED_OP}|vector<(?!1x)\d+x(?!1x)\d+x\w+>")


class NotLowered(Exception):
    """The compiler failed, crashed, timed out or left the job half done."""


class MlirOpt:
    """An mlir-opt executable whose runs share one time limit."""

    def __init__(self, tool: str | Path, timeout: float) -> None:
        self._tool = tool
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def run(self, text: str, *flags: str) -> subprocess.CompletedProcess[str]:
        try:
            done = subprocess.run(
                [self._tool, "--mlir-disable-threading", "--mlir-print-local-scope", *flags],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=max(self._deadline - time.monotonic(), 0),
                # Symbolising the stack trace of a crash takes many seconds.
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
            )
        except subprocess.TimeoutExpired:
            raise NotLowered(f"mlir-opt timed out after {self._timeout:g} s") from None
        # Some passes report an error and still exit with status 0.
        if error := re.search(r"(?:\berror|LLVM ERROR): (.*)", done.stderr):
            raise NotLowered(f"mlir-opt reported: {error[1][:300]}")
        if done.returncode < 0:
            raise NotLowered(f"mlir-opt crashed (signal {-done.returncode})")
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0][:300] or "no message"
            raise NotLowered(f"mlir-opt failed (status {done.returncode}): {said}")
        return done

    def passes(self, text: str, pipeline: str) -> str:
        return self.run(text, f"--pass-pipeline=builtin.module({pipeline})").stdout


def kernel_modules(opt: MlirOpt, text: str, level: Level, chip: str) -> Iterator[str]:
    """Each `gpu.module` with XeGPU ops, cut from its host code and given a target."""
    printed = opt.run(text, "--split-input-file").stdout
    if stray := _XEGPU_OP.search(_GPU_MODULE.sub("", printed)):
        raise NotLowered(f"`{stray[0]}` is outside any gpu.module, where it is not lowered")
    modules = [found[0] for found in _GPU_MODULE.finditer(printed) if _XEGPU_OP.search(found[0])]
    if not modules:
        raise NotLowered("mlir-opt printed no gpu.module with XeGPU ops")
    for module in modules:
        # Without sg_layout a kernel lowers too, but every subgroup does all the work.
        if ("sg_layout =" in module) != (level == "workgroup"):
            raise NotLowered("sg_layout is required at workgroup level, and only there")
        attach = "" if "#xevm.target" in module else f",xevm-attach-target{{chip={chip}}}"
        yield opt.passes(module, f"cse{attach}")


def to_xevm(opt: MlirOpt, module: str, level: Level) -> str:
    """Lower with LLVM 22 to lane-level XeVM code whose loops are still structured."""
    stages = [TO_SUBGROUPS] if level == "workgroup" else []
    if level == "workgroup" or "inst_data =" in module:
        stages.append(TO_BLOCKS)
    xevm = opt.passes(module, f"gpu.module({','.join([*stages, TO_XEVM])})")
    _reject(_LEFTOVER, xevm)
    return xevm


def to_binary(opt: MlirOpt, xevm: str, binary_format: Literal["llvm", "isa"] = "llvm") -> None:
    """Take XeVM code on to LLVM IR, or with `isa` to SPIR-V."""
    _require_binary(opt.passes(xevm, f"{TO_LLVM},gpu-module-to-binary{{format={binary_format}}}"))


def _stock_pipeline(opt: MlirOpt, module: str, level: Level, chip: str) -> None:
    if level == "subgroup" and "inst_data =" in module:
        module = opt.passes(module, f"gpu.module({TO_BLOCKS})")
    options = f"xegpu-op-level={level} zebin-chip={chip} binary-format=llvm"
    done = opt.run(
        module,
        f"--gpu-lower-to-xevm-pipeline={options}",
        "--mlir-print-ir-after=convert-xegpu-to-xevm",
    )
    _require_binary(done.stdout)
    dump = _GPU_MODULE.search(done.stderr.partition("IR Dump After")[2])
    if not dump:
        raise NotLowered("mlir-opt did not print its XeVM code")
    _reject(_LEFTOVER_MIDWAY, opt.passes(dump[0], "canonicalize"))


def _reject(leftover: re.Pattern[str], code: str) -> None:
    if found := list(dict.fromkeys(leftover.findall(code))):
        raise NotLowered("left over after lowering: " + ", ".join(found[:4]))


def _require_binary(code: str) -> None:
    if "gpu.binary" not in code:
        raise NotLowered("mlir-opt emitted no gpu.binary")


def verify(
    text: str,
    tool: str | Path,
    *,
    llvm: Literal["22", "main"],
    level: Level,
    chip: str,
    timeout: float = 120,
) -> str | None:
    """Return None if `tool` lowers every kernel of `text` to LLVM IR, else a one-line reason.

    `timeout` is in seconds, for the whole file. Raises OSError if `tool` cannot be run.
    """
    if not re.fullmatch(r"\w+", chip):  # it is written into a pass pipeline
        raise ValueError(f"{chip!r} is not a chip name")
    opt = MlirOpt(tool, timeout)
    try:
        for module in kernel_modules(opt, text, level, chip):
            if llvm == "22":
                to_binary(opt, to_xevm(opt, module, level))
            else:
                _stock_pipeline(opt, module, level, chip)
    except NotLowered as reason:
        return str(reason)
    return None
