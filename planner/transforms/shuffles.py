"""Write `vector.shuffle` and `vector.to_elements` with ops that later rewrites take further.

A shuffle that moves whole rows, or runs that fill the lanes, takes a slice for each run. Otherwise:

%y = vector.shuffle %a, %a [2, 0]    =>    %kept = select([2, 0] as a column == step, bits of %a, 0)
                                           %y = multi_reduction <or>, %kept [1]
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from xeplan.models import limits
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import LANES
from xeplan.models.types import vector
from xeplan.planner.transforms.expansion import Expansion, identity, is_float
from xeplan.planner.transforms.rewriter import Rewriter


class _Run(NamedTuple):
    """Adjacent rows of an operand, and where the result has them."""

    source: Value
    start: int
    place: int
    length: int


def without_shuffles(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name == "vector.shuffle" and not op.layouts():
            _shuffle(Expansion(rewriter, op))
        elif op.name == "vector.to_elements":
            kind = op.operands[0].type
            texts = [
                f"vector.extract {op.operands[0]}{list(place)} : {kind.element} from {kind}"
                for place in product(*map(range, kind.shape))
            ]
            message = "no LLVM distributes `vector.to_elements`, so each element is extracted"
            Expansion(rewriter, op).finish_each(texts, message, "slice")
    return rewriter.finish()


def _shuffle(ops: Expansion) -> None:
    runs, kind = _runs(ops.op), ops.op.results[0].type
    numbers = [n for run in runs for n in (*run[1:], run.source.type.size)]
    if len(kind.shape) > 1 or all(n % LANES == 0 for n in numbers):
        result, how = _by_slices(ops, runs), "it is put together from slices"
    elif all(kind.size * run.source.type.size <= limits.TILE_ELEMENTS for run in runs):
        result, how = _by_masks(ops, runs), "a mask picks each element"
    else:
        return
    ops.finish(result, f"no LLVM distributes `vector.shuffle`, so {how}", "slice")


def _runs(op: Op) -> list[_Run]:
    """Rows at -1 are poison, and are left out."""
    (first, second), runs = op.operands, list[_Run]()
    for place, row in enumerate(op.attrs["mask"]):
        if row < 0:
            continue
        rows = first.type.shape[0]
        source, start = (first, row) if row < rows else (second, row - rows)
        length = runs[-1].length if runs else 0
        if runs and runs[-1] == (source, start - length, place - length, length):
            runs[-1] = _Run(source, start - length, place - length, length + 1)
        else:
            runs.append(_Run(source, start, place, 1))
    return runs


def _by_slices(ops: Expansion, runs: list[_Run]) -> Value:
    kind = ops.op.results[0].type
    rest = kind.shape[1:]
    zeros, strides = [0] * len(rest), f"strides = {[1] * len(kind.shape)}"
    result = ops.constant(identity("add", kind.element), kind)
    for source, start, place, length in runs:
        part, sizes = source, (length, *rest)
        if sizes != source.type.shape:
            cut = f"{{offsets = {[start, *zeros]}, sizes = {list(sizes)}, {strides}}}"
            types = f"{source.type} to {replace(kind, shape=sizes)}"
            part = ops.value(f"vector.extract_strided_slice {source} {cut} : {types}", "slice")
        if sizes == kind.shape:
            return part
        where = f"{{offsets = {[place, *zeros]}, {strides}}} : {part.type} into {kind}"
        result = ops.value(f"vector.insert_strided_slice {part}, {result} {where}", "joined")
    return result


def _by_masks(ops: Expansion, runs: list[_Run]) -> Value:
    """Floats go as integers, so that no bit of a NaN or a zero changes."""
    kind, result = ops.op.results[0].type, None
    integer = f"i{kind.bits}" if is_float(kind.element) else kind.element
    for source in dict.fromkeys(run.source for run in runs):
        table = [-1] * kind.size
        for _, start, place, length in (run for run in runs if run.source is source):
            table[place : place + length] = range(start, start + length)
        extents = {0: kind.size, 1: source.type.size}
        wanted = ops.spread(ops.constant(table, vector(kind.shape, "index")), [0], extents)
        chosen = ops.compare("eq", wanted, ops.spread(ops.step(extents[1]), [1], extents))
        bits = ops.in_whole_bytes(ops.cast("arith.bitcast", source, integer))
        bits = ops.spread(bits, [1], extents)
        kept = ops.select(chosen, bits, ops.constant(0, bits.type))
        start_from = result or ops.constant(0, vector(kind.shape, bits.type.element))
        result = ops.reduce("or", kept, start_from, [1])
    assert result
    return ops.cast("arith.bitcast", ops.narrowed(result, integer), kind.element)
