"""From XeGPU to LLVM IR, by the stock passes of LLVM 24."""

import os
import re
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

from xeplan.models.request import Level, Request

_IR, _PASSES, _LLVM = (
    import_module(f"torch_mlir.{name}") for name in ("ir", "passmanager", "dialects.llvm")
)
_LAST_STRUCTURED = "gpu.module(convert-xegpu-to-xevm{use-64bit-index=true})"
_BLOCKING = "gpu.module(xegpu-propagate-layout{layout-kind=inst},xegpu-blocking,cse)"
_CLEAN = "gpu.module(lower-affine,canonicalize,cse)"
_SECONDS = 60


class NotCompiled(Exception):
    pass


def to_llvm(text: str, level: Level) -> tuple[str, list[int]]:
    """The IR of the file's one `gpu.module`, and the trips of its loops. The passes may crash."""
    context = get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(theirs, text, level))
    child.start()
    theirs.close()
    try:
        answer = ours.recv() if ours.poll(_SECONDS) else "LLVM timed out"
    except EOFError:
        answer = "LLVM crashed"
    child.kill()
    child.join()
    if isinstance(answer, str):
        raise NotCompiled(answer)
    return answer[0], answer[1]


def _answer(pipe: Connection, text: str, level: Level) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        with _IR.Context() as context:
            context.enable_multithreading(False)
            pipe.send(_lowered(text, level))
    except (_IR.MLIRError, ValueError, RuntimeError) as error:
        pipe.send(f"LLVM: {' '.join(str(error).split())[:200]}")


def _run(text: str, passes: str) -> Any:
    module = _IR.Module.parse(text)
    _PASSES.PassManager.parse(f"builtin.module({passes})").run(module.operation)
    return module


def _lowered(text: str, level: Level) -> tuple[str, list[int]]:
    stock = f"builtin.module(gpu-lower-to-xevm-pipeline{{xegpu-op-level={level} zebin-chip=bmg}})"
    passes = str(_PASSES.PassManager.parse(stock)).removeprefix("builtin.module(")
    passes = re.sub(r"xevm-attach-target\{[^}]*\},|func\.func\(gpu-async-region\),", "", passes)
    first, rest = passes[: passes.index(",gpu-module-to-binary")].split(f"{_LAST_STRUCTURED},")
    if level == "subgroup" and "inst_data" in text:
        first = f"{_BLOCKING},{first}"
    if "#xevm.target" not in text:
        first = f"xevm-attach-target{{chip=bmg}},{first}"
    lanes = _run(text, f"{first}{_LAST_STRUCTURED},{_CLEAN}")
    [module] = [op for op in lanes.body.operations if op.operation.name == "gpu.module"]
    # Some ops do not read back from their custom form.
    last = _run(module.operation.get_asm(use_local_scope=True, print_generic_op_form=True), rest)
    ir = _LLVM.translate_module_to_llvmir(last.body.operations[0].operation)
    return ir, _trips(module.operation.get_asm(use_local_scope=True))


def _trips(lanes: str) -> list[int]:
    """A loop whose bounds are no constants runs as often as the planner assumes."""
    constants: dict[str, int] = {}
    trips = []
    for line in lanes.splitlines():
        if found := re.search(r"(%\S+) = arith.constant (-?\d+) : i", line):
            constants[found[1]] = int(found[2])
        elif (found := re.search(r"(%\S+) = \S+_cast (%\S+) :", line)) and found[2] in constants:
            constants[found[1]] = constants[found[2]]
        elif found := re.search(r"scf\.for %\S+ = (%\S+) to (%\S+) step (%\S+)|scf\.while", line):
            bounds = [constants[name] for name in found.groups() if name in constants]
            trips.append(len(range(*bounds)) if len(bounds) == 3 else Request().trip_count)
    return trips
