"""The vector ops of a kernel, in a form that the compiler's passes can be replayed on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import filterfalse
from math import inf

from xeplan.models.kernel import ANCHORS, Op, Value, is_elementwise
from xeplan.models.layout import AnyLayout, Shape
from xeplan.planner.checker.context import Context, written
from xeplan.planner.checker.demands import REDUCTIONS, reduced_dims
from xeplan.planner.checker.flow import receivers
from xeplan.planner.checker.layouts import described, role_key
from xeplan.planner.checker.replay.attributes import Attribute, attribute_of
from xeplan.planner.checker.replay.regions import dropped, is_control, owner_of, successors

CONVERT = "xegpu.convert_layout"
# The names of nodes that stand for no single kind of op.
SPLAT, ELEMENTWISE, FLOW = "splat", "elementwise", "flow"
CASTS = ("vector.shape_cast", "vector.broadcast")
_INFINITIES = {
    **dict.fromkeys(("0x7f800000", "0x7c00", "0x7f80"), inf),
    **dict.fromkeys(("0xff800000", "0xfc00", "0xff80"), -inf),
}
_PURE = ("arith.", "index.", "math.", "affine.apply", "gpu.block_id", "gpu.subgroup_id")


@dataclass(eq=False, slots=True)
class ReplayTile:
    """A vector. After each distribution, one of its pieces stands for them all."""

    name: str
    shape: Shape
    element: str
    maker: ReplayNode | None = None
    layout: Attribute | None = None
    # It is an argument of a loop.
    argument: bool = False

    def like(self, shape: Shape) -> ReplayTile:
        return ReplayTile(self.name, shape, self.element, None, None, self.argument)


@dataclass(eq=False, slots=True)
class ReplayNode:
    name: str
    # The op that it comes from.
    op: Op
    operands: list[ReplayTile]
    results: list[ReplayTile]
    # For an anchor or a conversion, the layouts of its operands and of its result.
    wants: list[Attribute | None] | None = None
    gives: Attribute | None = None
    # Reduced dimensions, a permutation or offsets.
    dims: Shape = ()
    # What else tells it from other nodes of its name, or None if it is never merged.
    identity: Hashable = None
    # A layout that is left on the op, which keeps CSE from merging it too.
    mark: Attribute | None = None
    # Its scalar operands come from no argument and no load, so that it can be copied.
    cheap: bool = False
    # For a flow, the loop's argument and the result that its operand becomes.
    receivers: list[ReplayTile] = field(default_factory=list)
    # For a conversion that is not written, the op that needs it.
    user: Op | None = None
    # For one that stands where its operand is defined, an op of that region.
    beside: Op | None = None

    def __post_init__(self) -> None:
        for tile in self.results:
            tile.maker = self

    @property
    def neighbour(self) -> Op:
        """An op of the region that it stands in."""
        return self.beside or self.op

    def on(self, operands: list[ReplayTile], results: list[ReplayTile]) -> ReplayNode:
        """The same op on other vectors."""
        return ReplayNode(
            *(self.name, self.op, operands, results, self.wants, self.gives, self.dims),
            *(self.identity, self.mark, self.cheap, self.receivers, self.user, self.beside),
        )

    def converting(
        self, source: ReplayTile, result: ReplayTile, one: Attribute | None, other: Attribute | None
    ) -> ReplayNode:
        node = self.on([source], [result])
        node.wants, node.gives = [one], other
        return node


class ReplayFault(Exception):
    """The compiler fails or miscompiles at an op."""

    def __init__(self, op: Op, message: str) -> None:
        super().__init__(message)
        self.op, self.message = op, message


def heard(flow: ReplayNode) -> list[ReplayTile]:
    """The receivers that it can reach. A loop that is known to run hands no start to its result."""
    if len(flow.receivers) == 1:
        return flow.receivers
    return [flow.receivers[block is None] for block in successors(flow.op)]


def is_uniform(tile: ReplayTile) -> bool:
    """Whether all its elements are one scalar."""
    maker = tile.maker
    while maker and maker.name == CONVERT:
        maker = maker.operands[0].maker
    return maker is not None and maker.name in (SPLAT, "vector.broadcast") and not maker.operands


def splat(op: Op, tile: ReplayTile, value: Hashable) -> ReplayNode:
    return ReplayNode(SPLAT, op, [], [tile], identity=value, cheap=True)


def stays(node: ReplayNode) -> bool:
    """Whether it counts even if no vector op reads it."""
    return node.name == CONVERT or not node.results or not node.results[0].shape


def merged(nodes: list[ReplayNode], hoisted: bool = False) -> list[ReplayNode]:
    """After CSE, which also drops what is dead. `hoisted` constants merge across regions."""
    return without_dead(distinct(nodes, hoisted))


def without_dead(nodes: list[ReplayNode]) -> list[ReplayNode]:
    used: set[ReplayTile] = set()
    live = []
    for node in reversed(nodes):
        if stays(node) or not used.isdisjoint(node.results):
            used.update(node.operands)
            live.append(node)
    return live[::-1]


def distinct(nodes: list[ReplayNode], hoisted: bool = False) -> list[ReplayNode]:
    """Without those that equal an earlier one, which their users now read."""
    first: dict[Hashable, ReplayNode] = {}
    same: dict[ReplayTile, ReplayTile] = {}
    for node in nodes:
        node.operands = [same.get(tile, tile) for tile in node.operands]
        if node.identity is None:
            continue
        result, anywhere = node.results[0], hoisted and node.name == SPLAT
        mark = None if anywhere else node.mark
        key = node.name, node.identity, mark, node.dims, result.shape, result.element
        earlier = first.setdefault((*key, *node.operands), node)
        if earlier is not node and (anywhere or _dominates(earlier.op, node.op)):
            same.update(zip(node.results, earlier.results, strict=True))
        else:
            first[*key, *node.operands] = node
    return [node for node in nodes if not node.results or node.results[0] not in same]


def _dominates(earlier: Op, later: Op) -> bool:
    outer = earlier.parent
    if outer is None or not is_control(outer):
        return True
    inner = next((op for op in (later, *later.ancestors()) if op.parent is outer), None)
    if inner is None or len(outer.regions) == 1:
        return inner is not None
    starts = [(block.ops[0].line, block.ops[0].column) for block in outer.regions if block.ops]
    return not any(
        (earlier.line, earlier.column) < at <= (inner.line, inner.column) for at in starts
    )


def nodes_of(cx: Context) -> list[ReplayNode]:
    return _Reader(cx).nodes


class _Reader:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.nodes: list[ReplayNode] = []
        self.tiles: dict[Value, ReplayTile] = {}
        # Scalars that CSE merges share a number. The cheap ones depend on no argument.
        self.numbers: dict[Value, Hashable] = {}
        self.cheap: set[Value] = set()
        # Equal layouts share one object, and with it all that is worked out from them.
        self.attributes: dict[AnyLayout, Attribute] = {}
        known: dict[Hashable, Value] = {}
        for value in cx.kernel.body.arguments:
            if value.type.is_vector:
                self.nodes.append(splat(cx.kernel.function, self._tile(value), value))
        for op in filterfalse(dropped(cx.kernel).__contains__, cx.kernel.ops):
            if is_control(op):
                self._flows(op)
            elif any(v.type.is_vector for v in (*op.operands, *op.results)):
                self._add(op)
            elif op.name.startswith(_PURE) and len(op.results) == 1:
                result = op.results[0]
                identity = self._identity(op) or result, result.type.element
                self.numbers[result] = known.setdefault(identity, result)
                if self.cheap.issuperset(op.operands):
                    self.cheap.add(result)

    def _tile(self, value: Value) -> ReplayTile:
        if value not in self.tiles:
            kind, argument = value.type, value.block is not None
            self.tiles[value] = ReplayTile(value.name, kind.shape, kind.element, argument=argument)
        return self.tiles[value]

    def _identity(self, op: Op) -> Hashable:
        if op.attrs.get("splat"):
            return _number(op.attrs["literal"])
        if op.name.endswith(".constant"):
            known = op.attrs.get("elements", op.results[0].constant)
            return None if known is None else (known,)
        if op.name == "arith.cmpf":  # the reader keeps no predicate
            return None
        scalars = (self.numbers.get(v, v) for v in op.operands if not v.type.is_vector)
        attrs = [item for item in op.attrs.items() if not item[0].startswith("layout_")]
        return op.name, repr(attrs), *scalars

    def _flows(self, op: Op) -> None:
        owner = owner_of(op)
        for index, target in receivers(op).items():
            if not target.type.is_vector:
                continue
            targets = [target]
            if target.block is None and owner.name != "scf.if":
                arguments = owner.regions[-1].arguments[owner.name == "scf.for" :]
                targets = [*arguments[target.index : target.index + 1], target]
            source = self._tile(op.operands[index])
            self.nodes.append(
                ReplayNode(FLOW, op, [source], [], receivers=[*map(self._tile, targets)])
            )

    def _add(self, op: Op) -> None:
        if op.name.endswith(".return"):
            return
        operands = [self._tile(v) for v in op.operands if v.type.is_vector]
        results = [self._tile(v) for v in op.results if v.type.is_vector or op.name in REDUCTIONS]
        node = ReplayNode(op.name, op, operands, results)
        self.nodes.append(node)
        if op.name == CONVERT:
            node.gives = self._attribute(op, "target_layout")
            node.wants = [self._attribute(op, "input_layout") or node.gives]
        elif op.name in ANCHORS:
            keys = ["layout"] * len(operands)
            if "layout" not in described(op):
                roles = zip(op.attrs["roles"], op.operands, strict=True)
                keys = [role_key(role) for role, value in roles if value.type.is_vector]
            node.wants = [self._attribute(op, key) for key in keys]
            node.gives = self._attribute(op, "layout") or self._attribute(op, "layout_cd")
        elif results:
            node.name = ELEMENTWISE if is_elementwise(op.name) else op.name
            node.name = SPLAT if op.attrs.get("splat") else node.name
            node.identity, node.mark = self._identity(op), self._attribute(op, "layout_result_0")
            node.cheap = all(v in self.cheap for v in op.operands if not v.type.is_vector)
            node.dims = op.attrs.get("permutation") or op.attrs.get("offsets") or ()
            if op.name in REDUCTIONS:
                node.dims = reduced_dims(op)

    def _attribute(self, op: Op, key: str) -> Attribute | None:
        layout = written(op, key)
        if layout is None:
            return None
        found = self.attributes.get(layout)
        return found or self.attributes.setdefault(layout, attribute_of(layout))


def _number(literal: str) -> Hashable:
    try:
        return float(literal)
    except ValueError:
        return _INFINITIES.get(literal.lower(), literal)
