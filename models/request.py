"""What the user asks for, and what is settled about a kernel before planning starts."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from xeplan.models import limits
from xeplan.models.base import Frozen
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.compilers import COMPILERS, DEFAULT_LLVM, Compiler, Llvm

Level = Literal["workgroup", "subgroup"]
Move = Literal["lane", "slm"]
_Trips = Annotated[int, Field(ge=1, le=limits.EXECUTIONS, strict=True)]
_Weight = Annotated[int, Field(ge=0, le=10**6, strict=True)]


def _listed(value: object) -> object:
    if value is None:
        return ()
    return (value,) if isinstance(value, str) else value


def _compiler(value: object) -> object:
    if isinstance(value, Compiler | dict):
        return value
    if str(value) not in COMPILERS:
        raise ValueError(f"must be {', '.join(COMPILERS)}, or a .toml file from `xeplan probe`")
    return str(value)


class Weights(Frozen):
    """The price of each thing that a subgroup does. One unit is one arithmetic instruction.

    These rank plans, and are not cycles. `benchmarks.machine.weights` fits them to the
    instructions that IGC emits; no GPU was used.
    """

    # A message, and the moves that fill its header.
    block_load: _Weight = 7
    block_store: _Weight = 7
    prefetch: _Weight = 7
    # One instruction, of eight systolic steps.
    mma: _Weight = 8
    # A message, and the arithmetic that turns offsets into addresses.
    gather: _Weight = 4
    scatter: _Weight = 4
    slm_load: _Weight = 4
    slm_store: _Weight = 4
    # A move between lanes, and the op that takes it in.
    shuffle: _Weight = 2
    # A fence, a signal and a wait, with their headers.
    barrier: _Weight = 16
    # Per 64 bytes to or from global memory, so that tiles loaded by many subgroups cost.
    cache_line: _Weight = 1
    # The same for SLM, which shares its storage with the first cache.
    slm_line: _Weight = 1
    # Per instruction that computes or repacks elements, or works out an address.
    arithmetic: _Weight = 1
    # Per register by which the live values overflow the register file: a store and a reload.
    spill: _Weight = 8
    # Per op or conversion that may not compile or may be wrong. One is used only where no plan
    # does without; this keeps such a plan from looking cheaper than a sound one.
    last_resort: _Weight = 1_000_000


class Request(Frozen):
    """Everything that can be asked of the planner. What is left as None is read from the kernel.

    Each field is also a flag of the command line, whose help is the field's description.
    """

    llvm: Annotated[Llvm | Compiler, BeforeValidator(_compiler)] = Field(
        default=DEFAULT_LLVM, description="the compiler to plan for, or a file from `xeplan probe`"
    )
    long_vectors: bool = Field(
        default=False, description="LLVM 22 is patched to take more than 16 elements per lane"
    )
    donor_scheme: bool = Field(
        default=False, description="LLVM is patched to lower all that the donor scheme solves"
    )
    chip: str | Chip | None = Field(
        default=None, description=f"{', '.join(CHIPS)} or a chip file; else the kernel's"
    )
    subgroups: Annotated[int, Field(ge=1, le=limits.SUBGROUPS, strict=True)] | None = Field(
        default=None, description="subgroups in a workgroup; else the kernel's"
    )
    level: Level | None = Field(default=None, description="whose tiles the kernel works on")
    grf: Literal[128, 256, 512] | None = Field(
        default=None, description="registers; else 256 where the subgroups fit, and otherwise 128"
    )
    trip_count: _Trips = Field(
        default=16, description="how often a loop of unknown length is taken to run"
    )
    trips: dict[str, _Trips] = Field(
        default_factory=dict, description="the same for one loop, named by its %counter or line:12"
    )
    slm_bytes: Annotated[int, Field(ge=0, le=2**31, strict=True)] | None = Field(
        default=None, description="the SLM budget; else the chip's"
    )
    kernel: Annotated[tuple[str, ...], BeforeValidator(_listed)] = Field(
        default=(), description="work only on this @module::@func, and leave the others as they are"
    )
    pins: dict[str, str] = Field(
        default_factory=dict,
        description="keep these fields at %value, %dpas.a, line:12 or @module::@func::%value",
    )
    unpin: tuple[str, ...] = Field(
        default=(), description="drop the file's layout at this name, written as for a pin"
    )
    forbid: frozenset[Move] = Field(
        default=frozenset(), description="conversions that a plan may not use"
    )
    replan: bool = Field(default=False, description="drop all of the file's layouts")
    rewrite: bool = Field(
        default=True, description="without rewriting, a plan adds only layouts and barriers"
    )
    prefetch: Annotated[int, Field(ge=0, le=limits.PREFETCH, strict=True)] = Field(
        default=0, description="prefetch a loop's block loads this many trips ahead"
    )
    prove: bool = Field(
        default=False, description="let Z3 alone choose, among candidates that no bound has pruned"
    )
    time_limit: Annotated[float, Field(gt=0, le=10**6)] = Field(
        default=60, description="seconds of CPU time for each kernel"
    )
    weights: Weights = Field(default=Weights(), description="weights for the cost model")

    @property
    def compiler(self) -> Compiler:
        """The record of `llvm`, with the patches that the request names."""
        found = self.llvm if isinstance(self.llvm, Compiler) else COMPILERS[self.llvm]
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
    # For single loops, each known by its line and column.
    trips: tuple[tuple[tuple[int, int], int], ...] = ()
    slm_bytes: int = 128 * 1024
    forbid: frozenset[Move] = frozenset()
    rewrite: bool = True
    prefetch: int = 0
    prove: bool = False
    weights: Weights = Weights()
