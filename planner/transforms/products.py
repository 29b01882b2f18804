"""Write a `vector.contract` that no `xegpu.dpas` computes with multiplies.

%d = vector.contract %a, %b, %c : 8x16xf32    =>  %x = %a, repeated along n : 8x16x32xf32
                                                  %y = %b, repeated along m : 8x16x32xf32
                                                  %p = arith.mulf %x, %y
                                                  %d = vector.multi_reduction <add>, %p, %c [1]

Where the products of two matrices would not fit in the registers, they are made a few at a time:

%d = vector.contract %a, %b, %c               =>  store %a and %b in SLM
                                                  %d = scf.for %k iter_args(%sum = %c) {
                                                    yield fma(column %k of %a, row %k of %b, %sum)
                                                  }
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xeplan.models import limits
from xeplan.models.kernel import Op, Value
from xeplan.models.layout import LANES, Shape
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import Expansion, combining_op, identity, is_float
from xeplan.planner.transforms.scratch import Matrix, Scratch

_NO_DPAS = "no `xegpu.dpas` computes this `vector.contract`, so it becomes"


@dataclass(frozen=True)
class ProductFactor:
    value: Value
    # The contraction's dimensions, in the order of the value's.
    dims: Shape


def factors_of(contraction: Op) -> tuple[ProductFactor, ProductFactor]:
    (a, b, _), maps = contraction.operands, contraction.attrs["indexing_maps"]
    return ProductFactor(a, maps[0]), ProductFactor(b, maps[1])


def extents_of(*factors: ProductFactor) -> dict[int, int]:
    return {d: n for f in factors for d, n in zip(f.dims, f.value.type.shape, strict=True)}


def can_promote(op: Op) -> bool:
    """Whether the factors can be promoted to the result's type, as the op's meaning asks."""
    result = op.results[0].type
    return all(
        kind.element == result.element
        or (kind.bits < result.bits and is_float(kind.element) == is_float(result.element))
        for kind in (op.operands[0].type, op.operands[1].type)
    )


def without_dpas(
    ops: Expansion, a: ProductFactor, b: ProductFactor, scratch: Scratch, advice: str
) -> None:
    setting, kept, kind = scratch.setting, ops.op.attrs["indexing_maps"][2], ops.op.results[0].type
    extents, sharing = extents_of(a, b), setting.subgroups // scratch.copies
    # Both broadcast factors and their product are live at once.
    needed = 3 * prod(extents.values()) * kind.bits // 8 // sharing
    matrices = None
    if needed > setting.grf * setting.chip.register_bytes and _of_two_matrices(a, b, kept):
        shapes = (tuple(extents[d] for d in _as_in_result(f, kept)) for f in (a, b))
        matrices = scratch.matrices(ops, *((shape, kind.element) for shape in shapes))
    if matrices:
        total = _in_a_loop(ops, (a, b), matrices)
        ops.finish(total, f"{_NO_DPAS} a loop of multiplies, on factors in SLM{advice}", "contract")
    elif result := as_reduction(ops, ops.op):
        ops.finish(result, f"{_NO_DPAS} multiplies and a reduction{advice}", "contract")


def _of_two_matrices(a: ProductFactor, b: ProductFactor, kept: Shape) -> bool:
    return len(a.dims) == len(b.dims) == len(kept) == 2 and set(a.dims) ^ set(b.dims) == set(kept)


def _as_in_result(factor: ProductFactor, kept: Shape) -> list[int]:
    """Its dimensions, in the order in which its columns or rows are those of the result."""
    [summed] = set(factor.dims) - set(kept)
    return [d if d in factor.dims else summed for d in kept]


def as_reduction(ops: Expansion, contraction: Op, mask: Value | None = None) -> Value | None:
    """`mask` says which products count. None if no tile can hold them all."""
    (a, b), start = factors_of(contraction), contraction.operands[2]
    kept, kind, extents = (
        contraction.attrs["indexing_maps"][2],
        contraction.attrs["kind"],
        extents_of(a, b),
    )
    summed = [d for d in extents if d not in kept]
    # Lanes lie along the last dimension: that of the larger factor if it has them all, or a
    # summed one that they fill where the result's rows are ragged.
    whole = [f.dims for f in (a, b) if len(f.dims) == len(extents)]
    order = [*kept[:-1], *summed, *kept[-1:]]
    if whole and [d for d in whole[0] if d in kept] == list(kept):
        order = list(whole[0])
    elif kept and extents[kept[-1]] % (LANES // 2) and LANES % extents[kept[-1]]:
        last = [d for d in summed if extents[d] % LANES == 0][-1:]
        order = [d for d in order if d not in last] + last
    if prod(extents.values()) > limits.TILE_ELEMENTS or len(order) > limits.RANK:
        return None
    element, space = start.type.element, {d: extents[d] for d in order}
    x, y = (ops.spread(ops.widen(f.value, element), f.dims, space) for f in (a, b))
    product = ops.apply(combining_op("mul", element), x, y)
    if mask:
        neutral = ops.constant(identity(kind, element), product.type)
        product = ops.select(ops.transpose(mask, sorted(order), order), product, neutral)
    return ops.reduce(kind, product, start, sorted(map(order.index, summed)))


def _in_a_loop(
    ops: Expansion, factors: tuple[ProductFactor, ProductFactor], matrices: list[Matrix]
) -> Value:
    op, start, extents = ops.op, ops.op.operands[2], extents_of(*factors)
    kept, kind = op.attrs["indexing_maps"][2], start.type
    [summed] = extents.keys() - kept
    body: list[str] = []

    def value(text: str, suffix: str) -> str:
        name = ops.rewriter.name(op.results[0], suffix)
        body.append(f"  {name} = {text}")
        return name

    counter, total = (ops.rewriter.name(op.results[0], suffix) for suffix in ("k", "sum"))
    spread = []
    for factor, matrix in zip(factors, matrices, strict=True):
        order = _as_in_result(factor, kept)
        matrix.store(ops.transpose(ops.widen(factor.value, kind.element), factor.dims, order))
        row: object = matrix.row(0)
        if order[0] == summed:
            row = value(f"arith.addi {row}, {counter} : index", "row") if row else counter
        part = vector(tuple(1 if d == summed else extents[d] for d in order), kind.element)
        line = value(
            matrix.load_text(part.shape, row, counter if order[1] == summed else 0), "line"
        )
        spread.append(value(f"vector.broadcast {line} : {part} to {kind}", "factor"))
    x, y = spread
    if op.attrs["kind"] == "add" and is_float(kind.element):
        following = value(f"math.fma {x}, {y}, {total} : {kind}", "next")
    else:
        product = value(f"{combining_op('mul', kind.element)} {x}, {y} : {kind}", "product")
        combine = combining_op(op.attrs["kind"], kind.element)
        following = value(f"{combine} {total}, {product} : {kind}", "next")
    first, end, step = (ops.cursor.index(number) for number in (0, extents[summed], 1))
    head = f"scf.for {counter} = {first} to {end} step {step} iter_args({total} = {start})"
    ops.barrier()
    ops.rewriter.after(op).op("gpu.barrier")
    lines = [f"{head} -> ({kind}) {{", *body, f"  scf.yield {following} : {kind}", "}"]
    return ops.value("\n".join(lines), "total")
