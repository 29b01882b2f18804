"""Write `vector.scan`, which no compiler distributes, with ops that they do.

A sum of 16-bit floats along rows is a product with a triangle of ones:

%y, %last = vector.scan <add>, %x, %zero    =>    %ones = row <= column ? 1 : 0
                                                  %y = xegpu.dpas %x, %ones

Wider numbers would lose bits in `dpas`. They, and the other kinds, take log2(n) steps in SLM:

%y, %last = vector.scan <mul>, %x, %one     =>    %x1 = %x * (%x moved right by 1)
                                                  %x2 = %x1 * (%x1 moved right by 2)
                                                  %y = %x2 * (%x2 moved right by 4)

As in MLIR's own lowering, an inclusive scan ignores its initial value, and the second result is
the end of the first. A scan that has no room in SLM is left, and the rules then refuse it.
"""

from math import prod

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.request import Setting
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import (
    Expansion,
    combining_op,
    has_arithmetic,
    identity,
    infinity,
)
from xeplan.planner.transforms.rewriter import Rewriter
from xeplan.planner.transforms.scratch import Scratch

# The triangle grows with the square of a row's length, and beyond this SLM is cheaper.
_LONGEST_TRIANGLE = 256


def without_scans(kernel: Kernel, setting: Setting) -> Kernel:
    rewriter = Rewriter(kernel)
    scratch = Scratch(rewriter, setting)
    for op in kernel.ops:
        if op.name != "vector.scan" or op.layouts():
            continue
        element = op.results[0].type.element
        if not has_arithmetic(element):
            continue
        ops = Expansion(rewriter, op)
        if narrow := _narrow_terms(kernel, op, setting):
            _finish(ops, _by_triangle(ops, narrow), "a product with a triangle of ones")
        elif scanned := _by_doubling(ops, scratch):
            _finish(ops, scanned, "steps of doubling length through SLM")
    return rewriter.finish()


def _narrow_terms(kernel: Kernel, op: Op, setting: Setting) -> Value | None:
    """The terms of a sum along rows, if they are in a type that `dpas` takes."""
    terms, kind = op.operands[0], op.results[0].type
    if terms.op and terms.op.name == "arith.extf" and not kernel.is_pinned(terms.op):
        terms = terms.op.operands[0]
    along_rows = len(kind.shape) == 2 and op.attrs["reduction_dim"] == 1
    fits = kind.shape[-1] % LANES == 0 and kind.shape[-1] <= _LONGEST_TRIANGLE and kind.bits <= 32
    taken = any(terms.type.element in d.operands and "f32" in d.results for d in setting.chip.dpas)
    return terms if op.attrs["kind"] == "add" and along_rows and fits and taken else None


def _by_triangle(ops: Expansion, terms: Value) -> Value:
    """Zero times infinity is NaN, so the terms that are not finite are counted apart."""
    kind, length = terms.type, terms.type.shape[1]
    square, wide = {0: length, 1: length}, vector(kind.shape, "f32")
    row, column = (ops.spread(ops.step(length), (d,), square) for d in square)
    above = ops.compare("sle" if ops.op.attrs["inclusive"] else "slt", row, column)
    ones, zeros = ops.cast("arith.uitofp", above, kind.element), ops.constant("0.0", wide)
    signs = (False, True)
    # NaN counts as both infinities, whose sum is NaN again.
    flags = [
        ops.compare("ueq", terms, ops.constant(infinity(kind.element, s), kind)) for s in signs
    ]
    finite = ops.select(ops.apply("arith.ori", *flags), ops.constant("0.0", kind), terms)
    sums = ops.dpas(finite, ones, zeros)
    for flag, negative in zip(flags, signs, strict=True):
        count = ops.dpas(ops.cast("arith.uitofp", flag, kind.element), ones, zeros)
        limit = ops.constant(infinity("f32", negative), wide)
        sums = ops.apply(
            "arith.addf", sums, ops.select(ops.compare("ogt", count, zeros), limit, zeros)
        )
    source = ops.op.operands[0]
    if source is not terms and source.op and len(ops.rewriter.kernel.uses(source)) == 1:
        ops.rewriter.erase(source.op)
    return ops.cast("arith.truncf", sums, source.type.element)


def _by_doubling(ops: Expansion, scratch: Scratch) -> Value | None:
    source, kind, dim = ops.op.operands[0], ops.op.attrs["kind"], ops.op.attrs["reduction_dim"]
    shape, element = source.type.shape, source.type.element
    length, dims = shape[dim], list(range(len(shape)))
    # The scan runs along a matrix's rows, or down its columns.
    axis = int(dim == dims[-1])
    order = dims if axis else [dim, *dims[:dim], *dims[dim + 1 :]]

    def pair(along: int, across: int) -> tuple[int, int]:
        return (across, along) if axis else (along, across)

    shifts = [2**power for power in range((length - 1).bit_length())]
    margin, others = max(shifts, default=1), prod(shape) // length
    found = scratch.matrices(ops, (pair(margin + length, others), element))
    if found is None:
        return None
    [matrix], flat = found, pair(length, others)

    def moved(value: Value, shift: int) -> Value:
        matrix.store(value, pair(margin, 0))
        ops.barrier()
        result = matrix.load(flat, pair(margin - shift, 0))
        ops.barrier()
        return result

    matrix.store(ops.constant(identity(kind, element), vector(pair(margin, others), element)))
    value = ops.reshape(ops.transpose(source, dims, order), flat)
    for shift in shifts:
        value = ops.apply(combining_op(kind, element), moved(value, shift), value)
    if not ops.op.attrs["inclusive"]:
        value = moved(value, 1)
    return ops.transpose(ops.reshape(value, tuple(shape[d] for d in order)), order, dims)


def _finish(ops: Expansion, scanned: Value, how: str) -> None:
    op, kind = ops.op, scanned.type
    name, dim, extents = op.attrs["kind"], op.attrs["reduction_dim"], dict(enumerate(kind.shape))
    start, neutral = op.operands[1], identity(name, kind.element)
    if not op.attrs["inclusive"]:
        first = ops.spread(start, [d for d in extents if d != dim], extents)
        scanned = ops.apply(combining_op(name, kind.element), first, scanned)
    scanned = last = ops.named(scanned, op.results[0])
    if ops.rewriter.kernel.uses(op.results[1]):
        is_end = ops.is_at(extents[dim], extents[dim] - 1)
        ends = ops.select(ops.spread(is_end, (dim,), extents), scanned, ops.constant(neutral, kind))
        last = ops.reduce(name, ends, ops.constant(neutral, start.type), [dim])
        last = ops.named(last, op.results[1])
    ops.rewriter.erase(op, scanned, last)
    ops.rewriter.note(op, f"no LLVM distributes `vector.scan`, so it becomes {how}", "scan")
