"""When the search finds no plan: Z3's minimal conflict, or a plan outside the candidates."""

from __future__ import annotations

from dataclasses import dataclass

from xeplan.models.families import RuleFamily
from xeplan.models.kernel import Op
from xeplan.models.layout import Shape
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.formulate.encoding import Encoding, Fact
from xeplan.planner.search.search import Search
from xeplan.solvers.conflicts import Conflicts
from xeplan.solvers.consistency import wiped_out
from xeplan.solvers.deadline import Deadline


@dataclass(frozen=True)
class Z3Verdict:
    """Either facts that cannot hold together, or the layouts of a plan."""

    conflict: list[Fact]
    layouts: list[tuple[Shape, Tiling]]


def verdict_on(searches: list[Search], deadline: Deadline) -> Z3Verdict:
    """Raises Undecided if time runs out, or the formula grows too large."""
    for only in _suspects(searches, deadline):
        # Z3 cannot be stopped while it reads a formula, which takes twice as long as making it.
        encoding = Encoding([search.network for search in searches], only, deadline.share(0.3))
        conflicts = Conflicts(encoding.script, encoding.named, deadline)
        names = sorted(encoding.facts, key=lambda name: _keep_rank(encoding.facts[name]))
        if (core := conflicts.minimal(names)) is not None:
            return Z3Verdict([fact for name, fact in encoding.facts.items() if name in core], [])
    values = iter(conflicts.values([x for _, t in encoding.layouts for axis in t for x in axis]))
    layouts = [
        (shape, tuple(Axis(*(next(values) for _ in axis)) for axis in tiling))
        for shape, tiling in encoding.layouts
    ]
    return Z3Verdict([], layouts)


def _suspects(searches: list[Search], deadline: Deadline) -> list[set[Op] | None]:
    """Sets of ops in which to look for a conflict, the whole kernel last."""
    ops: set[Op] = set()
    for search in searches:
        nodes, recomputed = search.network.nodes, search.network.recomputed
        empty = [at for at, table in enumerate(search.domains.tables) if not len(table)]
        suspects = empty[:1] or (search.coarse and wiped_out(search.coarse, deadline.share(0.3)))
        if not suspects:
            return [None]
        pending = [nodes[at] for at in suspects]
        while pending:
            node = pending.pop()
            ops.add(node.op)
            pending += (recomputed[use.value] for use in node.uses if use.value in recomputed)
    return [ops, None]


def _keep_rank(fact: Fact) -> int:
    """Of several conflicts, prefer one with the user's own requests and the plainest rules."""
    kept = (RuleFamily.LAYOUT, "block.width", "block.height", "block.lanes", RuleFamily.PIN)
    return next((at + 1 for at, what in enumerate(kept) if what in (fact.family, fact.rule)), 0)
