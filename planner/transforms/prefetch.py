"""Prefetch the block loads of a loop some trips ahead. With `--prefetch 2`:

                                        xegpu.prefetch_nd %t[%m, 0]
                                        xegpu.prefetch_nd %t[%m, 32]
scf.for %k = 0 to 4096 step 32 {        scf.for %k = 0 to 4096 step 32 {
                                   =>     %next = %k + 64 < 4096 ? %k + 64 : %k
                                          xegpu.prefetch_nd %t[%m, %next]
  %a = xegpu.load_nd %t[%m, %k]           %a = xegpu.load_nd %t[%m, %k]
}                                       }

The last trips ask for their own tiles again. So every address is one that the loop itself
computes, and no branch is needed. The search shares each tile among the subgroups, as that is
what costs least.
"""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import Shape, dimensions
from xeplan.models.request import Setting
from xeplan.planner.analysis.buffers import Buffers
from xeplan.planner.analysis.control import Control, varying_values
from xeplan.planner.analysis.foresight import Foresight
from xeplan.planner.analysis.setting import CACHE_HINTS
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.other_trips import BlockScript, Trip
from xeplan.planner.transforms.rewriter import Rewriter

_HINTS = ", ".join(f"{name} = #xegpu.cache_hint<cached>" for name in CACHE_HINTS)


@dataclass(frozen=True)
class _Tile:
    """What is prefetched for one load."""

    # The op that makes the load's descriptor.
    maker: Op
    shape: Shape
    # In a kernel for subgroups, all of them load it, and each prefetches `shape` of it.
    shared: bool


def with_prefetches(kernel: Kernel, setting: Setting) -> Kernel:
    """Without a distance in the setting, it only notes the loops that one would change."""
    rewriter = Rewriter(kernel)
    for loop in kernel.ops:
        if loop.name != "scf.for" or loop.attrs["trip_count"] in (0, 1):
            continue
        inner = list(loop.regions[0].walk())
        prefetches = [op for op in inner if op.name.startswith("xegpu.prefetch")]
        loads = [op for op in inner if op.name == "xegpu.load_nd" and _loop_of(op) is loop]
        if not loads or (prefetches and not setting.prefetch):
            continue
        sight, buffers = Foresight(kernel, loop), kernel.analysis(Buffers)
        covered = {root for op in prefetches for root in buffers.roots(op.operands[0])}
        tiles: dict[Op, _Tile] = {}
        for load in loads:
            if covered.isdisjoint(buffers.roots(load.operands[0])):
                found = _tile(sight, load, setting)
                if isinstance(found, _Tile):
                    tiles[load] = found
                elif found and setting.prefetch:
                    rewriter.note(load, f"this load is not prefetched: {found}")
        if tiles and setting.prefetch:
            _Loop(rewriter, sight, tiles, setting).prefetch()
        elif tiles:
            rewriter.note(loop, "this loop streams tiles with no prefetch; try `--prefetch 2`")
    return rewriter.finish()


def _loop_of(op: Op) -> Op | None:
    return next((outer for outer in op.ancestors() if outer.name != "scf.if"), None)


def _tile(sight: Foresight, load: Op, setting: Setting) -> _Tile | str | None:
    """Or why there is none; or None, if the load needs no prefetch."""
    descriptor = sight.origin(load.operands[0])
    kind, maker = descriptor.type, descriptor.op
    known = all(map(sight.knows, load.operands))
    if kind.in_slm or (known and not any(map(sight.changes, load.operands))):
        return None
    if not known or load not in sight.reached:
        return "its address, or whether it runs, does not follow from the loop's counter"
    if maker is None or maker.name != "xegpu.create_nd_tdesc":
        return "its descriptor is not made by an `xegpu.create_nd_tdesc` of its own"
    if len(kind.shape) == 1:
        return "there is no block prefetch of one dimension"
    shared = _all_load(sight, load, setting) and kind.shape[-2] % setting.subgroups == 0
    *planes, rows, columns = kind.shape
    rows //= setting.subgroups if shared else 1
    columns *= kind.array_length
    takes_pairs = setting.compiler.checks_arrays or not setting.compiler.forms_arrays
    # A prefetch skips what lies outside the buffer, so a tile can grow to whole messages.
    sizes = [
        (rows + -rows % height, columns + -columns % block.width)
        for block in setting.chip.prefetches
        if block.bits == kind.bits and (block.lane_data == (1, 1) or takes_pairs)
        for height in block.heights
    ]
    if not sizes:
        return f"{setting.compiler.title} has no block prefetch of {kind.element} on this chip"
    return _Tile(maker, (*planes, *min(sizes, key=lambda size: size[0] * size[1])), shared)


