"""Probes of reductions, shape ops and constants."""

from __future__ import annotations

from xeplan.models.layout import Shape
from xeplan.models.types import vector
from xeplan.planner.probing.probes import probe
from xeplan.planner.probing.sample import Sample, SampleTile, layout, sliced


def _sum(
    k: Sample, tile: SampleTile, dim: int, start: SampleTile | None = None, written: bool = False
) -> Sample:
    """Scatter the sums. The conversion that changes nothing is how a plan holds a reduction."""
    kind, held = vector((tile.type.shape[1 - dim],), "f32"), sliced(tile.layout, dim)
    operands = f"{tile.name}, {(start or k.constant(0.0, kind, held)).name}"
    if written:
        operands += f" {{layout_result_0 = {held}, layout_operand_0 = {tile.layout}}}"
    text = f"vector.multi_reduction <add>, {operands} [{dim}] : {tile.type} to {kind}"
    k.scatter(k.convert(k.op(text, kind, held), held))
    return k


def _rows(shape: Shape, grid: Shape, block: Shape) -> tuple[Sample, SampleTile]:
    k = Sample(grid[0] * grid[1])
    return k, k.load(vector(shape, "f32"), layout([1, 16], grid=grid, block=block))


def _derived(written: bool) -> Sample:
    return _sum(*_rows((4, 32), (2, 1), (2, 32)), 1, written=written)


def _across(dim: int | None) -> Sample:
    if dim is None:
        return _derived(False)
    return _sum(*_rows((4, 32), (2, 2), (2, 16)), dim)


def _lanes(case: tuple[Shape, int]) -> Sample:
    (lanes, dim), k = case, Sample(2)
    grid, block = ([2, 1], [16, 32]) if dim else ([1, 2], [32, 16])
    default = layout([1, 16], grid=grid, block=block)
    held = layout(lanes, lanes=lanes, grid=grid, block=block)
    return _sum(k, k.through_slm(k.load(vector((32, 32), "f32"), default), held), dim)


def _accumulator(block: int) -> Sample:
    k, tile = _rows((2, 64), (1, 2), (2, block))
    return _sum(k, tile, 0, k.gather(vector((64,), "f32"), sliced(tile.layout, 0)))


def _to_scalar(subgroups: int) -> Sample:
    k, tile = _rows((subgroups, 16), (subgroups, 1), (1, 16))
    start, kind = k.value("arith.constant 0.0 : f32"), vector((16,), "f32")
    total = k.value(
        f"vector.multi_reduction <add>, {tile.name}, {start} [0, 1] : {tile.type} to f32"
    )
    held = layout([16], grid=[subgroups], block=[16])
    k.scatter(k.op(f"vector.broadcast {total} : f32 to {kind}", kind, held))
    return k


def _split(first: bool) -> Sample:
    k, tile = _rows((4, 32), (2, 1), (2, 32))
    shape, block = ((2, 2, 32), (1, 2, 32)) if first else ((4, 2, 16), (2, 2, 16))
    held = layout([1, 1, 16], grid=[2, 1, 1], block=block)
    k.scatter(k.cast("vector.shape_cast", tile, vector(shape, "f32"), held))
    return k


def _rounds(case: tuple[str, int]) -> Sample:
    """With blocks 16 wide, a subgroup has two rounds on both dimensions."""
    (op, width), k = case, Sample(4)
    if op == "transpose":
        held = layout([16, 8], grid=[2, 2], block=[width, 16], lanes=[16, 1], order=[0, 1])
        tile = k.load(vector((64, 64), "f32"), held)
        k.store(k.transpose(tile, layout([8, 16], grid=[2, 2], block=[16, width])))
    else:
        held = layout([1, 16], grid=[2, 2], block=[2, width])
        column = k.gather(vector((8, 1), "f32"), layout([1, 1], grid=[2, 2], block=[2, 1]))
        k.store(k.cast("vector.broadcast", column, vector((8, 64), "f32"), held))
    return k


def _two_ways(on_added: bool) -> Sample:
    """16x1 becomes 4x16x32, of which a subgroup has one plane, or else four rows of every plane."""
    k = Sample(4)
    grid, rows = ([4, 1, 1], [1, 16]) if on_added else ([1, 4, 1], [4, 4])
    column = sliced(layout([1, 1, 1], grid=grid, block=[*rows, 1]), 0)
    held = layout([1, 4, 16], grid=grid, block=[*rows, 32])
    source, kind = k.gather(vector((16, 1), "f32"), column), vector((4, 16, 32), "f32")
    planes = layout([1, 1, 16], grid=[4, 1, 1], block=[1, 16, 32])
    tile = k.convert(k.cast("vector.broadcast", source, kind, held), held)
    k.scatter(k.convert(k.convert(tile, layout([1, 1, 16], grid=grid, block=[*rows, 32])), planes))
    return k


def _split_table(element: str | None) -> Sample:
    k, held = Sample(2), layout([16], grid=[2], block=[16])
    numbers = [n * 5 % 32 if element else n for n in range(32)]
    if element == "f32":
        k.scatter(k.constant([float(n) for n in numbers], vector((32,), "f32"), held))
    else:
        at = k.constant(numbers, vector((32,), "index"), held)
        k.scatter(k.gather(vector((32,), "f32"), held, at=at.name))
    return k


def _lane_table(rank: int) -> Sample:
    k, row = Sample(), [float(n * 5 % 16) for n in range(16)]
    if rank == 1:
        k.scatter(k.constant(row, vector((16,), "f32"), layout([16])))
    else:
        k.store(k.constant([row, row[::-1]], vector((2, 16), "f32"), layout([2, 16])))
    return k


def _while(computes: bool) -> Sample:
    k, kind = Sample(), vector((8, 16), "f32")
    tile, zero = k.load(kind, layout([8, 16])), k.value("arith.constant 0 : index")
    one, types = k.value("arith.constant 1 : index"), f"index, {kind}"
    k.do(f"%n, %last = scf.while (%i = {zero}, %a = {tile.name}) : ({types}) -> ({types}) {{")
    more = k.value(f"arith.cmpi ult, %i, {one} : index")
    given = k.value(f"arith.addf %a, {tile.name} : {kind}") if computes else "%a"
    k.do(f"scf.condition({more}) %i, {given} : {types} }} do {{ ^bb0(%j: index, %b: {kind}):")
    total = k.value(f"arith.addf %b, {tile.name} : {kind}")
    k.do(f"scf.yield {one}, {total} : {types} }}")
    k.store(tile._replace(name="%last"))
    return k


PROBES = (
    probe("derives_reductions", _derived, [False], control=True),
    probe("keeps_reduction_lanes", _lanes, [((16, 1), 1), ((1, 8), 0)], control=((1, 16), 1)),
    probe("needs_even_block", _to_scalar, [3], control=2, means=False),
    probe("reduces_across_subgroups", _across, [0, 1], control=None),
    probe("accumulates_rounds", _accumulator, [16], control=32),
    probe("splits_any_dimension", _split, [True], control=False),
    probe("orders_rounds", _rounds, [("transpose", 16), ("broadcast", 16)], ("transpose", 32)),
    probe("two_way_broadcasts", _two_ways, [True], control=False),
    probe("splits_tables", _split_table, ["index", "f32"], control=None),
    probe("tables_of_any_rank", _lane_table, [2], control=1),
    probe("computes_before_condition", _while, [True], control=False),
)
