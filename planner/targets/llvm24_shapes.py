"""The constants, masks, broadcasts, transposes and casts that LLVM 24 gets right."""

from __future__ import annotations

from itertools import combinations

from xeplan.models.claims import (
    Claim,
    Not,
    Ordered,
    Quantity,
    all_of,
    any_of,
    equals,
    one_of,
    when,
)
from xeplan.models.compilers import Compiler
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import Shape
from xeplan.models.relations import Merged, RoundsKeepOrder
from xeplan.planner.analysis.constants import constant_strides, is_table
from xeplan.planner.rules.base import Rule, Site
from xeplan.planner.targets.base import Limits


def facts(op: Op, kernel: Kernel, compiler: Compiler) -> dict[str, object]:
    if op.name == "arith.constant" and op.results[0].type.is_vector:
        return {"strided": len(op.results[0].type.shape) <= 2 and bool(constant_strides(op))}
    if op.name == "vector.constant_mask":
        return {"bounds": op.attrs["mask_dim_sizes"]}
    if op.name == "vector.shape_cast":
        return {"of_table": is_table(op.operands[0]) and not _folds_into_broadcasts(kernel, op)}
    return {}


def _folds_into_broadcasts(kernel: Kernel, op: Op) -> bool:
    source, result = op.operands[0].type, op.results[0].type
    users = (user.name for user, _ in kernel.uses(op.results[0]))
    only_adds = result.shape[-len(source.shape) :] == source.shape
    return only_adds and all(name == "vector.broadcast" for name in users)


def _constant(site: Site, rule: Rule) -> None:
    compiler = site.mode.setting.compiler
    splits = compiler.splits_tables or site.attr("splat") or site.attr("strided")
    if site.mode.workgroup and not splits:
        rule.require(
            "target.constant",
            f"{compiler.title} splits a constant over subgroups only if it is a splat, or evenly "
            "spaced indices",
            equals("sg_data", rule.shapes[0]),
        )


def _table(site: Site, rule: Rule) -> None:
    """Each lane extracts at its own position, which xegpu-vector-linearize takes only in 1-D."""
    compiler, rank = site.mode.setting.compiler, len(site.results[0].shape)
    table = not site.attr("splat") if site.name == "arith.constant" else site.attr("of_table")
    if table and rank > 1 and 0 in rule.results and not compiler.tables_of_any_rank:
        rule.require(
            "target.table",
            f"{compiler.title} shares a constant out over lanes only if it is a splat or has one "
            "dimension",
            one_of("lane_count", range(rank), 1, port=rule.results[0]),
            advice="load the table from a buffer, or compute it from 1-D constants with broadcasts",
        )


def _mask(site: Site, rule: Rule) -> None:
    rule.require(
        "target.mask",
        f"{site.mode.setting.compiler.title} lowers {{op}} only with lane_data 1",
        one_of("lane_data", range(len(rule.shapes[0])), 1),
        advice="compare a vector.step with each bound instead",
    )
    shape = rule.shapes[0]
    bounds = site.attr("bounds") if site.name == "vector.constant_mask" else ()
    if site.mode.workgroup or len(bounds) < 2 or 0 in bounds:
        return
    # Blocking gives such a tile one bound of 0, where the verifier wants all or none.
    rule.require(
        "target.mask_tile",
        f"{site.mode.setting.compiler.title} cannot cut {{op}} so that a tile is wholly off",
        all_of(
            *(
                one_of("inst", d, *range(extent - bound + 1, extent + 1))
                for d, (extent, bound) in enumerate(zip(shape, bounds, strict=True))
                if bound < extent
            )
        ),
        advice="use vector.create_mask instead",
    )


def _rounds_in_order(site: Site, rule: Rule) -> None:
    shape, source = rule.shapes[0], site.operands[0].shape
    pairs = list(combinations(range(len(shape)), 2))
    if site.name == "vector.broadcast":
        padded = (1,) * (len(shape) - len(source)) + source
        pairs = [(early, late) for early, late in pairs if padded[early] > 1 and padded[late] == 1]
    else:
        order = site.attr("permutation")
        pairs = [(early, late) for early, late in pairs if order[early] > order[late]]
    if site.mode.workgroup and pairs and not site.mode.setting.compiler.orders_rounds:
        rule.require(
            "target.round_robin",
            f"{site.mode.setting.compiler.title} mixes up the blocks of {{op}} when two "
            "dimensions are round-robin",
            RoundsKeepOrder(pairs=tuple(pairs), shape=shape),
        )


