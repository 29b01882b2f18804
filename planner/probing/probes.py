"""What a probe is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xeplan.models.compilers import LanePattern
from xeplan.planner.probing.sample import Sample

_T = TypeVar("_T")


@dataclass(frozen=True)
class Probe:
    # A field of `Compiler`.
    fact: str
    # The compiler must get all of these right.
    kernels: Sequence[Sample]
    # Differs only in what is asked. If this fails too, the failure says nothing of the fact.
    control: Sample
    # The fact's value if the kernels are right.
    means: bool = True
    # The member of `lane_patterns` that is asked for.
    pattern: LanePattern | None = None

    @property
    def name(self) -> str:
        return f"{self.fact}: {self.pattern}" if self.pattern else self.fact


def probe(
    fact: str,
    make: Callable[[_T], Sample],
    asked: Sequence[_T],
    control: _T,
    means: bool = True,
    pattern: LanePattern | None = None,
) -> Probe:
    """The kernels and the control are one kernel with another parameter."""
    return Probe(fact, [make(one) for one in asked], make(control), means, pattern)
