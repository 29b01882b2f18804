"""What a compiler lowers, and lowers right: one record for each, with one meaning for each field.

The planner, the checker and the toolchain ask these facts, never a compiler's name.
"""

from typing import Annotated, Literal

from pydantic import Field

from xeplan.models.base import Frozen

Llvm = Literal["24", "22", "main"]
DEFAULT_LLVM: Llvm = "24"
LanePattern = Literal["repack", "extract", "extract and shuffle", "deinterleave", "donor scheme"]


class Compiler(Frozen):
    """The defaults are LLVM 24's."""

    # As `--llvm` and the report spell it: an `Llvm`, or the name of a probed record's file.
    name: Annotated[str, Field(pattern=r"^[\w.+-]+$")] = "24"
    # Its facts were measured on a build, not read from source.
    tested: bool = True

    # How a plan reaches it.

    # Anchors and `convert_layout` carry a plan. Otherwise each op needs `layout_result_N`.
    propagates_layouts: bool = True
    # A workgroup's block access needs its layout in the type of its descriptor too.
    layout_in_descriptor: bool = False
    # Ops whose custom form changed between builds are written in generic form.
    generic_forms: bool = True
    # Subgroups may wrap around on an extent that their count does not divide.
    wraps_unevenly: bool = True
    # `dpas` lowers only with an accumulator.
    needs_accumulator: bool = True
    # An `array_length` load returns (H*A)xW, not AxHxW.
    stacks_arrays: bool = True

    # How it is run.

    # `gpu-lower-to-xevm-pipeline` has every pass that a plan needs.
    stock_pipeline: bool = True
    # Lanes are distributed through `gpu.warp_execute_on_lane_0`, which has many limits of its own.
    warp_distribution: bool = False
    # The back end takes more than 16 elements a lane.
    long_vectors: bool = True

    # Conversions.

    # A change of `lane_data` is free where each lane lists the same elements.
    folds_lane_data: bool = True
    # A change of subgroups goes through SLM.
    converts_through_slm: bool = True
    # The ways in which it moves data between lanes.
    lane_patterns: frozenset[LanePattern] = frozenset()

    # Ops.

    # It works out the layout of a reduction's source by itself, from the result's.
    derives_reductions: bool = True
    # In doing so it keeps the result's lanes. Otherwise it has a default for them.
    keeps_reduction_lanes: bool = False
    # A reduction to a scalar needs a `known_block_size` of powers of two.
    needs_even_block: bool = False
    reduces_across_subgroups: bool = True
    # A wide `inst_data` on a block load becomes an `array_length`.
    forms_arrays: bool = True
    # It does so only if all the load's users and its lanes allow it.
    checks_arrays: bool = False
    # A block access of rank 3 or more keeps its leading offsets.
    batched_blocks: bool = False
    # A descriptor of a dynamic memref needs no `shape:` and `strides:`.
    dynamic_descriptors: bool = False
    # A `shape_cast` may split a dimension other than the last.
    splits_any_dimension: bool = False
    # An SLM access gives each lane a column, not one round of a row.
    matrix_by_columns: bool = False
    # A transposed load with `lane_data` above 1 keeps a view's offset and dynamic sizes.
    transposes_views: bool = False
    # A transpose or a broadcast pairs the right blocks when two dimensions are round-robin.
    orders_rounds: bool = False
    # Each round of a round-robin reduction starts from its own block of the accumulator.
    accumulates_rounds: bool = False
    # One broadcast may both add dimensions and stretch others.
    two_way_broadcasts: bool = False
    # A lane of a gather or a scatter may move several adjacent elements.
    gathers_runs: bool = False
    # Any constant can be split over subgroups, not only splats and evenly spaced indices.
    splits_tables: bool = False
    # Lanes can share out a constant of rank 2 or more that is no splat.
    tables_of_any_rank: bool = False
    # `scf.condition` may hand on other vectors than the arguments of its region.
    computes_before_condition: bool = True
    # 8-bit and 4-bit floats are converted at any number a lane, not only 16.
    narrow_casts_of_any_length: bool = False
    integer_dpas: bool = False
    dpas_mx: bool = True
    # Ops for which its pipeline has no lowering.
    unlowered_ops: frozenset[str] = frozenset(
        (
            *("math.erf", "math.erfc", "math.cbrt", "math.acosh", "math.asinh", "math.atanh"),
            *("math.ipowi", "math.isinf", "math.isnormal", "math.clampf"),
            *("arith.convertf", "arith.flush_denormals", "vector.fma"),
        )
    )

    @property
    def title(self) -> str:
        return f"LLVM {self.name}"


_LLVM_24 = Compiler()

# LLVM 24 with the changes that were read from the source of September 2026.
_MAIN = Compiler(
    name="main",
    tested=False,
    lane_patterns=frozenset(("repack", "extract", "extract and shuffle", "deinterleave")),
    checks_arrays=True,
    batched_blocks=True,
    dynamic_descriptors=True,
    keeps_reduction_lanes=True,
    needs_even_block=True,
    splits_any_dimension=True,
    computes_before_condition=False,
)

_LLVM_22 = Compiler(
    name="22",
    propagates_layouts=False,
    layout_in_descriptor=True,
    generic_forms=False,
    wraps_unevenly=False,
    needs_accumulator=False,
    stacks_arrays=False,
    stock_pipeline=False,
    warp_distribution=True,
    long_vectors=False,
    folds_lane_data=False,
    converts_through_slm=False,
    derives_reductions=False,
    reduces_across_subgroups=False,
    computes_before_condition=False,
    forms_arrays=False,
    dynamic_descriptors=True,
    matrix_by_columns=True,
    integer_dpas=True,
    dpas_mx=False,
    unlowered_ops=frozenset(),
)

COMPILERS: dict[Llvm, Compiler] = {"24": _LLVM_24, "22": _LLVM_22, "main": _MAIN}

# These choose the pipeline and the planner's limits. Only a build that has LLVM 24's is probed.
FAMILY = (
    *("propagates_layouts", "layout_in_descriptor", "stock_pipeline", "warp_distribution"),
    *("derives_reductions", "matrix_by_columns"),
)
# The facts in which such a build can differ. `planner/probing` has a kernel for each.
MEASURED = tuple(key for key in Compiler.model_fields if key not in ("name", "tested", *FAMILY))

# What is assumed of a fact that was not measured: that the build lacks what LLVM 24 may lack or
# get wrong. Where a build must do one thing or the other, it is taken to do as LLVM 24 does.
CAUTIOUS = Compiler(
    name="probed",
    wraps_unevenly=False,
    long_vectors=False,
    folds_lane_data=False,
    converts_through_slm=False,
    needs_even_block=True,
    reduces_across_subgroups=False,
    forms_arrays=False,
    computes_before_condition=False,
    dpas_mx=False,
)
