"""Which of a plan's ops survive the compiler's clean-up passes, and where they end up running.

Those passes merge equal ops, drop unused ones, inline loops of one trip and hoist invariants.
They run after blocking, so loads are merged and dropped one message at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import filterfalse
from operator import add

from xeplan.models.kernel import Block, Op, Value, is_elementwise
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.effects import READS, is_pure
from xeplan.planner.emit.folding import never_run
from xeplan.planner.emit.liveness import live_ops, needed_tiles
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan

_NO_EFFECT = ("gpu.block_", "gpu.thread_", "gpu.subgroup_", "gpu.grid_", "gpu.global_id", "scf.")
_ADDRESSING = ("memref.extract_", "memref.get_global", "memref.dim", "memref.subview")


def _runs_once(op: Op) -> bool:
    return op.name == "scf.for" and op.attrs.get("trip_count") == 1


def _hoisted(ops: list[Op]) -> dict[Op, Op]:
    """For each pure op in a loop, the outermost loop before which it can run."""
    homes: dict[Op, Op] = {}

    def inside(value: Value, loop: Op) -> bool:
        if value.op is None:
            return False
        return value.op is loop or loop in homes.get(value.op, value.op).ancestors()

    for op in ops:
        for loop in op.ancestors() if is_pure(op) else ():
            if _runs_once(loop):
                continue
            if loop.name not in LOOPS or any(inside(value, loop) for value in op.operands):
                break
            homes[op] = loop
    return homes


class _Numbering:
    """Equal numbers for the values that CSE merges."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.control = plan, plan.network.control
        self.homes = _hoisted(plan.network.kernel.ops)
        self.uniform = _uniform(plan.network.kernel.ops)
        self._numbers: dict[tuple[Hashable, Block], int] = {}
        self.of: dict[Value | Placed, Hashable] = {}
        self.writes = 0

    def blocks(self, op: Op) -> list[Block]:
        """The block that an op ends up in, and those around it."""
        home = self.homes.get(op, op)
        places = [x for x in (home, *home.ancestors()) if not (x.parent and _runs_once(x.parent))]
        return [self.control.block_of(place) for place in places]

    def number(self, key: Hashable, op: Op) -> tuple[int, bool]:
        """The number of a computation, and whether it is new. Reads merge only within a block."""
        blocks = self.blocks(op)
        if op.name in READS:
            key, blocks = (key, self.writes), blocks[:1]
        for block in blocks:
            if (key, block) in self._numbers:
                return self._numbers[key, block], False
        self._numbers[key, blocks[0]] = len(self._numbers)
        return self._numbers[key, blocks[0]], True

    def value(self, value: Value | int) -> Hashable:
        if isinstance(value, int):
            return "constant", value
        return self.of.get(value, value) if value.constant is None else self.value(value.constant)

    def feed(self, feed: Feed) -> Hashable:
        feed = feed.origin
        if isinstance(feed.by, Converted):
            return feed
        return self.of.get(feed.by, feed.value), feed.value.index

    def key(self, op: Op, placed: Placed | None = None) -> Hashable:
        fed = {use.operand: feed for use, feed in placed.feeds.items()} if placed else {}
        operands = (
            self.feed(fed[i]) if i in fed else self.value(v) for i, v in enumerate(op.operands)
        )
        attrs = [item for item in op.attrs.items() if not item[0].startswith("layout")]
        types = tuple((value.type.shape, value.type.element) for value in op.results)
        # The reader does not keep the elements of a table of floats.
        own = op if op.name == "arith.constant" else None
        return op.name, tuple(operands), repr(attrs), types, own

    def offset(self, value: Value | int) -> tuple[Hashable, int]:
        """An offset as an unknown and a constant, the way that additions are folded."""
        constant = value if isinstance(value, int) else value.constant
        if constant is not None:
            return None, constant
        assert isinstance(value, Value)
        if value.op and value.block and not value.index and _runs_once(value.op):
            return self.offset(value.op.operands[0])
        if value.op and value.op.name == "arith.addi":
            (a, m), (b, n) = map(self.offset, value.op.operands)
            if a is None or b is None:
                return b if a is None else a, m + n
        return self.value(value), 0

    def messages(self, placed: Placed, corners: Iterable[tuple[int, ...]]) -> Iterator[Hashable]:
        """What identifies each message of a block load, given its place in the subgroup's part."""
        op, tiling = placed.node.op, placed.tilings[0]
        descriptor = op.operands[0]
        maker = descriptor.op if descriptor.op and not descriptor.op.regions else None
        memory = tuple(map(self.value, maker.operands)) if maker else descriptor
        hints = repr([x for x in op.attrs.items() if not x[0].startswith(("layout", "offsets"))])
        lanes = (placed.attributes["layout"].effective(f) for f in ("lane_layout", "lane_data"))
        places, starts = [], []
        for axis, offset in zip(tiling, op.attrs["offsets"], strict=True):
            base, constant = self.offset(offset)
            # The subgroup's own offset stands between an unknown's constant and the tile's.
            apart = axis.sg_count > 1 and base is not None
            places.append((base, axis[:3] if axis.sg_count > 1 else None, apart and constant))
            starts.append(0 if apart else constant)
        tile = tuple(axis.inst for axis in tiling)
        shared = memory, descriptor.type.array_length, tile, tuple(places), hints, tuple(lanes)
        return ((shared, *map(add, starts, corner)) for corner in corners)


