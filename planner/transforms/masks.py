"""Take an op out of its `vector.mask`, and give it operands that have the same effect.

%s = vector.mask %m {                             %kept = arith.select %m, %x, %zeros
  vector.multi_reduction <add>, %x, %c [1]   =>   %s = vector.multi_reduction <add>, %kept, %c [1]
}

A transfer takes the mask as its own. A contraction under a box, as `vector.create_mask` makes one,
has zeros put into its factors and so can still become `xegpu.dpas`.
"""

from __future__ import annotations

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.types import vector
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.vector_memory import operands_of
from xeplan.planner.transforms.expansion import Expansion, has_arithmetic, identity
from xeplan.planner.transforms.products import as_reduction, can_promote
from xeplan.planner.transforms.rewriter import Rewriter


def without_masks(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name != "vector.mask" or op.layouts():
            continue
        inner, mask, ops = op.regions[0].ops[0], op.operands[0], Expansion(rewriter, op)
        if inner.layouts() or len(op.operands) > 1:
            continue
        result = None
        if inner.name.startswith("vector.transfer_") and not operands_of(inner).mask:
            rewriter.replace(op, _transfer(inner, mask))
            rewriter.note(op, f"`{inner.name}` now takes its mask as an operand", "mask")
        elif inner.name in ("vector.reduction", "vector.multi_reduction"):
            result = _reduction(ops, inner, mask)
        elif inner.name == "vector.contract" and can_promote(inner):
            result = _contraction(ops, inner, mask)
        elif inner.name == "vector.outerproduct":
            result = _outer_product(ops, inner, mask)
        elif inner.name == "vector.gather":
            result = _gather(ops, inner, mask)
        if result:
            ops.finish(result, f"the mask of `{inner.name}` becomes `arith.select`", "mask")
    return rewriter.finish()


def _transfer(inner: Op, mask: Value) -> str:
    parts, memory = operands_of(inner), type_text(operands_of(inner).memref.type)
    dims = ", ".join(f"d{d}" for d in range(len(parts.indices)))
    moved = ", ".join("0" if d is None else f"d{d}" for d in inner.attrs["dims"])
    flags = ", ".join(str(flag).lower() for flag in inner.attrs["in_bounds"])
    place = f"{parts.memref}[{', '.join(map(str, parts.indices))}]"
    rest = f"{mask} {{in_bounds = [{flags}], permutation_map = affine_map<({dims}) -> ({moved})>}}"
    if parts.stored:
        return f"{inner.name} {parts.stored}, {place}, {rest} : {parts.stored.type}, {memory}"
    return f"{inner.name} {place}, {parts.padding}, {rest} : {memory}, {inner.results[0].type}"


def _reduction(ops: Expansion, inner: Op, mask: Value) -> Value | None:
    source, *start = inner.operands
    if not has_arithmetic(source.type.element):
        return None
    neutral = ops.constant(identity(inner.attrs["kind"], source.type.element), source.type)
    operands = (ops.select(mask, source, neutral), *start)
    return ops.value(copy_text(inner, [value.name for value in operands]), "masked")


def _outer_product(ops: Expansion, inner: Op, mask: Value) -> Value:
    """Where the mask is false the start stays; without one, any value may stand there."""
    product = ops.value(copy_text(inner, [value.name for value in inner.operands]), "masked")
    return ops.select(mask, product, inner.operands[2]) if inner.operands[2:] else product


def _gather(ops: Expansion, inner: Op, mask: Value) -> Value:
    *place, own, padding = inner.operands
    operands = (*place, ops.apply("arith.andi", mask, own), padding)
    return ops.value(copy_text(inner, [value.name for value in operands]), "masked")


def _contraction(ops: Expansion, inner: Op, mask: Value) -> Value | None:
    maker = mask.op
    if inner.attrs["kind"] != "add" or maker is None or not maker.name.endswith("_mask"):
        return as_reduction(ops, inner, mask)
    bounds = maker.operands or [ops.cursor.index(n) for n in maker.attrs["mask_dim_sizes"]]

    def inside(value: Value, dims: Shape, otherwise: Value) -> Value:
        if not dims:
            return value
        listed, kind = ", ".join(bounds[d].name for d in dims), vector(value.type.shape, "i1")
        return ops.select(
            ops.value(f"vector.create_mask {listed} : {kind}", "mask"), value, otherwise
        )

    *factors, start = inner.operands
    *maps, kept = inner.attrs["indexing_maps"]
    factors = [
        inside(value, dims, ops.constant(identity("add", value.type.element), value.type))
        for value, dims in zip(factors, maps, strict=True)
    ]
    product = ops.value(copy_text(inner, [value.name for value in (*factors, start)]), "masked")
    if len(ops.rewriter.kernel.uses(mask)) == 1 and not maker.layouts():
        ops.rewriter.erase(maker)
    return inside(product, kept, start)
