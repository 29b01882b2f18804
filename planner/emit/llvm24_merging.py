"""Keep LLVM 24 from merging or folding cheap ops that lose their layouts that way.

CSE runs before each propagation, and merges equal ops whatever their layouts. Propagation then
copies the op for the user that wants it otherwise, but never its operands, and not for a loop, a
branch or a conversion. So where chains of equal ops differ in their lanes, their first ops must
differ too. An op on constants alone is folded into a constant without a layout, which distribution
cannot share out. `disguises.py` has the text that prevents both.
"""

from __future__ import annotations

from itertools import combinations, permutations

from xeplan.models.kernel import is_elementwise
from xeplan.models.tiling import LANE_FIELDS, SG_FIELDS, Axis, Tiling
from xeplan.planner.emit.numbering import Numbering
from xeplan.planner.emit.wiring import Wiring
from xeplan.planner.network.plan import Converted, Placed, Plan

_BROADCAST = "vector.broadcast"
_CANCELLING = ("arith.subi", "arith.xori", "arith.cmpi")
_OF_SCALARS = (_BROADCAST, "vector.create_mask")


def keep_apart(plan: Plan) -> None:
    _write_steps_as_tables(Wiring(plan))
    _disguise_scalars(plan)
    if plan.mode.workgroup:
        _disguise_constants(plan)
    _mark_equal_ops(plan)


def _write_steps_as_tables(wiring: Wiring) -> None:
    """Distribution and blocking cut steps into equal ops, which merge whatever their lanes.

    Where that would happen, all but one are written as constants.
    """
    steps = [placed for placed in wiring.plan.placed if placed.node.op.name == "vector.step"]
    axes = {placed.tilings[0][0] for placed in steps}
    reshaped = {placed.tilings[0][0] for placed in steps if _is_reshaped(wiring, placed)}

    def claim(axis: Axis) -> tuple[object, ...]:
        # As a constant it would fold into a table of higher rank, which lanes cannot share out.
        return (axis in reshaped and axis.lane_count > 1, axis[LANE_FIELDS])

    for placed in steps:
        own = placed.tilings[0][0]
        rivals = (x for x in axes if x.inst == own.inst or x[SG_FIELDS] == own[SG_FIELDS])
        rivals = (x for x in rivals if x[LANE_FIELDS] != own[LANE_FIELDS])
        if any(claim(x) > claim(own) for x in rivals):
            placed.as_constant = True


def _is_reshaped(wiring: Wiring, placed: Placed) -> bool:
    return any(user.node.op.name == "vector.shape_cast" for user, _ in wiring.readers(placed, ()))


def _mark_equal_ops(plan: Plan) -> None:
    """The first CSE respects `layout_result_0`, which nothing else reads.

    Equal splats may merge, as they are copied again, unless a loop or a conversion reads one.
    """
    uncopied = {f.by for p in plan.placed if p.node.carries for f in p.feeds.values()}
    uncopied |= {converted.source.by for converted in plan.converted}
    numbers, alike = Numbering(), dict[int, list[Placed]]()
    for placed in plan.placed:
        if placed.node.rule.results and not placed.node.carries:
            number = numbers.of_op(placed)
            if placed.node.rule.recomputable:
                alike.setdefault(number, []).append(placed)
    for group in alike.values():
        splats = all(_is_splat(placed) and placed not in uncopied for placed in group)
        if not splats and len({x.tilings[0] for x in group}) > 1:
            for placed in group:
                placed.attributes["layout_result_0"] = placed.written(0)


def _is_splat(placed: Placed) -> bool:
    return "literal" in placed.node.op.attrs and not placed.disguise


