"""What differs between compilers: which layouts and conversions lower."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import AnyLayout, Shape, Slice
from xeplan.models.logic import Truth
from xeplan.models.tiling import Tiling
from xeplan.planner.network.edge import Edge, LaneCase
from xeplan.planner.rules.base import Mode, Rule, Site

Limit = Callable[[Site, Rule], None]
# Each limit, with the ops that it applies to.
Limits = list[tuple[tuple[str, ...], Limit]]


class Target:
    """A compiler. The defaults describe one that converts nothing but `inst_data`."""

    def __init__(self) -> None:
        self._limits: dict[str, list[Limit]] = {}

    def limit(self, *names: str) -> Callable[[Limit], Limit]:
        """Register constraints that the compiler adds to these ops, or with `*` to all."""

        def register(function: Limit) -> Limit:
            for name in names:
                self._limits.setdefault(name, []).append(function)
            return function

        return register

    def add_limits(self, site: Site, rule: Rule) -> None:
        for function in (*self._limits.get(site.name, ()), *self._limits.get("*", ())):
            function(site, rule)

    def converts(self, compiler: Compiler) -> str:
        """What `convert_layout` can do there, for messages."""
        raise NotImplementedError

    def facts(self, kernel: Kernel, mode: Mode) -> dict[Op, dict[str, object]]:
        """What the limits need to know of ops' surroundings. It becomes part of their sites."""
        return {}

    def place(self, kernel: Kernel, mode: Mode) -> Callable[[Value, Op], str]:
        """Classifies the way from a value to a user. Only users of one class share conversions."""
        return lambda value, user: ""

    def regroups(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        """Whether a change of `inst_data` alone lowers."""
        return True

    def regroups_freely(self, tiling: Tiling) -> Truth:
        """Whether to leave `inst_data` out of the first search. It may look at the lanes only."""
        return True

    def first_step(self, edge: Edge, source: Tiling) -> Tiling:
        """A regroup that must come straight after the producer; or `source`, if none must."""
        return source

    def second_step(self, edge: Edge, source: Tiling, target: Tiling) -> Truth:
        """Whether the first step from `source` leaves the way open to the tile of `target`."""
        return True

    def writes_regroups(self, edge: Edge) -> bool:
        return True

    def loads_runs(self, edge: Edge) -> bool:
        """Whether a lane may load several adjacent elements from SLM at once."""
        return True

    def lane_cases(self, edge: Edge) -> Sequence[LaneCase]:
        return ()

    def takes(self, layout: AnyLayout, shape: Shape) -> bool:
        """Whether to choose this spelling over the plainest, which always has to do.

        LLVM 22's verifier lets subgroups wrap around only on an extent that their count divides.
        """
        counts = layout.effective("sg_layout") or shape
        divide = all(extent % count == 0 for extent, count in zip(shape, counts, strict=True))
        return divide or isinstance(layout, Slice)
