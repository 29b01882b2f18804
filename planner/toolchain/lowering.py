"""Lower one kernel, and see that the job was done.

Exit status 0 is not enough: the distribution passes leave what they cannot handle in place, so
the code is searched for leftovers, at lane level and again in the LLVM dialect.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from xeplan.models.chips import CHIPS, Chip
from xeplan.models.compilers import Compiler
from xeplan.models.request import Level
from xeplan.planner.toolchain.errors import NotLowered
from xeplan.planner.toolchain.ir import IrBlock, IrOp, parse
from xeplan.planner.toolchain.kernels import CompiledKernel
from xeplan.planner.toolchain.passes import Route, stages
from xeplan.planner.toolchain.tool import TIMEOUT, Tool

_NOT_LLVM = re.compile(r'"(?!llvm\.|builtin\.module|gpu\.module|gpu\.binary)(\w+\.[\w.]+)"\(')
_VECTOR_TILES = re.compile(r'"vector\.(?:transfer_|contract|gather|scatter|load|store)')


def lower(
    kernel: CompiledKernel,
    tool: Tool,
    compiler: Compiler,
    level: Level,
    chip: Chip,
    *,
    spirv: bool = False,
    timeout: float = TIMEOUT,
) -> IrOp:
    """The kernel's function as XeVM code for one lane, with its loops still structured.

    It is cut from its host code and from other kernels first. Raises NotLowered.
    """
    if not kernel.module:
        raise NotLowered(f"`{kernel.symbol}` is outside any gpu.module, where it is not lowered")
    text = kernel.alone()
    # Without sg_layout a kernel lowers too, but every subgroup does all the work.
    if not compiler.propagates_layouts and ("sg_layout =" in text) != (level == "workgroup"):
        raise NotLowered("sg_layout is required at workgroup level, and only there")
    route = Route(
        level,
        _known_name(chip),
        has_target=bool(kernel.chip),
        has_inst_data="inst_data =" in text,
        from_vectors="#xegpu.layout" not in text and bool(_VECTOR_TILES.search(text)),
        spirv=spirv,
    )
    steps = stages(tool, compiler, route)
    try:
        *_, lanes, last = tool.run(text, steps, timeout)
    except NotLowered as failure:
        if len(failure.printed) == len(steps) - 1:  # a leftover is the cause, and says more
            _lane_code(failure.printed[-1], kernel, compiler)
        raise
    code = _lane_code(lanes, kernel, compiler)
    _reject(_NOT_LLVM.findall(last), "in the LLVM dialect")
    return code


def _known_name(chip: Chip) -> str:
    """The compiler does not know a chip that came from a data file."""
    if chip.name in CHIPS:
        return chip.name
    return "cri" if chip.dpas_mx else "bmg"


def _lane_code(printed: str, kernel: CompiledKernel, compiler: Compiler) -> IrOp:
    top = parse(printed)
    _reject(list(_leftovers(top, compiler.stock_pipeline)), "after lowering")
    for op in top.walk():
        if op.name == kernel.function.name and op.symbol == kernel.function.symbol:
            return op
    raise NotLowered(f"the compiler dropped `{kernel.symbol}`")


def _leftovers(top: IrBlock, reconciles_indices: bool) -> Iterator[str]:
    for op in top.walk():
        if op.name.startswith(("xegpu.", "gpu.warp_execute_on_lane_0")):
            yield op.title
        elif op.name == "builtin.unrealized_conversion_cast":
            types = {value.type.text for value in (*op.operands, *op.results)}
            if not (reconciles_indices and types == {"index", "i64"}):
                yield op.title
        for value in op.results:
            if value.type.kind == "vector" and len(value.type.shape) > 1:
                yield f"{value.type.text} of {op.title}"


def _reject(leftovers: list[str], where: str) -> None:
    if leftovers:
        raise NotLowered(f"left over {where}: " + ", ".join(list(dict.fromkeys(leftovers))[:3]))
