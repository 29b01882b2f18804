"""Which values are in registers before each op, and whose layout gives the size of each."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.analysis.instructions import GATHERS
from xeplan.planner.analysis.live_ranges import LiveRanges, repeated_dims
from xeplan.planner.analysis.storage import WORD, Storage
from xeplan.planner.network.network import Held, Network, Size, Use

# Fitted: the users of a shared value get through it up to a quarter apart.
_SHARED_PART = 4

# A value's uses, each with the last point at which it needs the value.
_Ends = list[tuple[int, Use]]


def held_values(network: Network) -> Iterator[Held]:
    """A value is converted as soon as it is made, so it is held as its next user wants it.

    Recomputed values take no registers.
    """
    kernel, setting = network.kernel, network.mode.setting
    barred = {barrier.before for barrier in network.hazards.barriers}
    ranges, repeated = LiveRanges(kernel, setting.subgroups, barred), repeated_dims(kernel)
    storage, unit = Storage(kernel), setting.chip.register_bytes
    uses: dict[Value, _Ends] = {}
    for node in network.nodes:
        for use in node.uses:
            value = use.value.unconverted  # the same holds for a conversion in the file
            if value not in network.recomputed and use.op.name != "xegpu.convert_layout":
                uses.setdefault(value, []).append((ranges.end(value, use.op, use.operand), use))
    yield from _hoisted_addresses(network, ranges)
    passing = []
    for value, ends in uses.items():
        ends.sort(key=lambda end: end[0])
        same = repeated.get(value, ())
        extents = tuple(None if d in same else n for d, n in enumerate(value.type.shape))
        size = Size(extents, storage.bits(value), unit, uniform=storage.is_uniform(value))
        if ends[-1][0] >= ranges.start(value):
            yield from _kept(value, size, ends, ranges)
        else:
            passing.append((value, size, [use for _, use in ends]))
    yield from _in_passing(passing, ranges)


def _kept(value: Value, size: Size, ends: _Ends, ranges: LiveRanges) -> Iterator[Held]:
    first = ranges.start(value)
    for last, use in ends:
        if last >= first:
            yield Held(value, use.node, use.port, first, last, size)
            first = last + 1


def _in_passing(values: list[tuple[Value, Size, list[Use]]], ranges: LiveRanges) -> Iterator[Held]:
    """Of values that are used up as they are made, the part that is in registers at once."""
    # At each point one load streams in: that of a product's A, or else the largest.
    streams: dict[int, tuple[float, Held]] = {}
    for value, size, uses in values:
        if value.op is None:
            continue
        point, name = ranges.running(value.op), value.op.name
        product = next((use for use in uses if _is_factor_a(use)), None)
        use = product or uses[0]
        if name == "xegpu.load_nd" and len(size.extents) > 1:
            weight = inf if product else value.type.size * value.type.bits
            part = size._replace(bits=value.type.bits, streamed=True)
            if point not in streams or weight > streams[point][0]:
                streams[point] = weight, Held(value, use.node, use.port, point, point, part)
        elif is_elementwise(name) and len({use.op for use in uses}) > 1:
            part = size._replace(bits=-(-size.bits // _SHARED_PART))
            yield Held(value, use.node, use.port, point, point, part)
        if len({use.op for use in uses}) > 1:
            yield from _behind_sums(value, size, uses, ranges)
    yield from (held for _, held in streams.values())


def _behind_sums(value: Value, size: Size, uses: list[Use], ranges: LiveRanges) -> Iterator[Held]:
    """A reduction within lanes is one long chain, and the other users fall further behind it."""
    for use in uses:
        if use.op.name == "vector.multi_reduction" and use.operand == 0:
            point, dims = ranges.running(use.op), use.op.attrs["reduction_dims"]
            part = size._replace(bits=-(-size.bits // _SHARED_PART), in_lane=tuple(dims))
            yield Held(value, use.node, use.port, point, point, part)


def _is_factor_a(use: Use) -> bool:
    return use.op.name.startswith("xegpu.dpas") and use.operand == 0


def _hoisted_addresses(network: Network, ranges: LiveRanges) -> Iterator[Held]:
    """The addresses of gathers and of exchanges are computed before their loop, a word each.

    Only the exchange that a single layout implies is known: a product needs whole rows of A.
    """
    unit, into_a = network.mode.setting.chip.register_bytes, _made_into_a(network.kernel)
    for node in network.nodes:
        op = node.op
        if node.scalar or not (op.name in GATHERS or op in into_a):
            continue
        if loops := [outer for outer in op.ancestors() if outer.name in LOOPS]:
            if op.name in GATHERS:
                value, size = op.operands[GATHERS[op.name]], Size(node.rule.shapes[0], WORD, unit)
            else:
                value, size = op.results[0], Size(node.rule.shapes[0], WORD, unit, exchanged=True)
            yield Held(value, node, 0, *ranges.inside(loops[-1]), size)


def _made_into_a(kernel: Kernel) -> set[Op]:
    """The products whose result becomes the A of another, element by element."""
    wanted, found = set[Value](), set[Op]()
    for op in reversed(kernel.ops):
        needed = not wanted.isdisjoint(op.results)
        if op.name == "xegpu.dpas":
            wanted.add(op.operands[0])
            if needed:
                found.add(op)
        elif needed and (is_elementwise(op.name) or op.name == "xegpu.convert_layout"):
            wanted.update(op.operands)
    return found
