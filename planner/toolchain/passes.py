"""The passes from XeGPU to lane-level XeVM code, and from there to LLVM."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.compilers import Compiler
from xeplan.models.request import Level
from xeplan.planner.toolchain.errors import ToolError
from xeplan.planner.toolchain.ir import split_list
from xeplan.planner.toolchain.tool import Stage, Tool

STOCK = "gpu-lower-to-xevm-pipeline"

_INST = "xegpu-propagate-layout{layout-kind=inst}"
_LANE = "xegpu-propagate-layout{layout-kind=lane}"
_TO_XEVM = "convert-xegpu-to-xevm"
# Folds the address arithmetic, and drops what nothing uses, as the pipeline's end would.
_CLEAN = "gpu.module(lower-affine,canonicalize,cse)"
# The target is attached only where there is none, and the other two work on host code.
_LEFT_OUT = ("xevm-attach-target", "gpu-async-region", "gpu-module-to-binary")

# LLVM 22's stock pipeline lacks xegpu-optimize-block-loads, which transposed 16-bit loads need,
# and does no blocking at subgroup level. So its passes are listed here.
_LISTED_TO_SUBGROUPS = "xegpu-wg-to-sg-distribute,cse,lower-affine,cse"
_LISTED_TO_BLOCKS = f"{_INST},xegpu-blocking,canonicalize,cse"
_LISTED_TO_LANES = (
    f"{_LANE},xegpu-optimize-block-loads,canonicalize,cse,{_LANE},xegpu-subgroup-distribute,"
    "canonicalize,cse,loop-invariant-code-motion,cse,xegpu-vector-linearize,"
    f"convert-math-to-xevm,{_TO_XEVM},lower-affine,canonicalize,cse"
)
_LISTED_TO_LLVM = (
    "gpu.module(convert-gpu-to-llvm-spv{use-64bit-index=true}),convert-scf-to-cf,"
    "expand-strided-metadata,lower-affine,convert-vector-to-llvm,convert-to-llvm,"
    "reconcile-unrealized-casts,gpu.module(canonicalize,cse)"
)


@dataclass(frozen=True)
class Route:
    """What decides the passes for one `gpu.module`."""

    level: Level
    # A chip that the compiler knows.
    chip: str
    has_target: bool
    has_inst_data: bool
    # It is in the vector dialect, which the compiler must turn into XeGPU ops itself.
    from_vectors: bool = False
    # Go on to SPIR-V, where the compiler has that back end.
    spirv: bool = False


def stages(tool: Tool, compiler: Compiler, route: Route) -> list[Stage]:
    """The last stage but one prints the lane-level code, and the last what it becomes."""
    attach = [] if route.has_target else [f"xevm-attach-target{{chip={route.chip}}}"]
    if route.from_vectors:
        attach.append("gpu.module(convert-vector-to-xegpu,canonicalize,cse)")
    if compiler.stock_pipeline:
        return _stock(tool, route, attach)
    inner = [_LISTED_TO_SUBGROUPS] if route.level == "workgroup" else []
    if route.level == "workgroup" or route.has_inst_data:
        inner.append(_LISTED_TO_BLOCKS)
    to_lanes = ["cse", *attach, f"gpu.module({','.join([*inner, _LISTED_TO_LANES])})"]
    binary = f"gpu-module-to-binary{{format={'isa' if route.spirv else 'llvm'}}}"
    return [Stage(",".join(to_lanes), locations=True), Stage(f"{_LISTED_TO_LLVM},{binary}")]


def _stock(tool: Tool, route: Route, first: list[str]) -> list[Stage]:
    options = f"xegpu-op-level={route.level} zebin-chip={route.chip}"
    listed = split_list(tool.expand(f"{STOCK}{{{options}}}"))
    listed = [each for each in listed if not any(name in each for name in _LEFT_OUT)]
    ends = [number + 1 for number, each in enumerate(listed) if _TO_XEVM in each]
    if not ends:
        raise ToolError(f"the `{STOCK}` of `{tool.name}` has no pass `{_TO_XEVM}`")
    if route.level == "subgroup" and route.has_inst_data:  # the pipeline does no blocking there
        first.append(f"gpu.module({_INST},xegpu-blocking,cse)")
    last = ["gpu-module-to-binary{format=isa}"] if route.spirv else []
    return [
        Stage(",".join([*first, *listed[: ends[0]]]), locations=True, printed=False),
        Stage(_CLEAN, locations=True, aside=True),
        Stage(",".join([*listed[ends[0] :], *last])),
    ]
