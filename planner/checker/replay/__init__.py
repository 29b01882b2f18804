"""LLVM 24's layout passes, replayed on a kernel whose anchors have all their fields.

That compiler derives the layouts of other ops anew at each level, and mends conflicts by itself.
So what is written does not say what runs. The replay finds out, and judges that by its owners.
"""

from collections.abc import Set
from dataclasses import replace

from xeplan.models.kernel import Value
from xeplan.planner.checker.context import Context
from xeplan.planner.checker.replay.arrays import check_arrays
from xeplan.planner.checker.replay.cleaning import pruned, simplified, swept
from xeplan.planner.checker.replay.graph import ReplayFault, merged, nodes_of, without_dead
from xeplan.planner.checker.replay.lanes import check_lanes
from xeplan.planner.checker.replay.metadata import lost_fault, lost_values
from xeplan.planner.checker.replay.propagation import propagate
from xeplan.planner.checker.replay.subgroups import to_subgroups
from xeplan.planner.checker.replay.tiles import to_tiles
from xeplan.planner.checker.replay.unread import check_originals, check_unread, with_cause


def can_replay(cx: Context) -> bool:
    """Whether the compiler derives this kernel's layouts as LLVM 24 does."""
    compiler = cx.compiler
    later = (
        compiler.keeps_reduction_lanes
        or compiler.splits_any_dimension
        or compiler.two_way_broadcasts
    )
    earlier = not compiler.stacks_arrays and any(v.type.array_length > 1 for v in cx.kernel.values)
    return compiler.propagates_layouts and not later and not earlier


def replay(cx: Context) -> None:
    lost = lost_values(cx.kernel)
    _replay(cx, lost.keys())
    if lost and cx.failed:
        # The fault shows far from its cause, so see whether constants would cure it.
        cured = replace(cx, diagnostics={}, slm={}, unasked=[])
        _replay(cured, set())
        value, control = next(iter(lost.items()))
        if not cured.failed:
            cured.error(control, lost_fault(value, control))
        cx.diagnostics = cured.diagnostics


def _replay(cx: Context, lost: Set[Value]) -> None:
    """Only the first layout run loses values, as it leaves constants in their place."""
    try:
        nodes = nodes_of(cx)
        # The pipeline starts with CSE. At subgroup level, blocking runs ahead of it.
        cleaned = cx.workgroup or not cx.blocked
        check_unread(cx, nodes, cleaned)
        nodes = merged(nodes) if cleaned else without_dead(nodes)
        if cx.workgroup:
            nodes, conflicts = propagate(cx, nodes, "sg", lost)
            if conflicts:
                check_originals(nodes)
            nodes = swept(cx.kernel, swept(cx.kernel, to_subgroups(cx, nodes)))
        if cx.blocked:
            nodes, _ = propagate(cx, nodes, "inst", set() if cx.workgroup else lost)
            nodes = to_tiles(cx, simplified(cx.kernel, nodes))
            nodes = merged(pruned(cx.kernel, nodes), hoisted=True)
        nodes, conflicts = propagate(cx, nodes, "lane", set() if cx.blocked else lost)
        check_arrays(cx, nodes)
        if conflicts:
            for node in nodes:
                node.mark = node.results[0].layout if node.results else None
            nodes, _ = propagate(cx, merged(nodes, hoisted=True), "lane")
    except ReplayFault as fault:
        cx.error(fault.op, with_cause(cx, fault))
    else:
        check_lanes(cx, nodes)
