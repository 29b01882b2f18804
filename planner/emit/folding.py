"""The branches and masks that the compiler can decide, and so removes with all that they guard."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.tiling import Tiling
from xeplan.planner.transforms.dead_regions import unhidden

Mask = NDArray[np.bool_]
# A mask is followed back through no more ops than this.
_DEPTH = 6


def never_run(kernel: Kernel) -> set[Op]:
    """The ops in arms that a constant rules out, or a branch around them on the same condition."""
    return kernel.analysis(_never_run)


def _never_run(kernel: Kernel) -> set[Op]:
    found: set[Op] = set()
    known: dict[Op | None, dict[Hashable, bool]] = {}
    for op in (op for op in kernel.ops if op.name == "scf.if"):
        outer = next((known[x] for x in (op, *op.ancestors()) if x in known), {})
        condition = unhidden(op.operands[0])
        key = _identity(condition)
        taken = outer.get(key, _outcome(condition))
        for arm, holds in zip(op.regions, (True, False), strict=False):
            known.update(dict.fromkeys(arm.ops, outer | {key: holds}))
            if taken not in (None, holds):
                found.update(arm.walk())
    return found


def _outcome(condition: Value) -> bool | None:
    """Of a constant, or of a test for equality of `x + m` and `x + n`."""
    op = condition.op
    if condition.constant is not None:
        return bool(condition.constant)
    if op is None or op.attrs.get("predicate") not in ("eq", "ne"):
        return None
    (one, m), (other, n) = map(_split, op.operands)
    return (m == n) == (op.attrs["predicate"] == "eq") if one is other else None


def _split(value: Value) -> tuple[Value, int]:
    added = 0
    while (op := value.op) and op.name == "arith.addi" and op.operands[1].constant is not None:
        value, added = op.operands[0], added + op.operands[1].constant
    return value, added


def _identity(condition: Value) -> Hashable:
    """CSE merges equal comparisons."""
    op = condition.op
    if op is None or op.name != "arith.cmpi":
        return condition
    operands = (x if x.constant is None else x.constant for x in op.operands)
    return op.attrs.get("predicate"), *operands


def unmasked(mask: Value, tiling: Tiling) -> Mask:
    """False on the tiles that are off in every lane and subgroup, whatever the input."""
    possible = _possible(mask, _DEPTH)
    found, dims = np.ones_like(possible), range(possible.ndim)
    for d, axis in enumerate(tiling):
        if axis.sg_count == axis.lane_count == 1:
            others = tuple(e for e in dims if e != d)
            tiles = possible.any(others).reshape(-1, axis.inst).any(1)
            found &= np.expand_dims(tiles.repeat(axis.inst), others)
    return found


def _possible(mask: Value, depth: int) -> Mask:
    op, shape = mask.unconverted.op, mask.type.shape
    found = np.ones(shape, bool)
    if op is None or not depth or not shape:
        return found
    if op.name in ("vector.create_mask", "vector.constant_mask"):
        sizes = op.attrs.get("mask_dim_sizes") or [x.constant for x in op.operands]
        for places, size in zip(np.indices(shape, sparse=True), sizes, strict=True):
            found &= size is None or places < size
    elif op.name in ("arith.andi", "vector.broadcast"):
        for operand in op.operands:
            found &= _possible(operand, depth - 1)
    elif op.name == "vector.shape_cast":
        found = _possible(op.operands[0], depth - 1).reshape(shape)
    elif op.name == "arith.cmpi" and op.attrs.get("predicate") in ("slt", "ult"):
        left, right = (x.unconverted.op for x in op.operands)
        if left and right and _counts_up(left) and right.attrs.get("splat_value", -1) >= 0:
            found[right.attrs["splat_value"] :] = False
    return found


def _counts_up(op: Op) -> bool:
    if op.name != "arith.constant":
        return op.name == "vector.step"
    return op.attrs.get("elements") == tuple(range(op.results[0].type.shape[0]))
