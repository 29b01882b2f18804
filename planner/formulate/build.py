"""Build a kernel's network: a rule for each op, with its pins and what its surroundings add."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from itertools import pairwise
from typing import get_args

import xeplan.planner.rules  # noqa: F401  (registers the rules)
from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.models.layout import AnyLayout
from xeplan.models.request import Move
from xeplan.models.types import Type
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.control import Control, carried
from xeplan.planner.analysis.descriptors import descriptor_of, families
from xeplan.planner.analysis.hazards import Hazards, find_hazards
from xeplan.planner.analysis.instructions import price_facts
from xeplan.planner.conversions.paths import can_exchange
from xeplan.planner.formulate.context import constrain
from xeplan.planner.formulate.held import held_values
from xeplan.planner.formulate.pins import Place, Requested, attribute_name, keep
from xeplan.planner.network.edge import Edge
from xeplan.planner.network.network import Coupling, Flow, Network, Node, Pin, Use
from xeplan.planner.rules.attributes import OpAttribute
from xeplan.planner.rules.base import RULES, Mode, Rule, Site
from xeplan.planner.rules.grammar import add_grammar
from xeplan.planner.targets import target_of

_RULE_ATTRS = get_args(OpAttribute)
# A longer computation from constants is worth converting, and is searched like any other.
_MOST_RECOMPUTED_OPS = 96
_CONVERT = "xegpu.convert_layout"
_MOVES: frozenset[Move] = frozenset(("lane", "slm"))


def _rule_at(site: Site) -> Rule:
    rule = RULES[site.name](site)
    add_grammar(site, rule)
    target_of(site.mode.setting.compiler).add_limits(site, rule)
    return rule


def build_network(
    kernel: Kernel, mode: Mode, requested: Requested, searched: Container[Op] = ()
) -> Network:
    """The cheap ops in `searched` get a node like any other, and are not recomputed."""
    return _Builder(kernel, mode, requested, searched).build()


class _Builder:
    def __init__(
        self, kernel: Kernel, mode: Mode, requested: Requested, searched: Container[Op] = ()
    ) -> None:
        self.kernel, self.mode, self.requested, self.searched = kernel, mode, requested, searched
        self.target, self.control = target_of(mode.setting.compiler), Control(kernel, mode.setting)
        addresses = addresses_of(kernel, mode.setting)
        hazards = Hazards()
        if mode.workgroup:
            hazards = find_hazards(kernel, self.control, addresses, mode.setting.subgroups)
        self.network = Network(kernel, mode, self.control, addresses, hazards, families(kernel))
        self.facts, self.place = self.target.facts(kernel, mode), self.target.place(kernel, mode)
        self.sizes: dict[Value, int] = {}
        self.written: list[tuple[Node, Node]] = []

    def build(self) -> Network:
        network = self.network
        for argument in self.kernel.body.arguments:
            if argument.type.is_vector:
                network.nodes.append(self._carrier(self.kernel.function, [], [argument]))
        racing = {race.second for race in network.hazards.unguardable}
        for op in self.kernel.ops:
            if op.regions and op.name not in RULES:
                groups = [group for group in carried(op) if group[1][0].type.is_vector]
                network.nodes += [self._carrier(op, feeds, names) for feeds, names in groups]
            elif op.name == _CONVERT:
                self._conversion(op)
            elif op.name in RULES or is_elementwise(op.name):
                self._op(op)
            elif op in racing:
                network.nodes.append(self._node(op, "scalar", op.operands, op.results))
        for node in (*network.nodes, *network.recomputed.values()):
            subgroups = node.site.subgroups if self.mode.workgroup else None
            for port, pin in node.pins:
                shape = node.rule.shapes[port]
                if node.descriptor and len(shape) > len(node.descriptor.type.shape):
                    pin = replace(pin, layout=_with_block_number(pin.layout))
                node.extras.append(self.mode.memo(keep, pin, node.op.name, port, shape, subgroups))
        self._couplings()
        self._flows()
        constrain(network)
        network.held = list(held_values(network))
        return network

    def _node(self, op: Op, name: str, operands: list[Value], results: list[Value]) -> Node:
        attrs = {key: op.attrs[key] for key in _RULE_ATTRS if key in op.attrs}
        attrs |= self.facts.get(op, {}) | price_facts(op, self.kernel, self.mode.setting)
        if name.endswith("strided_slice"):
            attrs["offsets"] = op.attrs["offsets"]
        elif name.endswith("reduction"):
            attrs["needs_barrier"] = self.control.needs_barrier(op)
        elif name == "xegpu.load_nd" and self.mode.setting.compiler.folds_lane_data:
            pins = self._pins(op, "layout") + self._value_pins(results[0])
            if any(pin.layout.flatten()[0].lane_data for pin in pins):
                attrs["may_unpack"] = True
        context = self.control.at(op)
        first, end = context.ranged.attrs["sg_id_range"] if context.ranged else (0, 64)
        subgroups = min(end - first, self.mode.setting.subgroups) if self.mode.workgroup else 1
        types = (tuple(_bare(value.type) for value in values) for values in (operands, results))
        site = Site(name, next(types), next(types), tuple(attrs.items()), self.mode, subgroups)
        rule, descriptor = self.mode.memo(_rule_at, site), descriptor_of(op)
        named = {port: operands[at] for at, port in reversed(rule.operands.items())}
        named |= {port: results[at] for at, port in rule.results.items()}
        names = [named.get(port) or descriptor or operands[0] for port in range(len(rule.shapes))]
        defines = {results[at]: port for at, port in rule.results.items()}
        node = Node(op, site, rule, max(context.executions, 1), defines, names, descriptor)
        node.pins = [(port, pin) for v, port in defines.items() for pin in self._value_pins(v)]
        return node

    def _op(self, op: Op) -> None:
        name = op.name if op.name in RULES else "elementwise"
        if not descriptor_of(op) and not any(v.type.is_vector for v in (*op.operands, *op.results)):
            if "unlowered" not in self.facts.get(op, ()):
                return
            name = "scalar"
        node = self._node(op, name, op.operands, op.results)
        for at, port in node.rule.operands.items():
            node.uses.append(Use(node, port, op, at, op.operands[at]))
            node.pins += [(port, pin) for pin in self._pins(op, f"layout_operand_{at}")]
        for attribute, port in node.rule.attributes.items():
            node.pins += [(port, pin) for pin in self._pins(op, attribute)]
        node.pins = list({(port, pin.layout): (port, pin) for port, pin in node.pins}.values())
        inputs = {use.value for use in node.uses}
        size = 1 + sum(self.sizes.get(value, _MOST_RECOMPUTED_OPS) for value in inputs)
        if node.rule.recomputable and size <= _MOST_RECOMPUTED_OPS and op not in self.searched:
            self.sizes[op.results[0]] = size
            # The compiler hoists it out of every loop in which its operands stay the same.
            node.executions = max(map(self._changes, op.operands), default=1)
            self.network.recomputed[op.results[0]] = node
        else:
            self.network.nodes.append(node)

    def _changes(self, value: Value) -> int:
        if value in self.network.recomputed:
            return self.network.recomputed[value].executions
        return 1 if value.constant is not None else max(self.control.at(value).executions, 1)

    def _carrier(self, op: Op, feeds: list[tuple[Op, int]], names: list[Value]) -> Node:
        node = self._node(op, "carried", [], names)
        node.uses = [Use(node, 0, user, at, user.operands[at]) for user, at in feeds]
        return node

    def _conversion(self, op: Op) -> None:
        """A written conversion is two pinned nodes; one, if it only pins a value's layout."""
        if not op.results[0].type.is_vector:
            return
        target = self._carrier(op, [(op, 0)], op.results)
        target.pins += [(0, pin) for pin in self._pins(op, "target_layout")]
        if "input_layout" in op.attrs:
            source = Node(op, target.site, target.rule, target.executions, {}, op.operands)
            source.pins = [(0, pin) for pin in self._pins(op, "input_layout")]
            source.uses, target.uses = [Use(source, 0, op, 0, op.operands[0])], []
            self.network.nodes.append(source)
            self.written.append((source, target))
        self.network.nodes.append(target)

    def _pins(self, op: Op, attribute: str) -> list[Pin]:
        descriptor = descriptor_of(op) if attribute == "layout" else None
        layout = op.attrs.get(attribute) or (descriptor.type.layout if descriptor else None)
        places: list[Place] = [(op, attribute)]
        if attribute.startswith("layout_operand"):
            places += [(op, "layout"), *op.results]
        elif attribute in ("layout", "layout_cd", "target_layout"):
            places += op.results
        name = attribute_name(op, attribute)
        return self._kept(op, attribute, layout, places, name) + self._asked(places[0])

    def _value_pins(self, value: Value) -> list[Pin]:
        attribute = f"layout_result_{value.index}"
        if value.op is None or value.block:
            return self._asked(value)
        layout = value.op.attrs.get(attribute)
        return self._kept(value.op, attribute, layout, [value], value.name) + self._asked(value)

    def _asked(self, place: Place) -> list[Pin]:
        return self.requested.pins.get(place, [])

    def _kept(
        self, op: Op, attribute: str, layout: AnyLayout | None, places: list[Place], name: str
    ) -> list[Pin]:
        if not layout or not layout.flatten()[0].written():
            return []
        if self.requested.dropped.isdisjoint(places):
            return [Pin(layout, "file", name)]
        self.network.dropped.append((op, attribute))
        return []

    def _couplings(self) -> None:
        network = self.network
        anchors = {node.op: node for node in network.nodes if node.rule.attributes}
        for tie in network.hazards.ties:
            network.couplings.append(
                Coupling(anchors[tie.race.first], anchors[tie.race.second], tie)
            )
        for family in network.families:
            shared = [] if family.maker else [anchors[op] for op in family.accesses]
            network.couplings += [
                Coupling(a, b) for a, b in pairwise(shared) if a.rule.shapes == b.rule.shapes
            ]

    def _flows(self) -> None:
        network = self.network
        makers = {v: (node, port) for node in network.nodes for v, port in node.defines.items()}
        couplings: dict[Node, list[Coupling]] = {}
        for coupling in network.couplings:
            for end in (coupling.first, coupling.second):
                couplings.setdefault(end, []).append(coupling)
        groups: dict[tuple[Value, str | None], list[Use]] = {}
        for node in network.nodes:
            for use in node.uses:
                if use.value in makers:
                    # What the target asks of this place falls to the conversion written there.
                    place = None if self._converts(use.op) else self.place(use.value, use.op)
                    groups.setdefault((use.value, place), []).append(use)
        for (value, place), uses in groups.items():
            node, port = makers[value]
            edge = self._edge(value, value, place or "")
            if self.requested.exchanging and can_exchange(edge):
                edge = edge._replace(exchangeable=True)
            loads = node.op.name in ("xegpu.load_nd", "xegpu.load_matrix") and not node.carries
            own = couplings.get(node, [])
            repeatable = loads and not node.pins and all(coupling.barrier for coupling in own)
            shared = len(self.kernel.uses(value)) > 1
            network.flows.append(
                Flow(value, node, port, uses, edge, repeatable and shared, couplings=own)
            )
        for source, target in self.written:
            op, value = source.op, source.op.operands[0]
            user = next((user for user, _ in self.kernel.uses(op.results[0])), op)
            edge = self._edge(value, op.results[0], self.place(value, user))
            edge = edge._replace(needs_barrier=self.control.needs_barrier(op))
            use = Use(target, 0, op, 0, value)
            network.flows.append(Flow(value, source, 0, [use], edge, written=op))

    def _converts(self, op: Op) -> bool:
        return op.name == _CONVERT and "input_layout" in op.attrs

    def _edge(self, value: Value, at: Value, place: str) -> Edge:
        kind, context = value.type, self.control.at(at)
        executions, divergent = max(context.executions, 1), self.control.apart(at)
        forbid = _MOVES if value in self.requested.unmoved else self.mode.setting.forbid
        return Edge(
            self.mode,
            kind.shape,
            kind.element,
            kind.bits,
            executions,
            context.in_loop,
            divergent,
            forbid,
            place,
            in_loop=context.in_loop,
        )


def _bare(kind: Type) -> Type:
    return replace(kind, layout=None) if kind.layout else kind


def _with_block_number(layout: AnyLayout) -> AnyLayout:
    """A descriptor's layout, for a result whose first dimension numbers the array's blocks."""
    root = layout.flatten()[0]
    fields = {name: (1, *sizes) for name, sizes in root.written().items()}
    if root.order:
        fields["order"] = (*(d + 1 for d in root.order), 0)
    return root.with_fields(**fields)
