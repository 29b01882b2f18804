"""Give one number to the values that CSE may merge in the text of a plan."""

from __future__ import annotations

from xeplan.models.kernel import Op, Value
from xeplan.planner.network.plan import Converted, Feed, Placed


class Numbering:
    """It errs towards merging: it takes no heed of regions, writes or conversions."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def _number(self, key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def of_scalar(self, value: Value) -> int:
        pending = [value]
        while pending:
            top = pending[-1]
            op = None if top.block else top.op
            if op and (unknown := [x for x in op.operands if x not in self._numbers]):
                pending += unknown
                continue
            key: object = (top,)
            if op and not op.regions:
                operands = sorted(self._numbers[x] for x in op.operands)
                key = (op.name, top.index, top.type, top.constant, _content(op), *operands)
            self._numbers[pending.pop()] = self._number(key)
        return self._numbers[value]

    def of_op(self, placed: Placed) -> int:
        """Call it on the ops in their order. The layout of the op's own result does not count."""
        op, kind = placed.node.op, placed.node.op.results[0].type
        name, content = op.name, _content(op)
        if placed.as_constant:
            name, content = "arith.constant", tuple(range(kind.size))
        # The disguise of a table follows it, where others take the op's place.
        is_table = name == "arith.constant" and not op.attrs.get("splat")
        scalars = (self.of_scalar(x) for x in op.operands if not x.type.is_vector)
        tiles = ((self.of_feed(x), placed.tilings[use.port]) for use, x in placed.feeds.items())
        key = (name, kind, content, 0 if is_table else placed.disguise, *scalars, *tiles)
        self._numbers[placed] = self._number(key)
        return self._numbers[placed]

    def of_feed(self, feed: Feed) -> object:
        while True:
            by = feed.by
            if isinstance(by, Converted):
                feed = by.source
            elif by.node.op.name == "xegpu.convert_layout" and by.feeds:
                [feed] = by.feeds.values()
            else:
                return self._numbers.get(by, feed.value), feed.value.index


def _content(op: Op) -> object:
    """Its attributes, less the spelling of a literal, which may differ for one number."""
    if op.name == "arith.constant":
        return op.attrs.get("splat_value", op.attrs.get("elements"))
    kept = (item for item in op.attrs.items() if not item[0].startswith("layout"))
    return tuple(sorted((name, _without_values(x)) for name, x in kept))


def _without_values(attribute: object) -> str:
    if isinstance(attribute, tuple):
        attribute = [x for x in attribute if not isinstance(x, Value)]
    return repr(attribute)
