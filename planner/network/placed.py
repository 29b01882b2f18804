"""The ops of a plan as they will be written: originals, copies and conversions."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout, Layout, Shape
from xeplan.models.tiling import Tiling
from xeplan.planner.conversions.costs import work_of

if TYPE_CHECKING:
    from xeplan.planner.conversions.routes import Step
    from xeplan.planner.network.network import Node, Use


@dataclass(eq=False)
class Placed:
    """A node in one layout. A copy is an op that the plan adds."""

    node: Node
    tilings: list[Tiling]
    copy: bool = False
    feeds: dict[Use, Feed] = field(default_factory=dict)
    # Each port's layout with all its fields.
    layouts: dict[int, AnyLayout] = field(default_factory=dict)
    # What the target wants written on the op, and in the type of its descriptor.
    attributes: dict[str, AnyLayout] = field(default_factory=dict)
    descriptor: AnyLayout | None = None
    # A `vector.step` that is written as the list of its elements.
    as_constant: bool = False
    # A number that is added to the op's first scalar and taken off again, so that CSE spares it.
    disguise: int = 0

    def written(self, port: int) -> AnyLayout:
        """A port's layout as the op takes it."""
        layout, tile = self.layouts[port], self.node.descriptor
        if tile and layout.rank > len(tile.type.shape):  # the first dimension numbers the blocks
            layout = Layout(
                lane_layout=_tail(layout, "lane_layout"), lane_data=_tail(layout, "lane_data")
            )
        return layout if self.node.site.mode.blocked else layout.with_fields(inst_data=None)

    @cached_property
    def work(self) -> dict[str, int]:
        site, rule = self.node.site, self.node.rule
        return {kind: int(n) for kind, n in work_of(site, rule, self.tilings).items()}


def _tail(layout: AnyLayout, name: str) -> Shape:
    return (layout.effective(name) or ())[1:]


@dataclass(eq=False)
class Converted:
    """One `convert_layout`: new, or the one in the file that `written` names."""

    source: Feed
    step: Step
    executions: int
    written: Op | None = None
    input_layout: AnyLayout = field(default_factory=Layout)
    target_layout: AnyLayout = field(default_factory=Layout)
    attributes: dict[str, AnyLayout] = field(default_factory=dict)

    @property
    def value(self) -> Value:
        return self.source.value


@dataclass(frozen=True)
class Feed:
    """A value of the kernel, as one op computes it or one conversion delivers it."""

    value: Value
    by: Placed | Converted
    port: int = 0

    @property
    def origin(self) -> Feed:
        """Where the data last moved. A regroup, new or in the file, leaves it in its registers."""
        feed = self
        while True:
            by = feed.by
            if isinstance(by, Converted) and by.step.kind == "regroup":
                feed = by.source
            elif isinstance(by, Placed) and by.node.op.name == "xegpu.convert_layout" and by.feeds:
                [feed] = by.feeds.values()
            else:
                return feed
