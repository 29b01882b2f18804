"""What the user asks for, and what is settled about a kernel before planning starts."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from xeplan.models import limits
from xeplan.models.base import Frozen
from xeplan.models.chips import Chip
from xeplan.models.compilers import COMPILERS, DEFAULT_LLVM, Compiler, Llvm

Level = Literal["workgroup", "subgroup"]
Move = Literal["lane", "slm"]
_Weight = Annotated[int, Field(ge=0, le=10**6, strict=True)]


def _listed(value: object) -> object:
    if value is None:
        return ()
    return (value,) if isinstance(value, str) else value


class Weights(Frozen):
    """The price of each thing that a subgroup does. One unit is one arithmetic instruction.

    These rank plans. They are not cycles, and no GPU was used to fit them.
    """

    # Every message holds a send slot and returns late, whatever its size.
    block_load: _Weight = 16
    block_store: _Weight = 16
    # Nothing waits for a prefetch.
    prefetch: _Weight = 8
    # Eight systolic steps.
    mma: _Weight = 8
    # Sixteen addresses in place of one.
    gather: _Weight = 32
    scatter: _Weight = 32
    # An indirect register move, and the arithmetic for its index.
    shuffle: _Weight = 4
    # An SLM message returns quickly, but is narrow: a tile takes many of them.
    slm_load: _Weight = 4
    slm_store: _Weight = 4
    # Per 64 bytes to or from SLM, whose banks all subgroups of the workgroup share.
    slm_line: _Weight = 12
    # Every subgroup waits for the slowest.
    barrier: _Weight = 128
    # Per 64 bytes to or from global memory, so that tiles loaded by many subgroups cost.
    cache_line: _Weight = 2
    # Per element that a lane computes, so that replicated work costs.
    arithmetic: _Weight = 1
    # Per register by which one op's values overflow the register file: a store and a reload.
    spill: _Weight = 8
    # Per op or conversion that may not compile or may be wrong. One is used only where no plan
    # does without; this keeps such a plan from looking cheaper than a sound one.
    last_resort: _Weight = 1_000_000


class Request(Frozen):
    """Everything that can be asked of the planner. What is left as None is read from the kernel."""

    llvm: Annotated[Llvm, BeforeValidator(str)] = DEFAULT_LLVM
    # LLVM 22 only: the SPIR-V back end is patched to take more than 16 elements per lane.
    long_vectors: bool = False
    # LLVM main only: the compiler lowers every conversion that the donor scheme solves.
    donor_scheme: bool = False
    chip: str | Chip | None = None
    subgroups: Annotated[int, Field(ge=1, le=limits.SUBGROUPS, strict=True)] | None = None
    level: Level | None = None
    # By default 256, or 128 where the chip cannot run that many subgroups with 256.
    grf: Literal[128, 256, 512] | None = None
    # How often a loop whose bounds are not constants is taken to run.
    trip_count: Annotated[int, Field(ge=1, le=limits.EXECUTIONS, strict=True)] = 16
    slm_bytes: Annotated[int, Field(ge=0, le=2**31, strict=True)] | None = None
    # Only these kernels, each as `@module::@func` or `@func`. The others are left as they are.
    kernel: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    # From `%value`, `%value.a` or `line:12` to a layout, of which any field may be left out.
    pins: dict[str, str] = Field(default_factory=dict)
    # Places, named as in `pins`, whose layouts in the file are not to be kept.
    unpin: tuple[str, ...] = ()
    forbid: frozenset[Move] = frozenset()
    replan: bool = False
    # Off, the plan adds only layouts and barriers, and no op changes its kind.
    rewrite: bool = True
    # Seconds for each kernel.
    time_limit: Annotated[float, Field(gt=0, le=10**6)] = 60
    weights: Weights = Weights()

    @property
    def compiler(self) -> Compiler:
        """The record of `llvm`, with the patches that the request names."""
        found = COMPILERS[self.llvm]
        if self.long_vectors:
            found = found.model_copy(update={"long_vectors": True})
        if self.donor_scheme and found.folds_lane_data:
            patterns = found.lane_patterns | {"donor scheme"}
            found = found.model_copy(update={"lane_patterns": patterns})
        return found


class Setting(Frozen):
    """A request with every open point settled for one kernel."""

    compiler: Compiler = Compiler()
    chip: Chip
    level: Level
    # The workgroup's subgroups, at either level.
    subgroups: int
    grf: int = 256
    trip_count: int = 16
    slm_bytes: int = 128 * 1024
    forbid: frozenset[Move] = frozenset()
    rewrite: bool = True
    weights: Weights = Weights()
