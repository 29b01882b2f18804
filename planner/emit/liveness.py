"""Which ops some effect depends on, and which of their instruction tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from xeplan.models.graphs import reached
from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.models.layout import Shape
from xeplan.models.tiling import instructions
from xeplan.planner.analysis.constants import is_splat
from xeplan.planner.analysis.control import carried, steering
from xeplan.planner.analysis.effects import READS, is_removable
from xeplan.planner.emit.folding import Mask, never_run, unmasked
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan

_HANDING_ON = ("scf.yield", "scf.condition")
_SLICE, _ROW = "vector.extract_strided_slice", "vector.extract"
# The operand that a mask guards, and the mask.
_MASKING = {"arith.select": (1, 0), "xegpu.store": (0, -1)}
# An op with more tiles, or a value with more elements, is taken as a whole.
_MOST_TILES, _MOST_ELEMENTS = 1024, 1 << 18


def live_ops(kernel: Kernel) -> set[Op | Value]:
    """The ops and values on which some effect depends."""
    return kernel.analysis(_live)


def _live(kernel: Kernel) -> set[Op | Value]:
    needs: dict[Op | Value, list[Op | Value]] = defaultdict(list)
    skipped = never_run(kernel)
    for op in kernel.ops:
        if op in skipped:
            continue
        if op.regions:
            needs[op] += steering(op)
            for feeds, names in carried(op):
                for name in names:
                    needs[name] += (user.operands[at] for user, at in feeds if user not in skipped)
        elif op.name not in _HANDING_ON:
            needs[op] += op.operands
            if not is_removable(op):
                needs[kernel.function].append(op)
        for value in op.results:
            needs[value].append(op)
        if op.parent:
            needs[op].append(op.parent)
    return reached(needs, [kernel.function]) - {kernel.function}


def needed_tiles(plan: Plan) -> dict[Placed, dict[tuple[int, ...], bool]]:
    """For loads and products: the corner of each of a subgroup's tiles, and whether it is used."""
    masks = _needed_elements(plan) if plan.mode.blocked else {}
    found = {}
    for placed in plan.placed:
        tiling, shape = placed.tilings[0], placed.node.rule.shapes[0]
        name = placed.node.op.name
        if name not in ("xegpu.load_nd", "xegpu.dpas") and not (name in READS and placed in masks):
            continue
        if instructions(tiling, shape) > _MOST_TILES:
            continue
        starts = [
            [first + at for first in range(0, n, x.sg_unit) for at in range(0, x.sg_data, x.inst)]
            for x, n in zip(tiling, shape, strict=True)
        ]
        mask, sizes = masks.get(placed), [axis.inst for axis in tiling]
        found[placed] = {
            corner: mask is None or bool(mask[_box(corner, sizes)].any())
            for corner in product(*starts)
        }
    return found


def _box(corner: tuple[int, ...], sizes: list[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))


def _needed_elements(plan: Plan) -> dict[Placed, Mask]:
    """Slices and masks leave elements unused. Walk back from them, as far as tiles stay apart."""
    kernel = plan.network.kernel
    if any(value.type.is_vector and value.type.size > _MOST_ELEMENTS for value in kernel.values):
        return {}
    folds_parts = not plan.mode.setting.compiler.warp_distribution
    masked = dict(_masked(plan)) if folds_parts else {}
    sliced = not plan.mode.workgroup and any(op.name in (_SLICE, _ROW) for op in kernel.ops)
    if not sliced and not masked:
        return {}
    live, masks = live_ops(kernel), dict[Placed, Mask]()
    # A loop's arguments come before the yield that feeds them, so carriers go first.
    order = sorted(plan.placed, key=lambda placed: bool(placed.node.op.regions))[::-1]
    inputs = {p.node.op: p for p in plan.placed if p.node.carries and not p.node.defines}
    # The largest tile in which an op's result is read, past slices and regroups.
    taken: dict[Placed, Shape] = {}
    for placed in order:
        op, own = placed.node.op, masks.get(placed)
        if op not in live:
            continue
        if op in inputs and own is not None:
            masks[inputs[op]], taken[inputs[op]] = own, taken[placed]
        for use, feed in placed.feeds.items():
            moved = False
            while isinstance(feed.by, Converted):
                moved |= feed.by.step.kind == "slm"
                feed = feed.by.source
            wanted = np.ones(use.value.type.shape, bool)
            read = tuple(axis.inst for axis in placed.tilings[use.port])
            if op.name in (_SLICE, "xegpu.convert_layout"):
                read = taken.get(placed, read)
            taken[feed.by] = tuple(map(max, read, taken.get(feed.by, read)))
            if op.name == _SLICE:
                wanted = _sliced(op, _tile_made(feed), read if folds_parts else None, wanted)
            elif op.name == _ROW and len(op.operands) == 1 and folds_parts:
                wanted = ~wanted
                wanted[tuple(op.attrs["position"])] = True
            elif own is not None and not op.regions:
                wanted = _wanted(op, use.operand, own, wanted)
            wanted = wanted & masked.get((placed, use.operand), True)
            masks[feed.by] = masks.get(feed.by, False) | wanted | moved
    return masks


def _masked(plan: Plan) -> Iterator[tuple[tuple[Placed, int], Mask]]:
    """The operands of which a mask lets only a part through, with that part."""
    for placed in plan.placed:
        op = placed.node.op
        if op.name in _MASKING:
            operand, mask = _MASKING[op.name]
            if op.operands[mask].type.is_vector and not is_splat(op.operands[mask]):
                part = unmasked(op.operands[mask], placed.tilings[0])
                if part.shape == op.operands[operand].type.shape and not part.all():
                    yield (placed, operand), part


def _tile_made(feed: Feed) -> Shape:
    feed = feed.origin
    tiling = feed.by.step.end if isinstance(feed.by, Converted) else feed.by.tilings[feed.port]
    return tuple(axis.inst for axis in tiling)


def _sliced(op: Op, tile: Shape, read: Shape | None, whole: Mask) -> Mask:
    """A slice lets go of the tiles that it does not touch, unless a user joins some of them.

    `read` is the users' tile. LLVM 22 takes the whole slice at once.
    """
    spans = zip(op.attrs["offsets"], read or op.attrs["sizes"], tile, strict=True)
    if any(at % extent + size > extent for at, size, extent in spans):
        return whole
    part = ~whole
    part[_box(op.attrs["offsets"], op.attrs["sizes"])] = True
    return part


def _wanted(op: Op, operand: int, result: Mask, whole: Mask) -> Mask:
    if op.name == "xegpu.dpas" and operand < 2:
        return whole & result.any(axis=-1 - operand, keepdims=True)
    if op.name == "vector.transpose":
        return result.transpose(np.argsort(op.attrs["permutation"]))
    passes = is_elementwise(op.name) or op.name in ("xegpu.dpas", "xegpu.convert_layout")
    return result if passes else whole
