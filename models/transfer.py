"""What `convert` says about taking a vector from one layout to another.

Work and cost are per subgroup, for the whole value, in the units of `Weights`.
"""

from typing import Literal

from pydantic import Field

from xeplan.models.base import Frozen
from xeplan.models.donor import Donor
from xeplan.models.layout import Shape
from xeplan.models.report import Kind
from xeplan.models.schedule import Schedule

# A compiler as `--llvm` spells it, with `+donor` where it is patched for the donor scheme.
Build = str


class Hop(Frozen):
    """One `convert_layout` of a chain."""

    kind: Kind
    input_layout: str
    target_layout: str


class Lowering(Frozen):
    """What one compiler makes of the conversion."""

    lowers: Literal["one op", "chain", "no"]
    # The compiler, as messages call it.
    compiler: str = ""
    # Why one `convert_layout`, written as given, does not lower.
    reason: str | None = None
    # Always None: what may compute the wrong answer counts as not lowered.
    suspect: str | None = None
    # What to write instead.
    chain: list[Hop] = Field(default_factory=list)
    # What a plan pays, or None if the planner does not use this conversion.
    work: dict[str, int] | None = None
    cost: int | None = None
    notes: list[str] = Field(default_factory=list)


class Scheduled(Frozen):
    """The general schedule of one tile, with its counts."""

    extracts: int
    shuffles: int
    # The shuffles in 32-bit words, which is what they are priced by.
    words: int
    selects: int
    steps: Schedule


class Transfer(Frozen):
    """The answer of `convert`."""

    version: Literal[1] = 1
    type: str
    input_layout: str
    target_layout: str
    kind: Kind
    # For a lane conversion the general schedule's; through SLM, the first target's route.
    work: dict[str, int]
    cost: int
    targets: dict[Build, Lowering]
    notes: list[str] = Field(default_factory=list)
    # The rest is None through SLM, and where a side has no lanes. A subgroup has `tiles` tiles.
    tile: Shape | None = None
    tiles: int | None = None
    donor: Donor | None = None
    schedule: Scheduled | None = None
    # With `emit`: the schedule as lane-level MLIR.
    mlir: str | None = None
