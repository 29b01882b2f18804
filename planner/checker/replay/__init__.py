"""LLVM 24's layout passes, replayed on a kernel whose anchors have all their fields.

That compiler derives the layouts of other ops anew at each level, and mends conflicts by itself.
So what is written does not say what runs. The replay finds out, and judges that by its owners.
"""

from xeplan.planner.checker.context import Context
from xeplan.planner.checker.replay.arrays import check_arrays
from xeplan.planner.checker.replay.cleaning import pruned, simplified, swept
from xeplan.planner.checker.replay.graph import ReplayFault, merged, nodes_of, without_dead
from xeplan.planner.checker.replay.lanes import check_lanes
from xeplan.planner.checker.replay.propagation import propagate
from xeplan.planner.checker.replay.subgroups import to_subgroups
from xeplan.planner.checker.replay.tiles import to_tiles
from xeplan.planner.checker.replay.unread import check_originals, check_unread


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
    try:
        nodes = nodes_of(cx)
        # The pipeline starts with CSE. At subgroup level, blocking runs ahead of it.
        cleaned = cx.workgroup or not cx.blocked
        check_unread(cx, nodes, cleaned)
        nodes = merged(nodes) if cleaned else without_dead(nodes)
        if cx.workgroup:
            nodes, conflicts = propagate(cx, nodes, "sg")
            if conflicts:
                check_originals(nodes)
            nodes = swept(cx.kernel, swept(cx.kernel, to_subgroups(cx, nodes)))
        if cx.blocked:
            nodes, _ = propagate(cx, nodes, "inst")
            nodes = to_tiles(cx, simplified(cx.kernel, nodes))
            nodes = merged(pruned(cx.kernel, nodes), hoisted=True)
        nodes, conflicts = propagate(cx, nodes, "lane")
        check_arrays(cx, nodes)
        if conflicts:
            for node in nodes:
                node.mark = node.results[0].layout if node.results else None
            nodes, _ = propagate(cx, merged(nodes, hoisted=True), "lane")
    except ReplayFault as fault:
        cx.error(fault.op, fault.message)
    else:
        check_lanes(cx, nodes)
