"""Lower a planned kernel with the real LLVM 22 and count the messages that it emits."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from tests.support import needs
from tests.support.simulator_ir import parse
from xeplan.planner.toolchain.verify import MlirOpt, NotLowered, kernel_modules, to_binary, to_xevm

TIMEOUT = 120
KINDS = {
    "xevm.blockload2d": "block_load",
    "xevm.blockload": "block_load",
    "xevm.blockstore2d": "block_store",
    "xevm.blockstore": "block_store",
    "xevm.blockprefetch2d": "prefetch",
    "xevm.prefetch": "prefetch",
    "xevm.mma": "mma",
    "gpu.shuffle": "shuffle",
    "gpu.barrier": "barrier",
    "llvm.load": "gather",
    "llvm.store": "scatter",
}


@dataclass
class Lowered:
    """An error, or messages per subgroup under the report's names (absent kinds read as 0).

    Counts are weighted by constant trip counts, and both arms of a branch count.
    """

    error: str | None = None
    messages: Counter[str] = field(default_factory=Counter)
    exact: bool = True  # False: a message is in a dynamic loop, which was counted once


@lru_cache(maxsize=2)  # counting and simulating ask for the same code in turn
def lane_code(text: str, level: str) -> list[str]:
    """The XeVM code of each kernel module. Raises NotLowered."""
    opt = MlirOpt(needs.mlir_opt(), TIMEOUT)
    return [to_xevm(opt, module, level) for module in kernel_modules(opt, text, level, "bmg")]


def lower(text: str, level: str, spirv: bool = False) -> Lowered:
    """Lower to LLVM IR, or on to SPIR-V. The kernels of a file are summed."""
    try:
        modules = lane_code(text, level)
        for xevm in modules:
            to_binary(MlirOpt(needs.mlir_opt(), TIMEOUT), xevm, "isa" if spirv else "llvm")
    except NotLowered as error:
        return Lowered(str(error))
    lowered = Lowered()
    for xevm in modules:
        _count(parse(xevm), {}, 1, True, lowered)
    return lowered


def _count(block, constants, runs, exact, lowered):
    for op in block.ops:
        if op.name == "arith.constant" and (value := re.search(r"value = (-?\d+) : i", op.text)):
            constants[op.results[0]] = int(value[1])
        else:  # sibling regions reuse names
            constants.update(dict.fromkeys(op.results))
        if kind := KINDS.get(op.name):
            if "!llvm.ptr<3>" in op.text:
                kind = "slm_load" if "load" in op.name else "slm_store"
            lowered.messages[kind] += runs
            lowered.exact &= exact
        trips = _trips(op, constants)
        for region in op.regions:
            inside = runs if trips is None else runs * trips
            _count(region, dict(constants), inside, exact and trips is not None, lowered)


def _trips(op, constants):
    if op.name != "scf.for":
        return None if op.name == "scf.while" else 1
    bounds = [constants.get(name) for name in op.operands[:3]]
    return None if None in bounds else len(range(*bounds))