def _broadcast_two_ways(site: Site, rule: Rule) -> None:
    """A block whose added dimensions are all 1 is mistaken for one with the source's dimensions."""
    shape, source = rule.shapes[0], site.operands[0].shape
    added = len(shape) - len(source)
    stretched = [added + d for d, extent in enumerate(source) if extent == 1 < shape[added + d]]
    compiler = site.mode.setting.compiler
    if not source or not 0 < added <= len(stretched) or compiler.two_way_broadcasts:
        return
    # The mistake shifts the dimensions that come before a stretched one.
    shifted = [added + d for d, extent in enumerate(source) if extent > 1]
    shifted = [d for d in shifted if d < stretched[-1]]
    if not shifted:
        return

    def mistaken(quantity: Quantity) -> Claim:
        choices = (
            all_of(
                Not(claim=any_of(*(one_of(quantity, d, 1) for d in chosen))),
                one_of(quantity, [d for d in stretched if d not in chosen], 1),
            )
            for chosen in combinations(stretched, added)
        )
        return all_of(one_of(quantity, range(added), 1), any_of(*choices))

    rule.require(
        "target.broadcast",
        f"where {{op}} both adds and stretches dimensions, {compiler.title} confuses them if a "
        "subgroup or a tile has only one position on the added ones",
        all_of(
            Not(claim=mistaken("sg_data")),
            when(mistaken("inst"), one_of("lane_unit", shifted, 1)),
        ),
        advice="add the dimensions with vector.shape_cast first",
    )


def _shape_cast(site: Site, rule: Rule) -> None:
    if not rule.relations or not isinstance(rule.relations[0], Merged):
        return
    shape, compiler = rule.shapes[0], site.mode.setting.compiler
    splits_early = rule.results[0] == 0 and any(len(g) > 1 for g in rule.relations[0].groups[:-1])
    if splits_early and not compiler.splits_any_dimension:
        rule.refuse(
            "target.early_split",
            f"{compiler.title} can split only the last dimension of {{1}}",
            advice="merge all dimensions with one shape_cast, and split them with a second",
        )
    order = tuple(reversed(range(len(shape))))
    rule.require(
        "target.shape_cast",
        f"{compiler.title} splits and merges dimensions only if subgroups and "
        "lanes are numbered row-major",
        all_of(Ordered(grid="sg", order=order, wrap=shape), Ordered(grid="lane", order=order)),
    )
    if rule.results[0] == 0 and site.mode.workgroup:
        _split_without_replicas(rule, rule.relations[0].groups, compiler)


def _fewer_dimensions(site: Site, rule: Rule) -> None:
    rank = len(site.results[0].shape)
    if rank < len(site.operands[0].shape):
        rule.require(
            "target.single_element",
            f"{site.mode.setting.compiler.title} derives no layout for the source of {{op}} if "
            "it drops a dimension of a tile of one element",
            Not(claim=one_of("inst", range(rank), 1, port=rule.results[0])),
            advice="reduce that dimension instead",
        )


def _split_without_replicas(rule: Rule, groups: tuple[Shape, ...], compiler: Compiler) -> None:
    """The source's grid is the product of a group's, in which replicas would count as owners."""
    shape = rule.shapes[0]
    order = tuple(reversed(range(len(shape))))
    for group in (group for group in groups if len(group) > 1):
        outside = tuple(0 if d in group else extent for d, extent in enumerate(shape))
        rule.require(
            "target.split_replicas",
            f"{compiler.title} splits a dimension of {{1}} only if subgroups share all of its "
            "parts or none",
            any_of(one_of("sg_count", group, 1), Ordered(grid="sg", order=order, wrap=outside)),
        )


LIMITS: Limits = [
    (("arith.constant",), _constant),
    (("vector.create_mask", "vector.constant_mask"), _mask),
    (("arith.constant", "vector.shape_cast"), _table),
    (("vector.transpose", "vector.broadcast"), _rounds_in_order),
    (("vector.broadcast",), _broadcast_two_ways),
    (("vector.shape_cast",), _shape_cast),
    (("vector.shape_cast",), _fewer_dimensions),
]