def _disguise_scalars(plan: Plan) -> None:
    """Broadcasts and masks of one scalar, where they are wanted in different lanes."""
    numbers = Numbering()
    alike: dict[tuple[object, ...], list[Placed]] = {}
    for placed in plan.placed:
        op = placed.node.op
        if op.name in _OF_SCALARS and not op.operands[0].type.is_vector:
            alike.setdefault((op.name, *map(numbers.of_scalar, op.operands)), []).append(placed)
    for group in alike.values():
        tilings = list(dict.fromkeys(placed.tilings[0] for placed in group))
        lanes = list(dict.fromkeys(map(_lanes, tilings)))
        if any(_clash(a, b) for a, b in combinations(tilings, 2)):
            for placed in group:
                placed.disguise = lanes.index(_lanes(placed.tilings[0]))


def _lanes(tiling: Tiling) -> tuple[object, ...]:
    return tuple(axis[LANE_FIELDS] for axis in tiling)


def _clash(a: Tiling, b: Tiling) -> bool:
    """Whether they have one type after distribution or after blocking, and other lanes."""
    if len(a) != len(b) or _lanes(a) == _lanes(b):
        return False
    pairs = list(zip(a, b, strict=True))
    return all(x.sg_data == y.sg_data for x, y in pairs) or all(x.inst == y.inst for x, y in pairs)


def _disguise_constants(plan: Plan) -> None:
    """Each layout gets a number of its own, so that the disguises do not merge in their turn."""
    folded = _folded_origins(plan) | _merging_starts(plan)
    numbers: dict[Tiling, int] = {}
    for placed in plan.placed:
        if placed in folded or _broadcasts_a_constant(placed):
            placed.disguise = numbers.setdefault(placed.tilings[0], len(numbers) + 1)


def _merging_starts(plan: Plan) -> set[Placed]:
    """The splats of loops and branches that equal one in other lanes, once both are distributed."""
    carried = {f.by for p in plan.placed if p.node.carries for f in p.feeds.values()}
    alike: dict[tuple[object, ...], list[Placed]] = {}
    for placed in filter(_is_splat, plan.placed if carried else ()):
        op, block = placed.node.op, (axis.sg_data for axis in placed.tilings[0])
        alike.setdefault((op.attrs["literal"], op.results[0].type.element, *block), []).append(
            placed
        )
    return {
        one
        for group in alike.values()
        for one, other in permutations(group, 2)
        if one in carried
        and one.node.rule.shapes[0] != other.node.rule.shapes[0]
        and _lanes(one.tilings[0]) != _lanes(other.tilings[0])
    }


def _folded_origins(plan: Plan) -> set[Placed]:
    """The origins of each constant that distribution would make of a value that subgroups share.

    An origin is a constant, a mask that is all true or all false, or an op like `x - x`.
    """
    made_of: dict[Placed | Converted, set[Placed]] = {}
    numbers, folded = Numbering(), set[Placed]()
    for placed in plan.placed:
        name, sources = placed.node.op.name, [feed.by for feed in placed.feeds.values()]
        if placed.node.carries or not placed.node.rule.results:
            continue
        numbers.of_op(placed)
        if placed.as_constant or name == "arith.constant":
            made_of[placed] = {placed}
            continue
        cancels = name in _CANCELLING and len({*map(numbers.of_feed, placed.feeds.values())}) == 1
        if cancels or _is_splat(placed):
            made_of[placed] = {placed}
        elif sources and all(source in made_of for source in sources):
            origins = {origin for source in sources for origin in made_of[source]}
            if _folds(name, all(_is_splat(x) or x.feeds for x in origins)):
                made_of[placed] = origins
        if placed.node.rule.shapes[0] != tuple(axis.sg_data for axis in placed.tilings[0]):
            folded.update(made_of.get(placed, ()))
    return folded


def _folds(name: str, of_splats: bool) -> bool:
    if name in (_BROADCAST, "vector.transpose"):
        return of_splats
    return name == "vector.shape_cast" or is_elementwise(name)


def _broadcasts_a_constant(placed: Placed) -> bool:
    op = placed.node.op
    if op.name != _BROADCAST or op.operands[0].type.is_vector:
        return False
    maker = op.operands[0].op
    return maker is not None and maker.name == "arith.constant"
