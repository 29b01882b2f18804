"""Write `vector.contract` as `xegpu.dpas` if the chip has one for it, and else as `products` does.

With the maps (m, k), (n, k) and (m, n):

%x = arith.extf %a : 8x16xf16 to 8x16xf32         %t = vector.transpose %b, [1, 0]
%y = arith.extf %b : 32x16xf16 to 32x16xf32   =>  %d = xegpu.dpas %a, %t, %c
%d = vector.contract %x, %y, %c
"""

from __future__ import annotations

from math import prod

from xeplan.models import limits
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES, Shape
from xeplan.models.request import Setting
from xeplan.models.types import vector
from xeplan.planner.analysis.casts import NARROW_FLOATS
from xeplan.planner.transforms.expansion import Expansion, is_float
from xeplan.planner.transforms.products import (
    ProductFactor,
    can_promote,
    extents_of,
    factors_of,
    without_dpas,
)
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.scratch import Scratch

# A sum of this many products of two bytes is at most 2^24, and so exact in f32.
_EXACT_DEPTH = 2**24 // 128**2


def without_contractions(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter, absorbed = Rewriter(kernel), set[Op]()
    scratch = Scratch(rewriter, setting)
    for op in kernel.ops:
        if op.name != "vector.contract" or op.layouts() or not can_promote(op):
            continue
        factors = factors_of(op)
        (a, first), (b, second) = (_before_extension(kernel, factor) for factor in factors)
        if _as_dpas(rewriter, op, a, b, setting):
            absorbed.update((op, *first, *second))
        elif not _as_dpas(rewriter, op, factors[0], factors[1], setting):
            advice = _padding(op, a, b, setting)
            without_dpas(Expansion(rewriter, op), factors[0], factors[1], scratch, advice)
    _erase_unused(rewriter, absorbed)
    return rewriter.finish()


def _before_extension(kernel: Kernel, factor: ProductFactor) -> tuple[ProductFactor, list[Op]]:
    """The factor before it was extended, and the ops that lead from there."""
    found: tuple[ProductFactor, list[Op]] = (factor, [])
    passed = []
    while (op := factor.value.op) and not kernel.is_pinned(op):
        if op.name == "vector.transpose":
            dims = sorted(zip(op.attrs["permutation"], factor.dims, strict=True))
            factor = ProductFactor(op.operands[0], tuple(d for _, d in dims))
            passed.append(op)
        elif op.name in ("arith.extf", "arith.extsi") and op.results[0].type.bits > 16:
            factor = ProductFactor(op.operands[0], factor.dims)
            passed.append(op)
            found = (factor, list(passed))
        else:
            break
    return found


def _erase_unused(rewriter: Rewriter, absorbed: set[Op]) -> None:
    """`absorbed` has the contractions that reach behind their factors, and the ops between."""
    kernel, gone = rewriter.kernel, set[tuple[Op, int]]()
    for op in (op for op in reversed(kernel.ops) if op in absorbed):
        if op.name == "vector.contract":
            gone.update(((op, 0), (op, 1)))
        elif gone.issuperset(kernel.uses(op.results[0])):
            gone.add((op, 0))
            rewriter.erase(op)
            rewriter.note(op, f"`{op.name}` is now part of an `xegpu.dpas`", "contract")


def _dpas_element(op: Op, element: str, depth: int, setting: Setting) -> str | None:
    """The type in which `dpas` takes factors of this type without changing the product."""
    result = op.results[0].type.element
    if element in NARROW_FLOATS:
        element = "bf16" if result == "bf16" else "f16"
    if not is_float(element) and not setting.compiler.integer_dpas:
        if (element, result) != ("i8", "i32") or depth > _EXACT_DEPTH:
            return None
        element, result = "f16", "f32"
    for row in setting.chip.dpas:
        if element in row.operands and result in row.results and depth % row.depth == 0:
            return element
    return None


def _padding(op: Op, a: ProductFactor, b: ProductFactor, setting: Setting) -> str:
    """Advice, if only its sizes keep a product of two matrices from `dpas`."""
    kept, element = set(op.attrs["indexing_maps"][2]), a.value.type.element
    ours, theirs = set(a.dims), set(b.dims)
    is_product = op.attrs["kind"] == "add" and ours - theirs and theirs - ours and ours - kept
    if not is_product or ours - kept != theirs - kept or element != b.value.type.element:
        return ""
    depth = prod(n for d, n in extents_of(a).items() if d not in kept)
    if not _dpas_element(op, element, -(-depth // LANES) * LANES, setting):
        return ""
    return f"; pad its depth and its columns to multiples of {LANES} to get one"


def _as_dpas(
    rewriter: Rewriter, op: Op, a: ProductFactor, b: ProductFactor, setting: Setting
) -> bool:
    kept, extents = op.attrs["indexing_maps"][2], extents_of(a, b)
    free = [d for d in kept if (d in a.dims) != (d in b.dims)]
    summed = [d for d in a.dims if d not in kept]
    columns = next((d for d in reversed(free) if extents[d] % LANES == 0), None)
    if op.attrs["kind"] != "add" or columns is None or set(summed) != set(b.dims) - set(kept):
        return False
    if columns in a.dims:
        a, b = b, a
    depth = prod(extents[d] for d in summed)
    element = _dpas_element(op, a.value.type.element, depth, setting)
    if element is None or a.value.type.element != b.value.type.element:
        return False
    rows = [d for d in free if d in a.dims][-1:]
    batch = [d for d in kept if d not in (*rows, columns)]
    if len(batch) + len(summed) + 2 > limits.RANK:
        return False
    ops, order = Expansion(rewriter, op), [*batch, *rows, columns]
    planes, height = tuple(extents[d] for d in batch), prod(extents[d] for d in rows)

    def matrix(factor: ProductFactor, dims: list[int], shape: Shape) -> Value:
        as_float = is_float(element) and not is_float(factor.value.type.element)
        value = ops.cast("arith.sitofp" if as_float else "arith.extf", factor.value, element)
        value = ops.spread(value, factor.dims, {d: extents[d] for d in (*batch, *dims)})
        return ops.reshape(value, (*planes, *shape))

    left = matrix(a, [*rows, *summed], (height, depth))
    right = matrix(b, [*summed, columns], (depth, extents[columns]))
    start, shape = op.operands[2], (*planes, height, extents[columns])
    exact_integers = is_float(element) and not is_float(start.type.element)
    if exact_integers:
        start = ops.constant("0.0", vector(shape, "f32"))
    else:
        start = ops.reshape(ops.transpose(start, kept, order), shape)
    result = ops.reshape(ops.dpas(left, right, start), tuple(extents[d] for d in order))
    result, message = ops.transpose(result, order, kept), "`vector.contract` becomes `xegpu.dpas`"
    if exact_integers:
        result = ops.apply("arith.addi", op.operands[2], ops.cast("arith.fptosi", result, "i32"))
        message += f" on f16, which is exact here; {setting.compiler.title} lowers none on integers"
    ops.finish(result, message, "contract")
    return True
