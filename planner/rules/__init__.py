"""One rule for each op, in a file for each family. Importing a family registers its rules."""

from xeplan.planner.rules import (
    blocks,
    dpas,
    elementwise,
    reductions,
    scattered,
    shapes,
    slices,
    undistributed,
)

__all__ = [
    "blocks",
    "dpas",
    "elementwise",
    "reductions",
    "scattered",
    "shapes",
    "slices",
    "undistributed",
]
