"""Settle chip, level and subgroup count: from the request, else from the file."""

from xeplan.models import limits
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.kernel import Kernel
from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.request import Level, Request, Setting
from xeplan.planner.analysis.control import varying_values
from xeplan.planner.rules.base import either

_DEFAULT_CHIP = "bmg"


def layouts_in(kernel: Kernel) -> list[AnyLayout]:
    found = [layout for op in kernel.ops for layout in op.layouts().values()]
    return found + [value.type.layout for value in kernel.values if value.type.layout]


def settle(
    kernel: Kernel, request: Request, pins: list[AnyLayout]
) -> tuple[Setting, list[Diagnostic]]:
    """The setting, and notes on what was assumed. `pins` are the request's, for this kernel."""
    notes: list[Diagnostic] = []
    chip = _chip(kernel, request, notes)
    roots = {layout.flatten()[0] for layout in (*layouts_in(kernel), *pins)}
    grids = [root.owners("sg") for root in roots if root.sg_layout]
    subgroups = request.subgroups or _launched(kernel) or max(grids, default=None)
    level: Level = request.level or "workgroup"
    if not request.level and not any(root.sg_layout or root.sg_data for root in roots):
        alone = subgroups == 1 or (subgroups is None and bool(roots))
        level = "subgroup" if alone or _addresses_vary(kernel) else "workgroup"
    if subgroups is None and level == "workgroup":
        raise _error(
            kernel,
            f"cannot tell how many subgroups run `@{kernel.name}`: "
            "pass `--subgroups N`, or give it a `known_block_size`",
        )
    subgroups = subgroups or 1
    if subgroups > limits.SUBGROUPS:
        message = f"a workgroup has at most {limits.SUBGROUPS} subgroups, not {subgroups}"
        raise _error(kernel, message)
    launched = (kernel.threads or 0) // LANES
    if launched and launched != subgroups:
        message = (
            f"planned for {subgroups} subgroup{'s' * (subgroups > 1)}, but the file launches "
            f"{launched}: the kernel must be launched with {subgroups * LANES} work-items"
        )
        notes.append(kernel.function.diagnostic("warning", message))
    large_fits = subgroups <= chip.large_grf_subgroups
    if request.grf == 256 and not large_fits:
        message = (
            f"with 256 registers {chip.name} runs at most {chip.large_grf_subgroups} subgroups "
            f"in a workgroup, and this kernel has {subgroups}"
        )
        notes.append(kernel.function.diagnostic("warning", message))
    setting = Setting(
        compiler=request.compiler,
        chip=chip,
        level=level,
        subgroups=subgroups,
        grf=request.grf or (256 if large_fits else 128),
        trip_count=request.trip_count,
        slm_bytes=chip.slm_bytes if request.slm_bytes is None else request.slm_bytes,
        forbid=request.forbid,
        weights=request.weights,
    )
    return setting, notes


def _chip(kernel: Kernel, request: Request, notes: list[Diagnostic]) -> Chip:
    if isinstance(request.chip, Chip):
        return request.chip
    name, *place = kernel.chip or (_DEFAULT_CHIP,)
    if request.chip:
        name, place = request.chip, [kernel.function.line, kernel.function.column]
    elif not kernel.chip:
        message = f"the file names no chip, so this is for {name}; choose with `--chip`"
        notes.append(kernel.function.diagnostic("note", message))
    if name.lower() not in CHIPS:
        raise InputError(
            f"unknown chip `{name}`; xeplan knows {either(CHIPS)}", kernel.file, *place
        )
    return CHIPS[name.lower()]


def _launched(kernel: Kernel) -> int | None:
    if kernel.threads is None:
        return None
    if kernel.threads < LANES or kernel.threads % LANES:
        raise _error(
            kernel,
            f"a workgroup of {kernel.threads} work-items is not made of whole subgroups of "
            f"{LANES}; "
            "correct it, or pass `--subgroups N`",
        )
    return kernel.threads // LANES


def _addresses_vary(kernel: Kernel) -> bool:
    """Whether the author already gives each subgroup its own tiles."""
    varying = varying_values(kernel)
    return any(
        value in varying
        for op in kernel.ops
        if op.name.startswith(("xegpu.load", "xegpu.store", "xegpu.prefetch"))
        for value in op.operands[op.name.startswith("xegpu.store") :]
    )


def _error(kernel: Kernel, message: str) -> InputError:
    return InputError(message, kernel.file, kernel.function.line, kernel.function.column)
