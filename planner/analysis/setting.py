"""Settle chip, level and subgroup count: from the request, else from the file."""

from collections import defaultdict
from collections.abc import Sequence

import networkx as nx

from xeplan.models import limits
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.kernel import VECTOR_ACCESSES, Kernel, Op, Value
from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.request import Level, Request, Setting
from xeplan.models.wording import either
from xeplan.planner.analysis.addresses import addresses_among
from xeplan.planner.analysis.buffers import Buffers
from xeplan.planner.analysis.control import is_private, varying_values
from xeplan.planner.analysis.teams import teams_at
from xeplan.planner.analysis.trips import given_trips
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.vector_memory import operands_of

_DEFAULT_CHIP = "bmg"
CACHE_HINTS = ("l1_hint", "l2_hint", "l3_hint")


def layouts_in(kernel: Kernel) -> list[AnyLayout]:
    found = [layout for op in kernel.ops for layout in op.layouts().values()]
    return found + [value.type.layout for value in kernel.values if value.type.layout]


def settle(
    kernel: Kernel, request: Request, pins: list[AnyLayout], launches: Sequence[Launch] = ()
) -> tuple[Setting, list[Diagnostic]]:
    """The setting, and notes on what was assumed. `pins` are the request's, for this kernel."""
    notes: list[Diagnostic] = []
    chip = _chip(kernel, request, notes)
    roots = {layout.flatten()[0] for layout in (*layouts_in(kernel), *pins)}
    grids = [root.owners("sg") for root in roots if root.sg_layout]
    subgroups = (
        request.subgroups or _whole_subgroups(kernel, kernel.threads) or max(grids, default=None)
    )
    level: Level = request.level or "workgroup"
    if not request.level and not _has_grid(layouts_in(kernel)):
        alone = subgroups == 1 or (subgroups is None and bool(roots))
        # No pin can make a workgroup's kernel of one whose subgroups each take their own tiles.
        own_tiles = addresses_vary(kernel) and not (subgroups and _share(kernel, subgroups))
        if (alone and not _has_grid(pins)) or own_tiles:
            level = "subgroup"
    if subgroups is None and level == "workgroup":
        raise _error(
            kernel,
            f"cannot tell how many subgroups run `{kernel.symbol}`: "
            "pass `--subgroups N`, or give it a `known_block_size`",
        )
    if subgroups is None:  # a subgroup's kernel may have launches of several sizes
        threads = max((launch.threads or 0 for launch in launches), default=0)
        subgroups = _whole_subgroups(kernel, threads or None) or 1
    if subgroups > limits.SUBGROUPS:
        message = f"a workgroup has at most {limits.SUBGROUPS} subgroups, not {subgroups}"
        raise _error(kernel, message)
    grf = request.grf or (256 if subgroups <= chip.most_subgroups(256) else 128)
    if not chip.most_subgroups(grf):
        having = either(name for name, other in CHIPS.items() if other.most_subgroups(grf))
        message = f"{chip.name} has no mode of {grf} registers, as {having} has; leave out `--grf`"
        raise _error(kernel, message)
    notes += _idle_prefetches(kernel, chip)
    if request.donor_scheme and not request.compiler.folds_lane_data:
        message = f"`--donor-scheme` does nothing on {request.compiler.title}"
        notes.append(kernel.function.diagnostic("note", message))
    setting = Setting(
        compiler=request.compiler,
        chip=chip,
        level=level,
        subgroups=subgroups,
        grf=grf,
        trip_count=request.trip_count,
        trips=given_trips(kernel, request, notes),
        slm_bytes=chip.slm_bytes if request.slm_bytes is None else request.slm_bytes,
        forbid=request.forbid,
        rewrite=request.rewrite,
        prefetch=request.prefetch,
        prove=request.prove,
        weights=request.weights,
    )
    return setting, notes


def _has_grid(layouts: list[AnyLayout]) -> bool:
    roots = (layout.flatten()[0] for layout in layouts)
    return any(root.sg_layout or root.sg_data for root in roots)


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


def _idle_prefetches(kernel: Kernel, chip: Chip) -> list[Diagnostic]:
    if not chip.prefetch_needs_hints:
        return []
    message = (
        f"{chip.name} ignores a prefetch without cache hints; give it `l1_hint`, `l2_hint` and "
        "`l3_hint`, such as `#xegpu.cache_hint<cached>`"
    )
    return [
        op.diagnostic("warning", message)
        for op in kernel.ops
        if op.name.startswith("xegpu.prefetch") and op.attrs.keys().isdisjoint(CACHE_HINTS)
    ]


def _whole_subgroups(kernel: Kernel, threads: int | None) -> int | None:
    if threads is None:
        return None
    if threads % LANES:
        raise _error(
            kernel,
            f"a workgroup of {threads} work-items is not made of whole subgroups of {LANES}; "
            "correct it, or pass `--subgroups N`",
        )
    return threads // LANES


def addresses_vary(kernel: Kernel) -> bool:
    """Whether the author already gives each subgroup its own tiles. A prefetch is none."""
    varying = varying_values(kernel)
    tiles = (op for op in kernel.ops if op.name.startswith(("xegpu.", "vector.")))
    return bool(varying) and any(not varying.isdisjoint(_moved(op)[1:]) for op in tiles)


def _share(kernel: Kernel, subgroups: int) -> bool:
    """Whether several subgroups update one place, and would race if each did all of that.

    An author who writes a barrier has seen to the order.
    """
    if not 1 < subgroups <= limits.SUBGROUPS or any(op.name == "gpu.barrier" for op in kernel.ops):
        return False
    buffers, loads = kernel.analysis(Buffers), defaultdict(list)
    for op in kernel.ops:
        stored, *place = _moved(op)
        roots = [root for memory in place[:1] if memory for root in buffers.roots(memory)]
        for root in roots if stored is None else ():
            loads[root].append(op)
        earlier = [load for root in roots if not is_private(root) for load in loads[root]]
        if stored and stored.op and any(nx.has_path(kernel.graph, x, stored.op) for x in earlier):
            values = addresses_among(kernel, subgroups).values
            if any(len(team) > 1 for team in teams_at(op, values, filter(None, place)).values()):
                return True
    return False


def _moved(op: Op) -> tuple[Value | None, ...]:
    """What an access stores, its memory, and the rest of its place."""
    if op.name in VECTOR_ACCESSES:
        parts = operands_of(op)
        return parts.stored, parts.memref, *parts.indices, parts.offsets, parts.mask
    if op.name.startswith(("xegpu.store", "memref.store")):
        return (*op.operands, None)
    return (None, *op.operands) if op.name.startswith(("xegpu.load", "memref.load")) else (None,)


def _error(kernel: Kernel, message: str) -> InputError:
    return InputError(message, kernel.file, kernel.function.line, kernel.function.column)
