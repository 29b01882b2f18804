"""Seeded, layout-free kernels of the kinds that users write, for campaigns on LLVM 24.

Each kernel stays in bounds whatever its buffers hold, and has no race when it is read on whole
tiles. With floats between -1 and 1, its results are finite and no rounding decides them. Kernels
are small, so that a thousand can be lowered and simulated. Nothing promises that one has a plan.

`llvm22` has the narrower families for LLVM 22, and `graphs` the long ones that test the search.
"""

import random
from collections.abc import Callable
from dataclasses import replace

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.builder import Generated
from benchmarks.generators.families import (
    attention,
    control,
    gathers,
    indices,
    mixed,
    products,
    reductions,
    rows,
    subgroups,
    tiles,
)

__all__ = ["FAMILIES", "Generated", "generate", "kernel"]

FAMILIES: dict[str, Callable[[Writer], None]] = {
    family.__name__: family
    for family in (
        attention.attention,
        attention.causal_attention,
        attention.grouped_attention,
        attention.decode_attention,
        attention.single_query,
        products.fused_gemm,
        products.gemm_statistics,
        products.swiglu,
        products.mlp,
        products.fp8_gemm,
        products.int8_weights,
        products.gemv,
        products.routed_gemm,
        products.grouped_gemm,
        rows.softmax,
        rows.online_softmax,
        rows.softmax_backward,
        rows.rms_norm,
        rows.layer_norm,
        rows.cross_entropy,
        rows.quantise,
        reductions.row_reduction,
        reductions.column_reduction,
        reductions.scalar_reduction,
        reductions.both_ways,
        reductions.grouped_statistics,
        gathers.embedding,
        gathers.embedding_rows,
        gathers.scatter_rows,
        gathers.gather_1d,
        gathers.gather_nd,
        gathers.take_along_rows,
        tiles.elementwise,
        tiles.convert,
        tiles.one_dimensional,
        tiles.rope_halves,
        tiles.rope_pairs,
        tiles.transpose,
        tiles.equal_constants,
        tiles.shared_step,
        indices.index_grids,
        control.branches,
        control.nested_loops,
        control.recurrence,
        control.in_place,
        control.slm_exchange,
        control.slm_gemm,
        subgroups.subgroup_gemm,
        subgroups.subgroup_slices,
        subgroups.subgroup_neighbours,
        mixed.random_graph,
        mixed.small_graph,
    )
}


def generate(family: str, seed: int) -> Generated:
    """One kernel with its level and subgroups, named so that a failure can be reproduced."""
    writer = Writer(random.Random(f"{family} {seed}"), family)
    FAMILIES[family](writer)
    return replace(writer.finish(), name=f"{family}-{seed}")


def kernel(family: str, seed: int) -> str:
    return generate(family, seed).text
