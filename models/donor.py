"""The answer of the donor-index search: where each lane finds each element it must hold."""

from typing import Literal

from xeplan.models.base import Frozen

Decline = Literal[
    "LaneDataDiffers",
    "LanePeriodNotDivisor",
    "SubByteElement",
    "LaneDataNotUnit",
    "FragmentSizeMismatch",
    "NoDonorDelta",
    "IndexNotLaneAffine",
]

# In the order in which they are tested.
DECLINES: dict[Decline, str] = {
    "LaneDataDiffers": "the two layouts have different `lane_data`",
    "LanePeriodNotDivisor": "the target's lane count does not divide 16",
    "SubByteElement": "the element is not 8, 16, 32 or 64 bits wide",
    "LaneDataNotUnit": "`lane_data` has an entry above 1",
    "FragmentSizeMismatch": "a layout does not cut this shape into whole fragments",
    "NoDonorDelta": "for some element, no one lane distance serves every slot",
    "IndexNotLaneAffine": "for some element, the index in the donor is not affine in the slot",
}


class DonorIndex(Frozen):
    """`stride * ((slot div dim_stride) mod dim_size) + offset`. A constant has stride 0."""

    stride: int
    dim_stride: int
    dim_size: int
    offset: int

    def at(self, slot: int) -> int:
        return self.stride * (slot // self.dim_stride % self.dim_size) + self.offset

    def __str__(self) -> str:
        if not self.stride:
            return str(self.offset)
        text = "slot" if self.dim_stride == 1 else f"(slot div {self.dim_stride})"
        text = f"{text} mod {self.dim_size}"
        if self.stride != 1:
            text = f"{self.stride} * ({text})"
        return f"{text} + {self.offset}" if self.offset else text


class ElementSource(Frozen):
    """Lane `slot + delta` holds the element, at `index` of its flattened fragment."""

    delta: int
    index: DonorIndex

    def __str__(self) -> str:
        donor = f"lane slot + {self.delta}" if self.delta else "own lane"
        return f"{donor}, index {self.index}"


class Donor(Frozen):
    """A lane conversion by the donor scheme, right for the first `period` lanes.

    `slot` is `lane mod period`. `sources` has one entry for each position of the flattened
    target fragment, and is empty when the scheme declines.
    """

    period: int
    sources: tuple[ElementSource, ...] = ()
    extracts: int = 0
    shuffles: int = 0
    declined: Decline | None = None

    def __str__(self) -> str:
        if self.declined:
            return f"declined, {self.declined}: {DECLINES[self.declined]}"
        lines = [f"extracts: {self.extracts}, shuffles: {self.shuffles}, period: {self.period}"]
        return "\n".join(lines + [f"element {at}: {how}" for at, how in enumerate(self.sources)])
