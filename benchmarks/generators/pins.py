"""Seeded pins: odd grids, round-robin blocks and lane grids."""

import random

from xeplan.models.layout import LANES, Shape
from xeplan.models.numbers import divisors
from xeplan.planner import parse
from xeplan.planner.analysis.setting import addresses_vary

KINDS = ("grid", "rounds", "lane grid", "lane data")


def _factors(rng: random.Random, total: int, shape: Shape) -> list[int]:
    counts = [1] * len(shape)
    for d in rng.sample(range(len(shape)), len(shape)):
        fitting = [n for n in divisors(shape[d]) if n <= total]
        counts[d] = rng.choice((fitting[-1], rng.choice(fitting)))
        total //= counts[d]
    return counts


def random_pin(
    rng: random.Random, kind: str, shape: Shape, subgroups: int, now: Shape | None = None
) -> str:
    """`now` is the grid that the value has in a plan, which rounds mostly keep."""
    fields = {}
    if kind in ("grid", "rounds"):
        grid = _factors(rng, subgroups, shape)
        if kind == "rounds" and now and rng.random() < 0.7:
            grid = list(now)
        blocks = [extent // count for extent, count in zip(shape, grid, strict=True)]
        if kind == "rounds":
            d = rng.randrange(len(shape))
            blocks[d] = rng.choice(divisors(blocks[d])[:-1] or [1])
        fields = {"sg_layout": grid, "sg_data": blocks}
    elif kind == "lane grid":
        fields["lane_layout"] = _factors(rng, LANES, shape)
    else:
        fields["lane_data"] = _factors(rng, rng.choice((2, 4, 8)), shape)
    if len(shape) == 2 and rng.random() < 0.2:
        fields["order"] = [0, 1]
    return ", ".join(f"{name} = {sizes}" for name, sizes in fields.items())


def pins_on(text: str, seed: str) -> dict[str, str]:
    """For one or two values of the first kernel."""
    rng, kernel = random.Random(seed), parse(text).kernels[0]
    subgroups = 1 if addresses_vary(kernel) else (kernel.threads or LANES) // LANES
    tiles = [v for v in kernel.values if v.type.is_vector and v.type.shape and kernel.uses(v)]
    kinds = ("grid", *KINDS) if subgroups > 1 else KINDS[2:]
    return {
        value.name: random_pin(rng, rng.choice(kinds), value.type.shape, subgroups)
        for value in rng.sample(tiles, min(rng.randint(1, 2), len(tiles)))
    }
