"""Seeded families of layout-free kernels that LLVM 22 parses and the simulator runs.

Sizes are drawn as a grid of subgroups times a small share for each, so every tile splits evenly in
at least one way. That does not promise a plan which LLVM 22 lowers.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from benchmarks.generators.builder import Generated
from benchmarks.generators.llvm22 import corners, products, tiles
from benchmarks.generators.llvm22.graph import random_graph
from benchmarks.generators.llvm22.products import attention, gemm

__all__ = ["CORNERS", "FAMILIES", "SUBGROUPS", "Generated", "attention", "gemm", "generate"]

SUBGROUPS = (1, 2, 4, 6, 8, 12, 16, 24, 32)
_HALVES = ("f16", "bf16")


def _grid(
    rng: random.Random, rows: Sequence[int] = (8, 16, 24, 32), columns: Sequence[int] = (16, 32, 48)
) -> tuple[int, int, int]:
    """(m, n, subgroups), where one subgroup's share is among `rows` x `columns`."""
    subgroups = rng.choice(SUBGROUPS)
    down = rng.choice([d for d in range(1, 9) if subgroups % d == 0 and subgroups // d <= 8])
    return down * rng.choice(rows), subgroups // down * rng.choice(columns), subgroups


def _whole_rows(
    rng: random.Random, widths: Sequence[int] = (16, 32, 48, 64, 96)
) -> tuple[int, int, int]:
    subgroups = rng.choice(SUBGROUPS)
    return subgroups * rng.choice((8, 8, 16)), rng.choice(widths), subgroups


def _whole_columns(rng: random.Random) -> tuple[int, int, int]:
    subgroups = rng.choice(SUBGROUPS)
    return rng.choice((8, 16, 24, 32, 48)), subgroups * rng.choice((16, 32)), subgroups


def _flip(rng: random.Random) -> bool:
    return rng.random() < 0.5


def _gemm(
    rng: random.Random,
    elements: Sequence[str] = _HALVES,
    columns: Sequence[int] = (16, 32, 48),
    **options: Any,
) -> Generated:
    m, n, subgroups = _grid(rng, columns=columns)
    element = rng.choice(elements)
    k_step = rng.choice((32, 64, 96) if element == "i8" else (16, 32, 48, 64))
    return gemm(m, n, k_step, subgroups, steps=rng.randint(2, 3), element=element, **options)


def _epilogue(rng: random.Random) -> list[str]:
    steps = rng.sample(["bias", "residual", "relu", "scale", "copy"], rng.randint(1, 3))
    return steps + ["narrow"] * _flip(rng)


def _product_sizes(rng: random.Random) -> tuple[int, int, int, int]:
    m, n, subgroups = _grid(rng, columns=(16, 32))
    return m, n, rng.choice((16, 32, 48)), subgroups


def _chained(rng: random.Random) -> Generated:
    m, hidden, subgroups = _whole_rows(rng, (16, 32, 48, 64))
    n = rng.choice((16, 32, 64))
    return products.chained_products(m, hidden, n, subgroups, element=rng.choice(_HALVES))


def _subgroup_gemm(rng: random.Random) -> Generated:
    m, n, k_step = rng.choice((8, 16, 24, 32)), rng.choice((16, 32, 48, 64)), rng.choice((16, 32))
    return gemm(
        *(m, n, k_step, rng.choice((1, 1, 2, 4, 6))),
        element=rng.choice(_HALVES),
        accumulator=rng.choice(("zero", "in_place")),
        prefetch=rng.random() < 0.25,
        level="subgroup",
    )


def _gather_scatter(rng: random.Random) -> Generated:
    subgroups, element = rng.choice(SUBGROUPS), rng.choice(("f32", "f16", "i32"))
    return tiles.gather_scatter(
        16 * subgroups, subgroups, element=element, stride=rng.randint(1, 4), masked=_flip(rng)
    )


def _random_graph(rng: random.Random) -> Generated:
    axis = rng.choice((None, None, 0, 1))
    if axis is None:
        sizes = _grid(rng, (16, 32), (16, 32))
    else:
        subgroups, reduced = rng.choice(SUBGROUPS), rng.choice((16, 32, 48))
        m, n = (16 * subgroups, reduced) if axis else (reduced, 16 * subgroups)
        sizes = m, n, subgroups
    return random_graph(rng, *sizes, axis=axis, steps=rng.randint(2, 6))


_ELEMENTS = ("f16", "bf16", "f32", "i32", "i16", "i8")
_CASTS = (("f32", "f16"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32"), ("i32", "f32"))

FAMILIES: dict[str, Callable[[random.Random], Generated]] = {
    "gemm": _gemm,
    "gemm_i8": lambda rng: _gemm(rng, ["i8"], accumulator=rng.choice(("zero", "loaded"))),
    "gemm_accumulator": lambda rng: _gemm(
        rng, accumulator=rng.choice(("loaded", "in_place", "none"))
    ),
    "gemm_prefetch": lambda rng: _gemm(
        rng, prefetch=True, accumulator=rng.choice(("zero", "in_place"))
    ),
    "gemm_transposed_b": lambda rng: _gemm(rng, (*_HALVES, "i8"), transpose_b=True),
    "gemm_epilogue": lambda rng: _gemm(rng, (*_HALVES, "i8"), (16, 32), epilogue=_epilogue(rng)),
    "single_product": lambda rng: products.single_product(*_product_sizes(rng)),
    "shared_operand": lambda rng: products.shared_operand(*_product_sizes(rng), gated=_flip(rng)),
    "chained_products": _chained,
    "nested_loops": lambda rng: products.nested_loops(*_product_sizes(rng), carried=_flip(rng)),
    "attention": lambda rng: attention(
        *_whole_rows(rng, (16, 32, 48, 64)), element=rng.choice(_HALVES)
    ),
    "subgroup_gemm": _subgroup_gemm,
    "subgroup_slices": lambda rng: products.sliced_product(
        rng.choice((8, 16, 32)), rng.choice((16, 32)), rng.choice((16, 32))
    ),
    "elementwise": lambda rng: tiles.elementwise(
        *_grid(rng, (1, 2, 4, 8, 12, 16, 24, 32), (16, 32, 48, 64)),
        element=rng.choice(_ELEMENTS),
        in_place=_flip(rng),
        two_outputs=_flip(rng),
    ),
    "convert": lambda rng: tiles.convert(*_grid(rng, columns=(32, 64)), *rng.choice(_CASTS)),
    "transpose": lambda rng: tiles.transpose(*_grid(rng), add=_flip(rng)),
    "branch": lambda rng: tiles.branch(
        *_grid(rng), element=rng.choice(("f32", "f16")), results=_flip(rng), taken=_flip(rng)
    ),
    "running_sum": lambda rng: tiles.running_sum(*_grid(rng), loaded=_flip(rng)),
    "column_sum": lambda rng: tiles.column_sum(*_whole_columns(rng), stored=rng.random() < 0.25),
    "softmax": lambda rng: tiles.softmax(*_whole_rows(rng), element=rng.choice(("f32", "f16"))),
    "layer_norm": lambda rng: tiles.layer_norm(
        *_whole_rows(rng), element=rng.choice(("f32", "bf16")), centred=_flip(rng)
    ),
    "gather_scatter": _gather_scatter,
    "slm_exchange": lambda rng: tiles.slm_exchange(
        *_grid(rng, (8, 16), (16, 32)), element=rng.choice(("f32", "f16"))
    ),
    "random_graph": _random_graph,
}


def _online_softmax(rng: random.Random) -> Generated:
    axis = rng.choice((0, 1, 1))
    return corners.online_softmax(rng, *(_whole_rows if axis else _whole_columns)(rng), axis)


def _either_level(make: Callable[..., Generated]) -> Callable[[random.Random], Generated]:
    def draw(rng: random.Random) -> Generated:
        if rng.random() < 0.3:
            return make(rng, rng.choice((8, 16, 32)), rng.choice((16, 32)), 1, "subgroup")
        return make(rng, *_grid(rng, (8, 16, 32), (16, 32)))

    return draw


def _small_tile(rng: random.Random) -> Generated:
    """More subgroups than the tile has blocks, so some repeat the work of others."""
    m, n = rng.choice((2, 4, 8, 16, 16, 24, 32, 48)), rng.choice((16, 32, 48))
    subgroups = rng.choice(SUBGROUPS[2:])
    if _flip(rng):
        return random_graph(rng, m, n, subgroups, axis=rng.choice((None, 0, 1)), steps=3)
    return gemm(m, n, 32, subgroups, steps=2, prefetch=_flip(rng), transpose_b=_flip(rng))


def _reducing_graph(rng: random.Random) -> Generated:
    axis = rng.randrange(2)
    sizes = (_whole_rows if axis else _whole_columns)(rng)
    return random_graph(rng, *sizes, axis=axis, steps=rng.randint(3, 7))


def _subgroup_graph(rng: random.Random) -> Generated:
    m, n, axis = rng.choice((8, 16, 32)), rng.choice((16, 16, 32)), rng.choice((None, 0, 1))
    return replace(random_graph(rng, m, n, 1, axis=axis, steps=rng.randint(1, 4)), level="subgroup")


def _mixed_graph(rng: random.Random) -> Generated:
    m, n, subgroups = rng.choice((16, 32, 32)), rng.choice((16, 32)), rng.choice((1, 2, 2, 4))
    axis, steps = rng.choice((None, 0, 1, 1)), rng.randint(2, 5)
    kernel = random_graph(rng, m, n, subgroups, axis=axis, steps=steps, mixed=True)
    return replace(kernel, level="subgroup") if subgroups == 1 else kernel


# Kernels that press on the limits of LLVM 22.
CORNERS: dict[str, Callable[[random.Random], Generated]] = {
    "online_softmax": _online_softmax,
    "one_dimensional": lambda rng: corners.one_dimensional(
        rng, rng.choice((8, 16, 32)), rng.choice(SUBGROUPS)
    ),
    "product_then": lambda rng: corners.product_then(rng, *_grid(rng, (8, 16), (16, 32))),
    "redundant": _either_level(corners.redundant),
    "narrow_product": _either_level(corners.narrow_product),
    "sliced_tile": corners.sliced_tile,
    "reducing_graph": _reducing_graph,
    "small_tile": _small_tile,
    "subgroup_graph": _subgroup_graph,
    "mixed_graph": _mixed_graph,
}


def generate(family: str, seed: int) -> Generated:
    """One kernel, named so that a failure can be reproduced."""
    kernel = (FAMILIES | CORNERS)[family](random.Random(f"{family} {seed}"))
    return replace(kernel, name=f"{family}-{seed}")
