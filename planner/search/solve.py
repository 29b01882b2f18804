"""Solve one kernel: every mode, then the last resorts, then Z3's verdict."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import Shape, dimensions
from xeplan.models.logic import every
from xeplan.models.report import Status
from xeplan.models.request import Setting
from xeplan.models.tiling import Axis, Tiling
from xeplan.planner.formulate.build import build_networks
from xeplan.planner.formulate.encoding import Encoding, Fact
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.network.network import Network
from xeplan.planner.search.search import Found, Search
from xeplan.planner.targets import target_of
from xeplan.solvers.conflicts import Conflicts, Undecided, satisfiable
from xeplan.solvers.consistency import wiped_out
from xeplan.solvers.formula import Script
from xeplan.solvers.optimise import Outcome
from xeplan.solvers.problem import INF, Deadline

# Of several conflicts, prefer one that keeps the user's own requests and the plainest rules.
_KEEP_LAST = ("layout.", "block.width", "block.height", "block.lanes", "pin")


@dataclass
class Solved:
    networks: list[Network]
    status: Status
    found: Found | None = None
    # By how much a cheaper plan could undercut this one.
    gap: int = 0
    # When unsatisfiable: the names of a minimal conflict in `encoding`.
    encoding: Encoding | None = None
    conflict: list[Fact] = field(default_factory=list)
    reason: str = ""

    def headline(self) -> Diagnostic:
        """One line that stands alone: the op at fault, and the rule that it runs into."""
        fact = min(reversed(self.conflict), key=_telling)
        pins = [other for other in self.conflict if other.rule == "pin" and other is not fact]
        op = pins[-1].op if pins else fact.op
        name = self.networks[0].kernel.symbol
        if op.name.endswith(".func"):
            return op.diagnostic("error", f"no plan for `{name}`: {fact.message}")
        node = (pins[-1] if pins else fact).node
        shape = node.rule.shapes[0] if node and node.op is op and not node.scalar else ()
        kind = f" of {dimensions(shape)}" * bool(shape) + " elements" * (len(shape) == 1)
        as_pinned = " as pinned" * bool(pins)
        reason = fact.message
        if fact.rule == "conversion.lowers" and fact.use:
            setting = self.networks[0].mode.setting
            target = target_of(setting.compiler)
            reason = (
                f"no conversion of `{fact.use.value.name}` that {setting.compiler.title} lowers "
                "will do; "
                f"there, {target.converts(setting.compiler)}"
            )
        return op.diagnostic("error", f"no layout for `{op.name}`{kind}{as_pinned}: {reason}")


def _telling(fact: Fact) -> int:
    """Which member of a conflict says most by itself."""
    order: tuple[str, ...]
    order = ("budget", "surface", "race", "forbid", "target", "llvm22", "main", "conversion")
    order += ("block", "dpas")
    general = {"layout": 2, "pin": 3}.get(family := fact.rule.partition(".")[0], 1)
    return order.index(family) if family in order else len(order) + general


def solve(
    kernel: Kernel, setting: Setting, requested: Requested, deadline: Deadline, prove: bool = True
) -> Solved:
    """Without `prove`, a search that finds nothing ends as unknown, and quickly."""
    networks = build_networks(kernel, setting, requested)
    outcome, searches = best_plan(networks, deadline)
    if outcome.best is None and outcome.bound == INF and prove:
        try:
            verdict = _verdict(networks, searches, deadline)
        except Undecided:
            return Solved(networks, "unknown", reason=_undecided(outcome, setting, timed_out=True))
        if isinstance(verdict, Solved):
            return verdict
        outcome, _ = best_plan(networks, deadline, verdict)
    if outcome.best is None:
        return Solved(networks, "unknown", reason=_undecided(outcome, setting, not deadline.left))
    certify(outcome.best)
    gap = int(outcome.best.cost - outcome.bound) if not outcome.proven else 0
    return Solved(networks, "feasible" if gap else "optimal", outcome.best, gap)


def _undecided(outcome: Outcome[Found], setting: Setting, timed_out: bool) -> str:
    reason = "the search found no plan, and could not prove that there is none"
    if timed_out:
        reason = "the time limit came before any plan or proof"
    if outcome.excess:
        reason += (
            f"; every plan that was found is over the SLM budget of {setting.slm_bytes:,} bytes, "
            f"the leanest by {outcome.excess:,}"
        )
    return reason


def best_plan(
    networks: list[Network], deadline: Deadline, hints: list[tuple[Shape, Tiling]] | None = None
) -> tuple[Outcome[Found], list[Search]]:
    """The best over all modes; with last resorts only if there is no plan without."""
    for last_resort in (False, True):
        searches = [Search(network, last_resort, hints or ()) for network in networks]
        outcomes = [search.finish(*search.relaxed(deadline), deadline) for search in searches]
        plans = [outcome.best for outcome in outcomes if outcome.best]
        outcome = Outcome(
            min(plans, key=lambda plan: plan.cost, default=None),
            min(o.bound for o in outcomes),
            min((o.excess for o in outcomes if o.excess), default=0),
        )
        if outcome.best or outcome.bound < INF:
            break
    return outcome, searches


def _suspects(searches: list[Search]) -> list[set[Op] | None]:
    """Sets of ops in which to look for a conflict, the whole kernel last."""
    ops: set[Op] = set()
    for search in searches:
        nodes, recomputed = search.network.nodes, search.network.recomputed
        empty = [at for at, table in enumerate(search.tables) if not len(table)]
        suspects = empty[:1] or (search.coarse and wiped_out(search.coarse))
        if not suspects:
            return [None]
        pending = [nodes[at] for at in suspects]
        while pending:
            node = pending.pop()
            ops.add(node.op)
            pending += (recomputed[use.value] for use in node.uses if use.value in recomputed)
    return [ops, None]


def _verdict(
    networks: list[Network], searches: list[Search], deadline: Deadline
) -> Solved | list[tuple[Shape, Tiling]]:
    """A minimal conflict; or, if Z3 finds a plan outside the candidates, its layouts."""
    for only in _suspects(searches):
        encoding = Encoding(networks, only)
        conflicts = Conflicts(encoding.script, encoding.named, deadline)
        names = sorted(encoding.facts, key=lambda name: _keep_rank(encoding.facts[name]))
        if (core := conflicts.minimal(names)) is not None:
            facts = [fact for name, fact in encoding.facts.items() if name in core]
            return Solved(networks, "unsatisfiable", encoding=encoding, conflict=facts)
    values = iter(conflicts.values([x for _, t in encoding.layouts for axis in t for x in axis]))
    return [
        (shape, tuple(Axis(*(next(values) for _ in axis)) for axis in tiling))
        for shape, tiling in encoding.layouts
    ]


def _keep_rank(fact: Fact) -> int:
    return next((at + 1 for at, start in enumerate(_KEEP_LAST) if fact.rule.startswith(start)), 0)


def certify(found: Found) -> None:
    """Have Z3 confirm the rules' formulas on the chosen layouts, apart from the enumeration."""
    network = found.search.network
    chosen = frozenset(
        (found.search.recipes[node], tuple(ports))
        for node, ports in zip(network.nodes, found.ports, strict=True)
    )
    script, truths = Script(), []
    variables: dict[int, object] = {}

    def variable(value: int) -> object:
        if value not in variables:
            variables[value] = script.integer(f"the field {value}", (value, value + 1))
            script.require(variables[value] == value)
        return variables[value]

    for recipe, ports in chosen:
        terms = [tuple(Axis(*map(variable, axis)) for axis in tiling) for tiling in ports]
        constraints = (*recipe.rule.constraints, *recipe.extras)
        truths += [c.claim.holds(terms) for c in constraints if not c.last_resort]
    if not satisfiable(script, every(truths)):
        raise AssertionError("Z3 rejects a plan that enumeration accepted")