def emitted(plan: Plan) -> dict[Placed, Op]:
    """Each op that is neither dead nor a repeat, with an op that runs as often as it does.

    An op of which only some tiles are left is replaced by one with less `work`.
    """
    kernel, numbering = plan.network.kernel, _Numbering(plan)
    live, needed = live_ops(kernel), needed_tiles(plan)
    by_op: dict[Op, list[Placed]] = {}
    for placed in plan.placed:
        by_op.setdefault(placed.node.op, []).append(placed)
    found: dict[Placed, Op] = {}
    for op in filterfalse(never_run(kernel).__contains__, kernel.ops):
        if op.name not in READS and not is_pure(op):
            numbering.writes += not op.name.startswith(
                (*_NO_EFFECT, *_ADDRESSING, "xegpu.convert_")
            )
            found |= dict.fromkeys(by_op.get(op, []), op)
        elif op in by_op:
            for placed in by_op[op] if op in live else ():
                if kept := _survivor(numbering, placed, needed.get(placed)):
                    found[kept] = numbering.homes.get(op, op)
        else:
            number, _ = numbering.number(numbering.key(op), op)
            numbering.of.update((value, (number, value.index)) for value in op.results)
    return found


def _survivor(
    numbering: _Numbering, placed: Placed, tiles: dict[tuple[int, ...], bool] | None
) -> Placed | None:
    op = placed.node.op
    if (
        tiles
        and op.name == "xegpu.load_nd"
        and len(op.attrs.get("offsets", ())) == len(placed.tilings[0])
    ):
        messages = numbering.messages(placed, filter(tiles.get, tiles))
        numbers = [numbering.number(message, op) for message in messages]
        numbering.of[placed] = tuple(number for number, _ in numbers), placed.tilings[0][0][:3]
        left = sum(new for _, new in numbers)
    else:
        key = numbering.key(op, placed), tuple(placed.tilings), tuple((tiles or {}).values())
        numbering.of[placed], new = numbering.number(key, op)
        left = new * (_distinct(tiles, numbering.uniform[op.results[0]]) if tiles else 1)
    total = len(tiles) if tiles else 1
    if left in (0, total):
        return placed if left else None
    part = replace(placed)
    part.work = {kind: amount * left // total for kind, amount in placed.work.items()}
    return part


def _uniform(ops: list[Op]) -> dict[Value, set[int]]:
    """The dimensions, counted from the end, along which a vector only repeats itself."""
    along: dict[Value, set[int]] = defaultdict(set)
    for op in (op for op in ops if op.results and op.results[0].type.is_vector):
        result, given = op.results[0], [along[v] for v in op.operands if v.type.is_vector]
        every = set(range(-len(result.type.shape), 0))
        if (
            op.name == "xegpu.convert_layout"
            or op.attrs.get("splat")
            or (is_elementwise(op.name) and given)
        ):
            along[result] = every.intersection(*given)
        elif op.name == "vector.broadcast":
            source = (1,) * len(every) + op.operands[0].type.shape
            along[result] = {d for d in every if source[d] == 1}.union(*given)
        elif op.name == "vector.transpose":
            along[result] = {
                d for d in every if op.attrs["permutation"][d] - len(every) in given[0]
            }
        elif op.name == "xegpu.dpas":
            along[result] = (given[0] & {-2} | given[1] & {-1}).intersection(*given[2:])
    return along


def _distinct(tiles: dict[tuple[int, ...], bool], uniform: set[int]) -> int:
    """Tiles of a product are equal if they differ only where its operands repeat themselves."""
    used = (corner for corner in tiles if tiles[corner])
    return len({tuple(x for d, x in enumerate(at, -len(at)) if d not in uniform) for at in used})
