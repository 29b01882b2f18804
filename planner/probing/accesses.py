"""Probes of block accesses, gathers and SLM."""

from __future__ import annotations

from xeplan.models.types import vector
from xeplan.planner.probing.probes import probe
from xeplan.planner.probing.sample import Sample, layout


def plain_copy() -> Sample:
    """What every build of this family gets right: layouts on the anchors alone."""
    k = Sample(4)
    tile = k.load(vector((32, 32), "f32"), layout([8, 16], grid=[2, 2], block=[16, 16]))
    k.store(k.op(f"arith.negf {tile.name} : {tile.type}", tile.type, tile.layout))
    return k


def long_rows(rows: int) -> Sample:
    k = Sample()
    tile = k.load(vector((rows, 16), "f32"), layout([rows, 16]))
    negated = k.op(f"arith.negf {tile.name} : {tile.type}", tile.type, tile.layout)
    k.store(k.convert(negated, layout([8, 16])))
    return k


def _wrapped(subgroups: int) -> Sample:
    """Each subgroup has all 16 rows of a block."""
    k = Sample(2 * subgroups)
    held = layout([8, 16], grid=[subgroups, 2], block=[16, 16])
    k.store(k.load(vector((16, 32), "f32"), held))
    return k


def _written_array(stacked: bool) -> Sample:
    k, block, held = Sample(), vector((8, 16), "f16"), layout(lanes=[1, 16])
    through = k.descriptor(block, attribute=", #xegpu.block_tdesc_attr<array_length = 2>")
    if stacked:
        both = k.load(vector((16, 16), "f16"), held, through)
        where = "offsets = [8, 0], sizes = [8, 16], strides = [1, 1]"
        text = (
            f'"vector.extract_strided_slice"({both.name}) <{{{where}}}> : ({both.type}) -> {block}'
        )
    else:
        both = k.load(vector((2, 8, 16), "f16"), held, through, at=[0, 0])
        text = f"vector.extract {both.name}[1] : {block} from {both.type}"
    k.store(k.op(text, block, held))
    return k


def _wide_load(width: int) -> Sample:
    k = Sample()
    k.store(k.convert(k.load(vector((8, 32), "f16"), layout([8, width])), layout([8, 16])))
    return k


def _bytes(in_pairs: bool) -> Sample:
    k = Sample()
    held = layout([8, 32], data=[1, 2]) if in_pairs else layout([32, 16], data=[4, 1])
    tile = k.load(vector((32, 32), "i8"), held)
    k.store(tile if in_pairs else k.convert(tile, layout([8, 16])))
    return k


def _planes(case: str) -> Sample:
    k, kind = Sample(2), vector((2, 8, 16), "f32")
    held = layout([1, 8, 16], grid=[2, 1, 1], block=[1 if case == "split" else 2, 8, 16])
    at = [1, 8, 16] if case == "moved" else None
    tile = k.load(kind, held, k.descriptor(kind, memref="memref<4x16x64xf32>"), at)
    k.store(tile, k.descriptor(kind, memref="memref<3x16x64xf32>"), at)
    return k


def _dynamic(with_shape: bool) -> Sample:
    k, kind, memref = Sample(), vector((8, 16), "f32"), "memref<?x?xf32>"
    source = k.argument(memref)
    if with_shape:
        dims = [k.value(f"arith.constant {d} : index") for d in (0, 1)]
        rows, columns = (k.value(f"memref.dim {source}, {d} : {memref}") for d in dims)
        source += f", shape: [{rows}, {columns}], strides: [{columns}, 1]"
    k.store(k.load(kind, layout([8, 16]), k.descriptor(kind, source, memref)))
    return k


def _transposed(source: str) -> Sample:
    k, kind, memref = Sample(), vector((16, 16), "f16"), "memref<32x64xf16>"
    if source == "dynamic":
        memref = "memref<?x64xf16>"
        name = k.argument(memref)
        rows = k.value(f"memref.dim {name}, {k.value('arith.constant 0 : index')} : {memref}")
        name += f", shape: [{rows}, 64], strides: [64, 1]"
    elif source == "view":
        whole, memref = memref, "memref<16x64xf16, strided<[64, 1], offset: 1024>>"
        part = f"{k.argument(whole)}[16, 0] [16, 64] [1, 1]"
        name = k.value(f"memref.subview {part} : {whole} to {memref}")
    else:
        name = k.argument(memref)
    packed = layout([16, 16], lanes=[16, 1], data=[1, 2], order=[0, 1])
    tile = k.load(kind, packed, k.descriptor(kind, name, memref))
    k.store(k.convert(k.transpose(tile, layout([16, 16], data=[2, 1])), layout([8, 16])))
    return k


def _runs(length: int) -> Sample:
    k, adjacent = Sample(), "contiguity = 2 : i64, "
    k.scatter(
        k.gather(vector((32,), "f16"), layout([16 * length], data=[length]), adjacent), adjacent
    )
    return k


def _slm(by_columns: bool) -> Sample:
    k = Sample()
    held = layout([8, 16] if by_columns else [1, 16])
    strides = ", #xegpu.mem_layout<stride = [1, 8]>" if by_columns else ""
    k.store(k.through_slm(k.load(vector((8, 16), "f32"), held), held, strides))
    return k


PROBES = (
    probe("wraps_unevenly", _wrapped, [3], control=2),
    probe("stacks_arrays", _written_array, [True], control=False),
    probe("forms_arrays", _wide_load, [32], control=16),
    probe("checks_arrays", _bytes, [True], control=False),
    probe("batched_blocks", _planes, ["split", "moved"], control="at the origin"),
    probe("dynamic_descriptors", _dynamic, [False], control=True),
    probe("transposes_views", _transposed, ["view", "dynamic"], control="whole"),
    probe("gathers_runs", _runs, [2], control=1),
    probe("matrix_by_columns", _slm, [False], control=True, means=False),
)
