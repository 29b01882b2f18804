"""The names of all that a rule can ask of its site, so that mypy catches a misspelt one."""

from typing import Literal

# fmt: off
# Copied from the op as it is read.
OpAttribute = Literal[
    "contiguity", "packed", "permutation", "reduction_dims", "roles", "splat",
    "subgroup_block_io", "transpose",
]
# Added by `formulate.build` and `analysis.instructions`.
Derived = Literal[
    "carried_factor", "computed_b", "in_loop", "instructions", "may_unpack", "needs_barrier",
    "offsets", "step",
]
# Added by a target's `facts`, which say what each means.
TargetFact = Literal[
    "at_origin", "beside_reduction", "bounds", "carried", "dead_end", "drops_statistic",
    "dynamic_position", "from_view", "into_reduction", "known_chip", "laid_out", "lone_product",
    "loop", "narrow_cast", "of_table", "one_address", "orders", "refusals",
    "sliced_across_blocks", "splat_accumulator", "statistic", "stranded", "strided", "unlowered",
]
# fmt: on
Attribute = OpAttribute | Derived | TargetFact
