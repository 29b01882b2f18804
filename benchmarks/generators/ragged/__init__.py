"""Seeded kernels as users have them, which have a plan only after rewriting.

They draw ragged sizes, odd pitches and offsets, strides, views, dynamic shapes, ranks 1 to 4 and
edge tiles, in XeGPU ops, in the vector dialect or in both. Each states its grid, so that its
first, a middle and its last workgroup can be verified. Each has one defined meaning: it leaves a
buffer only through an op that checks the bounds, and no two workgroups write one element.
"""

import random
from collections.abc import Callable
from dataclasses import replace

from benchmarks.generators.builder import Generated
from benchmarks.generators.ragged import families
from benchmarks.generators.ragged.launch import Ragged

FAMILIES: dict[str, Callable[[Ragged], None]] = {
    f"ragged_{family.__name__}": family
    for family in (
        families.elementwise,
        families.line,
        families.bias,
        families.transpose,
        families.stencil,
        families.in_place,
        families.halves,
        families.reduction,
        families.softmax,
        families.gemm,
        families.gemv,
        families.lookup,
    )
}


def generate(family: str, seed: int) -> Generated:
    writer = Ragged(random.Random(f"{family} {seed}"), family)
    FAMILIES[family](writer)
    return replace(writer.finish(), name=f"{family}-{seed}")
