"""What the hardware can do: block messages, DPAS shapes and budgets, one table per chip.

The tables follow LLVM's `XeGPU/uArch` headers and Khronos' 2D block and matrix extensions.
"""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from xeplan.models import limits
from xeplan.models.base import Frozen
from xeplan.models.types import element_bits

# The registers that a subgroup can have, and the option that makes IGC give it so many.
GRF_OPTIONS = {128: "", 256: "-ze-opt-large-register-file", 512: "-cl-intel-512-GRF-per-thread"}

Size = Annotated[int, Field(gt=0, le=limits.EXTENT)]
Sizes = Annotated[tuple[Size, ...], Field(min_length=1)]


class BlockMessage(Frozen):
    """One variant of a 2-D block message. Sizes are in elements, as laid out in memory."""

    bits: Size
    variant: Literal["plain", "transform", "transpose"] = "plain"
    width: Size
    heights: Sizes
    counts: Sizes = (1,)

    @field_validator("width")
    @classmethod
    def _fills_the_lanes(cls, width: int, info: ValidationInfo) -> int:
        row, variant = 256 // info.data.get("bits", 16), info.data.get("variant")
        widths = {"transform": (16,), "transpose": (row,), "plain": (16, max(row, 16))}
        if variant in widths and width not in widths[variant]:
            raise ValueError(f"no lane layout describes a block {width} wide at this element width")
        return width

    @property
    def lane_layout(self) -> tuple[int, int]:
        return (16, 1) if self.variant == "transpose" else (1, 16)

    @property
    def lane_data(self) -> tuple[int, int]:
        """Fixed by the element width and the variant, whatever the consumer would like."""
        packed = max(32 // self.bits, 1)
        if self.variant == "plain":
            return (1, max(self.width // 16, 1))
        return (packed, 1) if self.variant == "transform" else (1, packed)


class Dpas(Frozen):
    """D[M, 16] = A[M, K] x B[K, 16] + C[M, 16], where K is 256 bits of `operands`."""

    operands: tuple[str, ...]
    results: tuple[str, ...]
    bits: Size
    heights: Sizes = (1, 2, 4, 8)

    @field_validator("bits")
    @classmethod
    def _of_the_operands(cls, bits: int, info: ValidationInfo) -> int:
        if bits > 32 or any(element_bits(name) != bits for name in info.data.get("operands", ())):
            raise ValueError("must be the width of all `operands`, and at most 32")
        return bits

    @property
    def depth(self) -> int:
        return 256 // self.bits

    @property
    def a_lane_data(self) -> tuple[int, int]:
        return (1, max(16 // self.bits, 1))

    @property
    def b_lane_data(self) -> tuple[int, int]:
        return (max(32 // self.bits, 1), 1)


class Surface(Frozen):
    """Limits on the memory that a 2-D block message addresses, in bytes."""

    base_alignment: Size
    least_width: Size
    width_multiple: Size
    least_pitch: Size
    pitch_multiple: Size
    # The most bytes in a row or a pitch, and the most rows.
    most_extent: Annotated[int, Field(gt=0, le=2**31)] = 2**24
    # Where a row of a block may start.
    column_alignment: Size = 4
    # Where a 1-D block read and a 1-D block write may start (Khronos, `cl_intel_subgroups`).
    read_alignment: Size = 4
    write_alignment: Size = 16


_Rate = Annotated[float, Field(ge=1, le=10**6)]


class Throughput(Frozen):
    """How much of the chip there is. The defaults are an Arc B580's; see docs/launch.md."""

    cores: Size = 20
    # Vector engines in a core, each with a matrix engine.
    engines: Size = 8
    # The cycles for which one full `dpas` keeps a matrix engine.
    mma_cycles: Size = 16
    # 456 GB/s at 2,670 MHz.
    memory_bytes_per_cycle: _Rate = 171
    # The cache that all cores share.
    cache_bytes: Annotated[int, Field(ge=0, le=2**40)] = 18 * 2**20
    # From that cache to one core. We found no published figure, so it is taken as a line a cycle.
    core_bytes_per_cycle: _Rate = 64
    # The cycles until a load that misses the core's own cache is answered.
    latency: Size = 200


class Chip(Frozen):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
    loads: tuple[BlockMessage, ...]
    stores: tuple[BlockMessage, ...]
    prefetches: tuple[BlockMessage, ...]
    # Elements per lane of a 1-D block load or store.
    runs: Sizes = (2, 4, 8)
    dpas: tuple[Dpas, ...]
    dpas_mx: tuple[Dpas, ...] = ()
    # The most that one lane moves in a gather, a scatter or an SLM access.
    gather_bytes: Size = 16
    register_bytes: Size = 64
    # With 256 registers a core holds half as many subgroups as with 128.
    large_grf_subgroups: Size = 32
    # The most subgroups with 512 registers; 0 if the chip has no such mode.
    largest_grf_subgroups: Annotated[int, Field(ge=0, le=limits.EXTENT)] = 0
    slm_bytes: Annotated[int, Field(ge=0, le=2**31)] = 128 * 1024
    # A prefetch without cache hints does nothing.
    prefetch_needs_hints: bool = False
    surface: Surface
    throughput: Throughput = Throughput()

    def most_subgroups(self, grf: int) -> int:
        """In a workgroup whose subgroups have `grf` registers; 0 if there is no such mode."""
        modes = {
            128: limits.SUBGROUPS,
            256: self.large_grf_subgroups,
            512: self.largest_grf_subgroups,
        }
        return modes.get(grf, 0)


_ANY = (1, 2, 4, 8, 16, 32)

_PVC = Chip(
    name="pvc",
    # Transposed loads 32 high exist, but give lane l rows 2l and 2l + 1, where every layout
    # that selects them claims rows l and l + 16. They are left out so that nothing picks them.
    loads=(
        BlockMessage(bits=4, width=64, heights=_ANY, counts=(1, 2)),
        BlockMessage(bits=4, variant="transform", width=16, heights=(64,), counts=(1, 2, 4)),
        BlockMessage(bits=4, variant="transpose", width=64, heights=(16,)),
        BlockMessage(bits=8, width=32, heights=_ANY, counts=(1, 2)),
        # With 32 rows LLVM sends the transformed message, which fills the same registers.
        BlockMessage(bits=8, width=16, heights=(8, 16), counts=(4,)),
        BlockMessage(bits=8, variant="transform", width=16, heights=(32,), counts=(1, 2, 4)),
        BlockMessage(bits=8, variant="transpose", width=32, heights=(16,)),
        BlockMessage(bits=16, width=16, heights=_ANY, counts=(1, 2)),
        BlockMessage(bits=16, variant="transform", width=16, heights=(16, 32), counts=(1, 2)),
        BlockMessage(bits=16, variant="transpose", width=16, heights=(16,)),
        BlockMessage(bits=32, width=16, heights=_ANY),
        BlockMessage(bits=32, variant="transpose", width=8, heights=(16,)),
    ),
    stores=(
        BlockMessage(bits=8, width=16, heights=(1, 2, 4, 8)),
        BlockMessage(bits=8, width=32, heights=(1, 2, 4, 8)),
        BlockMessage(bits=16, width=16, heights=(1, 2, 4, 8)),
        BlockMessage(bits=32, width=16, heights=(1, 2, 4, 8)),
    ),
    prefetches=(
        BlockMessage(bits=8, width=32, heights=_ANY, counts=(1, 2)),
        BlockMessage(bits=8, width=16, heights=(32,), counts=(1, 2)),
        BlockMessage(bits=8, width=16, heights=(8, 16, 32), counts=(4,)),
        BlockMessage(bits=16, width=16, heights=_ANY, counts=(1, 2)),
        BlockMessage(bits=32, width=16, heights=_ANY),
    ),
    dpas=(
        Dpas(operands=("f16",), results=("f32", "f16"), bits=16),
        Dpas(operands=("bf16",), results=("f32", "bf16"), bits=16),
        Dpas(operands=("i8", "si8", "ui8"), results=("i32", "si32", "ui32"), bits=8),
    ),
    surface=Surface(
        base_alignment=64, least_width=32, width_multiple=4, least_pitch=32, pitch_multiple=16
    ),
)

_CRI = {
    "name": "cri",
    # intel/compute-runtime, `hw_info_cri.cpp`.
    "slm_bytes": 384 * 1024,
    # The limit that Intel's Triton back end enforces (intel-xpu-backend-for-triton, issue 7450).
    "largest_grf_subgroups": 32,
    # 684 GB/s is the press's estimate. The clock and all else are taken to be the B580's.
    "throughput": Throughput(memory_bytes_per_cycle=256),
    "dpas_mx": (
        Dpas(operands=("f8E4M3FN", "f8E5M2"), results=("f32", "bf16"), bits=8, heights=(8,)),
        Dpas(operands=("f4E2M1FN",), results=("f32", "bf16"), bits=4, heights=(8,)),
    ),
    "surface": Surface(
        base_alignment=4, least_width=4, width_multiple=4, least_pitch=4, pitch_multiple=4
    ),
}

# One stack of a Data Center GPU Max 1550: 1,638 GB/s at 1,600 MHz.
_MAX_1550 = Throughput(cores=64, mma_cycles=8, memory_bytes_per_cycle=1024, cache_bytes=144 * 2**20)

CHIPS = {
    "pvc": _PVC.model_copy(update={"prefetch_needs_hints": True, "throughput": _MAX_1550}),
    "bmg": _PVC.model_copy(update={"name": "bmg"}),
    "cri": _PVC.model_copy(update=_CRI),
}