def _all_load(sight: Foresight, load: Op, setting: Setting) -> bool:
    """Whether several subgroups that work alone load this very tile."""
    if setting.level != "subgroup" or setting.subgroups == 1 or not load.attrs["offsets"]:
        return False
    same = varying_values(sight.kernel).isdisjoint(load.operands)
    return same and not Control(sight.kernel, setting).at(load).divergent


class _Loop:
    def __init__(
        self, rewriter: Rewriter, sight: Foresight, tiles: dict[Op, _Tile], setting: Setting
    ) -> None:
        self.rewriter, self.sight, self.tiles, self.loop = rewriter, sight, tiles, sight.loop
        self.trips: int | None = self.loop.attrs["trip_count"]
        self.distance = min(setting.prefetch, self.trips - 1) if self.trips else setting.prefetch
        addresses = [x for op, t in tiles.items() for x in (*op.operands[1:], *t.maker.operands)]
        self.needed = sight.needed_for(addresses, list(tiles))
        words = {token.text for token in syntax_of(self.loop).statement.body[:1]}
        self.unsigned = "unsigned" in words or "unsignedCmp" in self.loop.attrs

    def prefetch(self) -> None:
        before, counter = BlockScript(self.rewriter), self.sight.counter
        (lower, upper, step), kind = self.loop.operands[:3], counter.type

        def arith(script: BlockScript, name: str, *operands: object) -> str:
            return script.value(f"arith.{name} {', '.join(map(str, operands))} : {kind}", counter)

        if step.constant is None:
            lead = arith(before, "muli", step, arith(before, "constant", self.distance))
        else:
            lead = arith(before, "constant", self.distance * step.constant)
        if self.trips and lower.constant is not None and step.constant is not None:
            for trip in range(self.distance):
                self._trip(before, arith(before, "constant", lower.constant + trip * step.constant))
        else:
            least = "minui" if self.unsigned else "minsi"
            end = arith(before, least, upper, arith(before, "addi", lower, lead))
            first, name = BlockScript(self.rewriter, before), self.rewriter.name(counter, "first")
            self._trip(first, name)
            head = f"scf.for {'unsigned ' if self.unsigned else ''}{name} = {lower} to {end}"
            typed = "" if kind.element == "index" else f" : {kind}"
            before.statements.append(f"{head} step {step}{typed} {first.region()}")
        inside = BlockScript(self.rewriter, before)
        ahead = arith(inside, "addi", counter, lead)
        runs = arith(inside, "cmpi", "ult" if self.unsigned else "slt", ahead, upper)
        self._trip(inside, arith(inside, "select", runs, ahead, counter))
        for statement in before.statements:
            self.rewriter.before(self.loop).op(statement)
        for statement in inside.statements:
            self.rewriter.at_start(self.sight.body, self.loop).op(statement)
        trips = "1 trip" if self.distance == 1 else f"{self.distance} trips"
        for load in self.tiles:
            self.rewriter.note(load, f"this load is now prefetched {trips} ahead", "prefetch")

    def _trip(self, outer: BlockScript, counter: str) -> None:
        trip = Trip(self.sight, counter, self.needed)

        def visit(script: BlockScript, op: Op) -> None:
            if op in self.tiles and (text := self._text(script, trip, op)) not in script.statements:
                script.statements.append(text)

        trip.write(outer, self.sight.body, visit)

    def _text(self, script: BlockScript, trip: Trip, load: Op) -> str:
        tile = self.tiles[load]
        kind = f"!xegpu.tensor_desc<{dimensions(tile.shape)}x{load.operands[0].type.element}>"
        made = copy_text(tile.maker, trip.names(script, tile.maker.operands), kind)
        descriptor = script.value(made, tile.maker.results[0])
        offsets = trip.names(script, load.attrs["offsets"])
        if tile.shared:
            offsets[-2] = _own_row(script, offsets[-2], tile.shape[-2])
        place = f"[{', '.join(offsets)}]" if offsets else ""
        return f"xegpu.prefetch_nd {descriptor}{place} <{{{_HINTS}}}> : {kind}"


def _own_row(script: BlockScript, first: str, rows: int) -> str:
    """Where this subgroup's share of a tile starts."""
    if not first.startswith("%"):
        first = script.value(f"arith.constant {first} : index", "row")
    subgroup = script.value("gpu.subgroup_id : index", "subgroup")
    height = script.value(f"arith.constant {rows} : index", "rows")
    skipped = script.value(f"arith.muli {subgroup}, {height} : index", "row")
    return script.value(f"arith.addi {first}, {skipped} : index", "row")
