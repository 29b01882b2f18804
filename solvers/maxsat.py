"""Z3's MaxSAT chooses among the candidates that pruning has left."""

from collections import defaultdict
from collections.abc import Iterable

import networkx as nx
import numpy as np
import z3

from xeplan.solvers import engine
from xeplan.solvers.conflicts import true_names
from xeplan.solvers.problem import INF, Costs, Deadline, Indices, Problem, Solution
from xeplan.solvers.watchdog import in_time

# Z3's work per core grows with the whole instance, so independent parts go in small batches.
_BATCH_NODES = 150
_MOST_PAIRS = 1_500_000


def choose(
    problem: Problem, keep: list[Indices], deadline: Deadline
) -> tuple[Solution | None, bool]:
    """The best solution found among `keep`, and whether it is proven best, or none to exist."""
    choice = [int(candidates[0]) for candidates in keep]
    far: set[tuple[int, int]] = set()
    proven = True
    for nodes, links in _batches(problem, keep):
        pairs = sum(
            len(keep[link.source.node]) * len(keep[node])
            for link in (problem.links[number] for number in links)
            for node, _ in link.users
        )
        if pairs > _MOST_PAIRS:
            return None, False
        encoding = _Encoding(problem, keep, nodes, links)
        true, settled = _solve(encoding.lines, deadline)
        if true is None:
            return None, settled
        proven &= settled
        for node in nodes:
            choice[node] = next(int(x) for x in keep[node] if f"x{node}_{x}" in true)
        far |= {place for name, place in encoding.far.items() if name in true}
    solution = problem.evaluate(tuple(choice), frozenset(far) if problem.budget < INF else None)
    if solution.cost == INF or solution.drawn > problem.budget:
        return None, proven
    return solution, proven


def _batches(problem: Problem, keep: list[Indices]) -> Iterable[tuple[list[int], list[int]]]:
    """Nodes that have a choice, and their links, in groups that no link or budget joins."""
    if problem.budget < INF:
        yield list(range(len(keep))), list(range(len(problem.links)))
        return
    parts = nx.utils.UnionFind(node for node, left in enumerate(keep) if len(left) > 1)
    open_nodes = [[n for n, _ in link.terminals if len(keep[n]) > 1] for link in problem.links]
    for joined in open_nodes:
        parts.union(*joined)
    links_at = defaultdict(list)
    for number, joined in enumerate(open_nodes):
        if joined:
            links_at[joined[0]].append(number)
    ordered = sorted(sorted(part) for part in parts.to_sets())
    nodes: list[int] = []
    for part in ordered:
        nodes += part
        if len(nodes) >= _BATCH_NODES or part is ordered[-1]:
            yield nodes, [number for node in nodes for number in links_at[node]]
            nodes = []


class _Encoding:
    """One Boolean per candidate, and one soft literal per cost level, as SMT-LIB text."""

    def __init__(
        self, problem: Problem, keep: list[Indices], nodes: list[int], links: list[int]
    ) -> None:
        self.lines: list[str] = []
        self.far: dict[str, tuple[int, int]] = {}
        self._keep, self._open, self._names = keep, set(nodes), 0
        self._budgeted = problem.budget < INF
        self._draws: list[tuple[int, str]] = []
        for node in nodes:
            names = [f"x{node}_{x}" for x in keep[node]]
            self.lines += [f"(declare-const {name} Bool)" for name in names]
            listed = " ".join(names)
            self.lines.append(f"(assert (or {listed})) (assert ((_ at-most 1) {listed}))")
            self._charge(names, problem.costs[node][keep[node]], "true", relative=True)
            if self._budgeted and node in problem.draws:
                self._draws += zip(map(int, problem.draws[node][keep[node]]), names, strict=True)
        for number in links:
            self._link(problem, number)
        if draws := [draw for draw in self._draws if draw[0]]:
            sizes, takers = (" ".join(map(str, column)) for column in zip(*draws, strict=True))
            self.lines.append(f"(assert ((_ pble {int(problem.budget)} {sizes}) {takers}))")

    def _fresh(self) -> str:
        self._names += 1
        self.lines.append(f"(declare-const t{self._names} Bool)")
        return f"t{self._names}"

    def _shown(self, terminals: Iterable[tuple[int, Indices]]) -> tuple[Indices, list[str]]:
        """The keys that the terminals can show, each with the condition that one does."""
        showing = defaultdict(list)
        for node, keys in terminals:
            for x in self._keep[node]:
                showing[int(keys[x])].append(f"x{node}_{x}" if node in self._open else "true")
        conditions = []
        for names in showing.values():
            conditions.append(names[0] if len(names) == 1 else self._fresh())
            if len(names) > 1:
                self.lines.append(f"(assert (= {conditions[-1]} (or {' '.join(names)})))")
        return np.array(list(showing)), conditions

    def _link(self, problem: Problem, number: int) -> None:
        link = problem.links[number]
        (sources, shown), (targets, wanted) = self._shown([link.source]), self._shown(link.users)
        near, far = link.price.table(sources, targets)
        # One user wants one key, so its keys can share their soft literals.
        shared: dict[float, str] | None = {} if len(link.users) == 1 else None
        for at, condition in enumerate(wanted):
            if self._budgeted and link.size and (far[:, at] < near[:, at]).any():
                goes = self._fresh()
                self.far[goes] = (number, int(targets[at]))
                self._draws.append((link.size, goes))
                self._charge(shown, far[:, at], f"(and {condition} {goes})", shared)
                self._charge(shown, near[:, at], f"(and {condition} (not {goes}))", shared)
            else:
                self._charge(shown, np.minimum(near[:, at], far[:, at]), condition, shared)

    def _charge(
        self,
        options: list[str],
        costs: Costs,
        when: str,
        levels: dict[float, str] | None = None,
        relative: bool = False,
    ) -> None:
        """If `when` holds, pay the cost of whichever option does. Exactly one option holds."""
        levels = {} if levels is None else levels
        by_cost = defaultdict(list)
        least = costs.min() if relative and costs.min() < INF else 0.0
        for option, cost in zip(options, (costs - least).tolist(), strict=True):
            by_cost[cost].append(option)
        if by_cost.pop(INF, None):
            allowed = " ".join(option for group in by_cost.values() for option in group)
            self.lines.append(f"(assert (or (not {when}) {allowed}))")
        for cost, group in by_cost.items():
            if cost and cost not in levels:
                levels[cost] = self._fresh()
                self.lines.append(f"(assert-soft (not {levels[cost]}) :weight {int(cost)})")
            if cost:
                self.lines.append(
                    f"(assert (=> (and {when} (or {' '.join(group)})) {levels[cost]}))"
                )


def _solve(lines: list[str], deadline: Deadline) -> tuple[set[str] | None, bool]:
    """The true Booleans of the best model, and whether Z3 finished."""
    optimizer = engine.optimizer()
    optimizer.from_string("\n".join(lines))
    verdict = in_time(optimizer.check, optimizer.ctx, deadline)
    if verdict != z3.sat:
        return None, verdict == z3.unsat
    return true_names(optimizer.model()), True
