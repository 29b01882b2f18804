"""What goes wrong when the compiler runs an op on each block that a subgroup has."""

from functools import lru_cache
from math import prod

import numpy as np

from xeplan.models.kernel import Op
from xeplan.models.layout import Shape
from xeplan.planner.checker.demands import reduced_dims
from xeplan.planner.checker.forms import Grid, grid_of
from xeplan.planner.checker.owners import coordinates

# Reductions that an element may enter twice.
IDEMPOTENT = (
    *("and", "or", "maxsi", "maxui", "minsi", "minui"),
    *("maximumf", "minimumf", "maxnumf", "minnumf"),
)


def _repeated(op: Op, grid: Grid) -> list[int]:
    """The dimensions of the result on which a subgroup has several blocks."""
    return [d for d, n in enumerate(grid.rounds(op.results[0].type.shape)) if n > 1]


def transpose_fault(op: Op, grid: Grid) -> str | None:
    sources = [op.attrs["permutation"][d] for d in _repeated(op, grid)]
    if sources == sorted(sources):
        return None
    return (
        f"`{op.operands[0].name}` is dealt out in several rounds on two dimensions, and the "
        "compiler does not reorder the blocks when it transposes them"
    )


def broadcast_fault(op: Op, grid: Grid) -> str | None:
    source, shape = op.operands[0].type.shape, op.results[0].type.shape
    padded = (1,) * (len(shape) - len(source)) + source
    stretched = [padded[d] != shape[d] for d in _repeated(op, grid)]
    if stretched == sorted(stretched, reverse=True):
        return None
    return (
        f"`{op.operands[0].name}` is stretched over several rounds behind a dimension that "
        "has several too, and the compiler pairs those blocks wrongly"
    )


def constant_fault(op: Op, grid: Grid) -> str | None:
    value, elements = op.results[0], op.attrs.get("elements", ())
    shape = value.type.shape
    if op.attrs.get("splat") or grid.data == shape:
        return None
    if value.type.element == "index" and len(shape) <= 2 and len(elements) == prod(shape):
        numbers = np.array(elements, object).reshape(shape)
        if all(len(set(np.diff(numbers, axis=d).flat)) <= 1 for d in range(len(shape))):
            return None
    return (
        f"`{value.name}` cannot be split over subgroups: only a splat can, or indices of rank "
        "1 or 2 with constant strides"
    )


def split_dims(op: Op, grid: Grid) -> list[int]:
    """The reduced dimensions that several subgroups share, so that they meet in SLM."""
    shape = op.operands[0].type.shape
    return [d for d in reduced_dims(op) if grid.counts[d] > 1 and grid.data[d] < shape[d]]


def reduction_fault(op: Op, grid: Grid, ids: range, uniform: bool) -> str | None:
    """`grid` is the source's. `uniform` says that all blocks of the accumulator are the same."""
    source, dims = op.operands[0], reduced_dims(op)
    lead, rounds = f"the reduction of `{source.name}`", grid.rounds(source.type.shape)
    if any(rounds[d] > 1 for d in dims):
        return f"{lead} has several rounds on a reduced dimension, which are not combined"
    if not split_dims(op, grid):
        if prod(rounds) > 1 and not uniform:
            return f"{lead} has several rounds, and each starts from the first accumulator"
    elif not _exchanges(grid, source.type.shape, dims, ids, op.attrs["kind"] in IDEMPOTENT):
        return (
            f"{lead} goes through SLM, where the compiler takes the subgroups for row-major "
            "and distinct, so that it misses or repeats partial results"
        )
    return None


@lru_cache(maxsize=256)
def _exchanges(grid: Grid, shape: Shape, dims: Shape, ids: range, idempotent: bool) -> bool:
    """Whether each subgroup finds in SLM the partial results of its own block, each once."""
    kept = [d for d in range(len(shape)) if d not in dims]
    assumed = grid_of(grid.counts, tuple(1 if d in dims else n for d, n in enumerate(grid.data)))
    buffer = tuple(grid.counts[d] if d in dims else n for d, n in enumerate(shape))
    cells: dict[Shape, Shape] = {}
    for owner in ids:
        cell, block = _start(assumed, buffer, owner), _start(grid, shape, owner)
        if cells.setdefault(cell, block) != block:
            return False
    columns: dict[Shape, list[Shape]] = {}
    for cell, block in cells.items():
        columns.setdefault(tuple(cell[d] for d in kept), []).append(block)
    count = prod(shape[d] // grid.data[d] for d in dims)
    return all(
        len({tuple(block[d] for d in kept) for block in blocks}) == 1
        and len(set(blocks)) == count
        and (idempotent or len(blocks) == count)
        for blocks in columns.values()
    )


def _start(grid: Grid, shape: Shape, owner: int) -> Shape:
    pairs = zip(grid.axes, shape, strict=True)
    return tuple(int(coordinates(axis, extent, owner)[0, 0]) for axis, extent in pairs)
