"""A kernel's constraints as named Z3 formulas over the fields of its layouts, nothing pruned.

Here a field may take any value that divides its extent, so this covers more than the search's
candidates. "Unsatisfiable" is only ever said of these formulas.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from xeplan.models import limits
from xeplan.models.claims import Constraint
from xeplan.models.families import RuleFamily
from xeplan.models.kernel import Op
from xeplan.models.layout import LANES, SIZE_FIELDS, Shape
from xeplan.models.logic import Truth, every, implies, negate, pick, some
from xeplan.models.numbers import divisors
from xeplan.models.request import Move
from xeplan.models.tiling import Axis, Tiling, same, same_subgroups
from xeplan.planner.conversions.paths import path_in_place, reachable, slm_takes
from xeplan.planner.conversions.routes import slm_taken
from xeplan.planner.network.network import Flow, Network, Node, Pin, Use
from xeplan.planner.targets import target_of
from xeplan.solvers.conflicts import TooLarge, Undecided
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.formula import Script

_TILES = (8, LANES, 32)
# Z3 takes about a gigabyte for so many.
_MOST_LINES = 1_000_000


@dataclass
class Fact:
    """One named constraint of the whole kernel."""

    rule: str
    op: Op
    message: str
    formula: Truth = True
    node: Node | None = None
    # For a pin: which, and on what port.
    pin: tuple[int, Pin] | None = None
    # The operand that it is about, if it is about a value reaching a user.
    use: Use | None = None
    advice: str = ""

    @property
    def family(self) -> RuleFamily:
        return RuleFamily.of(self.rule)


@dataclass
class Encoding:
    """With `only`, just the constraints among those ops are stated."""

    networks: list[Network]
    only: set[Op] | None = None
    # With a deadline, Undecided is raised if that passes or the formula grows too large for Z3.
    deadline: Deadline | None = None
    script: Script = field(default_factory=Script)
    facts: dict[str, Fact] = field(default_factory=dict)
    layouts: list[tuple[Shape, Tiling]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._names: dict[object, str] = {}
        self._count = 0
        blocked: Truth = len(self.networks) == 1 or self.script.boolean("the plan has inst_data")
        for network in self.networks:
            self._mode: Truth = blocked if network is self.networks[-1] else negate(blocked)
            self._network(network)

    @property
    def named(self) -> dict[str, Any]:
        return {name: fact.formula for name, fact in self.facts.items()}

    def _state(self, key: object, fact: Fact, formula: Truth) -> None:
        """Copies of an op, and both modes, share one name for each constraint."""
        if self.deadline and len(self.script.lines) > _MOST_LINES:
            raise TooLarge
        if self.deadline and not self.deadline.left:
            raise Undecided
        if formula is True:
            return
        if key not in self._names:
            name = f"{fact.rule} at {fact.op.line}:{fact.op.column} #{len(self._names)}"
            self._names[key], self.facts[name] = name, fact
        stated = self.facts[self._names[key]]
        stated.formula = stated.formula & implies(self._mode, formula)

    def _tiling(self, network: Network, name: str, shape: Shape) -> Tiling:
        self._count += 1
        subgroups = network.mode.setting.subgroups if network.mode.workgroup else 1
        most, asked, axes = limits.SUBGROUPS if network.mode.workgroup else 1, self._asked, []
        for d, extent in enumerate(shape):
            sizes = divisors(extent)
            # Sizes that do not divide are there so that a conflict can say that they do not.
            domains = Axis(
                {n for n in (*sizes, *asked["sg_layout"]) if n <= most},
                range(1, max(subgroups // 2, 1) + 1) if extent > 1 else [1],
                {*sizes, *_TILES, *asked["sg_data"]} if network.mode.workgroup else [extent],
                {*sizes, *_TILES, *asked["inst_data"]},
                {*divisors(LANES), *asked["lane_layout"]},
                divisors(LANES // 2),
                {*sizes, 2, 4, *asked["lane_data"]},
            )
            axis = Axis(
                *(
                    self.script.integer(f"{name}.{part}[{d}] #{self._count}", values)
                    for part, values in zip(Axis._fields, domains, strict=True)
                )
            )
            axes.append(axis)
            self.script.require(implies(axis.sg_count == 1, axis.sg_stride == 1))
            self.script.require(implies(axis.lane_count == 1, axis.lane_stride == 1))
        self.layouts.append((shape, tuple(axes)))
        return tuple(axes)

    def _node(
        self, network: Network, node: Node, first: Tiling | None = None, when: Truth = True
    ) -> list[Tiling]:
        """State a node's constraints. A recomputed one is given the layout asked of it."""
        shapes = list(zip(node.names, node.rule.shapes, strict=True))[first is not None :]
        ports = ([first] if first else []) + [self._tiling(network, v.name, s) for v, s in shapes]
        pins = iter(node.pins)
        for constraint in (*node.rule.constraints, *(node.extras if first is None else ())):
            pin = next(pins, None) if constraint.rule == "pin" else None
            if not constraint.last_resort:
                self._constraint(
                    node, constraint, pin, implies(when, constraint.claim.holds(ports))
                )
        for use in node.uses:
            maker = network.recomputed.get(use.value)
            if maker and self._wanted(maker.op):
                self._node(network, maker, ports[use.port], when)
        return ports

    def _constraint(self, node: Node, constraint: Constraint, pin: Any, formula: Truth) -> None:
        told = node.describe(constraint)
        fact = Fact(told.rule, node.op, told.message, node=node, pin=pin, advice=told.advice)
        self._state((node.op, told.rule, told.message), fact, formula)

    def _wanted(self, op: Op) -> bool:
        return self.only is None or op in self.only

    def _network(self, network: Network) -> None:
        nodes = [node for node in network.nodes if self._wanted(node.op)]
        pinned = {pin.layout for node in nodes for _, pin in node.pins}
        self._asked = {
            name: {n for pin in pinned for n in pin.effective(name) or ()} for name in SIZE_FIELDS
        }
        ports = {node: self._node(network, node) for node in nodes}
        usage = [
            node.rule.work(ports[node]).get("slm_bytes", 0)
            for node in nodes
            if node.site.name.endswith("reduction")
        ]
        for flow in network.flows:
            if flow.node in ports:
                usage += self._flow(network, flow, ports)
        for coupling in network.couplings:
            if coupling.barrier is None and coupling.first in ports and coupling.second in ports:
                a, b, line = (
                    ports[coupling.first][0],
                    ports[coupling.second][0],
                    coupling.first.op.line,
                )
                if coupling.subgroups_only:
                    rule, holds = "race.same_subgroup", same_subgroups(a, b)
                    message = (
                        "not all subgroups would reach a barrier between this access and the one "
                        f"on line {line}, so each element must stay with its subgroup"
                    )
                else:
                    rule, holds = "descriptor.shared", same(a, b)
                    message = (
                        f"this access shares its descriptor with the one on line {line}, and a "
                        "descriptor that is passed in or chosen at run time has one layout"
                    )
                self._state(
                    (coupling.first.op, coupling.second.op, rule),
                    Fact(rule, coupling.second.op, message),
                    holds,
                )
        budget, own = network.mode.setting.slm_bytes, network.own_slm
        message = f"a workgroup has {budget:,} bytes of SLM for conversions and reductions"
        if own:
            message += f", and the kernel's own buffers take {own:,} of them"
        advice = "use smaller tiles, or fewer values in different layouts"
        fact = Fact("budget.slm", network.kernel.function, message, advice=advice)
        self._state("budget", fact, self.script.at_most(budget - own, usage))

    def _flow(self, network: Network, flow: Flow, ports: dict[Node, list[Tiling]]) -> list[Any]:
        edge, setting, value = flow.edge, network.mode.setting, flow.value.name
        target, start = target_of(setting.compiler), ports[flow.node][flow.port]
        earlier: list[tuple[Tiling, Truth]] = []
        usage = []
        for use in (use for use in flow.uses if use.node in ports):
            self._count += 1
            end, path = (
                ports[use.node][use.port],
                f"{value} to {use.op.line}:{use.op.column} #{self._count}",
            )
            lanes = bool(target.lane_cases(edge)) and self.script.boolean(f"{path} by lanes")
            slm = slm_takes(edge) and self.script.boolean(f"{path} by SLM")
            holds = reachable(edge, start, end, lanes, slm)
            if flow.repeatable:
                repeats = self.script.boolean(f"{path} by a second load")
                repeat = self._node(network, flow.node, None, repeats)[0]
                in_place = path_in_place(edge, repeat, end).holds
                holds |= repeats & same_subgroups(repeat, end) & in_place
            self._conversion(network, flow, use, holds, {"lane": lanes, "slm": slm})
            if slm is not False:
                shared = some(used & same(other, end) for other, used in earlier)
                usage.append(pick(every([slm, negate(shared)]), slm_taken(edge), 0))
                earlier.append((end, slm))
        return usage

    def _conversion(
        self, network: Network, flow: Flow, use: Use, holds: Truth, used: dict[Move, Truth]
    ) -> None:
        setting, value = network.mode.setting, f"`{flow.value.name}`"
        how = f"as it is, or through a conversion that {setting.compiler.title} lowers"
        advice = (
            f"store {value} to scratch memory that no other {setting.level} uses, and load it "
            "again after a gpu.barrier that every subgroup reaches"
        )
        sentences = {"conversion.lowers": (f"`{use.op.name}` gets {value} {how}", advice, holds)}
        if flow.edge.forbid != setting.forbid:
            moved = used["lane"] | used["slm"]
            sentences["question"] = (f"suppose that {value} is not converted", "", negate(moved))
        if flow.edge.divergent:
            text = f"not all subgroups compute the same {value}, so they cannot exchange it"
            advice = f"compute {value} where every subgroup runs, and without their ids"
            if not network.mode.workgroup:
                text = f"not all subgroups reach {value}, so no barrier can order its exchange"
                advice = "take it out of the branch or loop that depends on a subgroup's id"
            sentences["race.divergent"] = (text, advice, negate(used["slm"]))
        for rule, (text, advice, formula) in sentences.items():
            key = (use.op, use.operand, flow.written is not None, rule)
            fact = Fact(rule, use.op, text, node=use.node, use=use, advice=advice)
            self._state(key, fact, formula)
        for kind in sorted(setting.forbid):
            between = "lanes" if kind == "lane" else "subgroups through SLM"
            text = f"`--forbid {kind}` rules out moving data between {between}"
            fact = Fact(f"forbid.{kind}", network.kernel.function, text)
            self._state(kind, fact, negate(used[kind]))
