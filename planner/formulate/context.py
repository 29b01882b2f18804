"""Constraints that an op gets from the rest of its kernel: races, memory, ranges and the like."""

from __future__ import annotations

from math import gcd

import networkx as nx

from xeplan.models.claims import (
    NEVER,
    Claim,
    Constraint,
    Numbered,
    Repeats,
    Total,
    all_of,
    any_of,
    one_of,
)
from xeplan.models.kernel import Op
from xeplan.models.layout import LANES
from xeplan.planner.analysis.control import is_private
from xeplan.planner.analysis.descriptors import parts_read
from xeplan.planner.analysis.teams import longest_run, teams_at
from xeplan.planner.formulate.pins import parent_grid
from xeplan.planner.network.network import Network, Node
from xeplan.planner.rules.surfaces import surface_constraints


def constrain(network: Network) -> None:
    network.own_slm = _own_slm(network)
    makers = {op for family in network.families if family.maker for op in family.accesses}
    for node in network.nodes:
        op, context = node.op, network.control.at(node.op)
        if context.ranged and network.mode.workgroup:
            _in_range(network, node, context.ranged)
        if network.mode.workgroup and network.control.apart(op):
            _among_some(network, node)
        if op.name.startswith(("xegpu.load", "xegpu.store")):
            _addressable(network, node)
        if node.descriptor:
            node.extras += surface_constraints(op, network.addresses, network.mode.setting.chip)
        if node.descriptor and op.name != "xegpu.store_nd" and not network.mode.blocked:
            _array_length(network, node, op in makers)
        if node.carries and op.regions:
            _carried(network, node)
    _races(network)
    _slice_pins(network)
    if network.mode.workgroup and network.mode.setting.compiler.converts_through_slm:
        _grid_pins(network)


def _require(node: Node, rule: str, message: str, claim: Claim, last_resort: bool = False) -> None:
    node.extras.append(Constraint(rule=rule, message=message, claim=claim, last_resort=last_resort))


def _among_some(network: Network, node: Node) -> None:
    """Where ids decide which subgroups run an op, or what it works on."""
    op = node.op
    if op.name == "vector.multi_reduction":
        message = "not all subgroups reach this line, so {op} cannot wait for them at a barrier"
        if not network.control.at(op).divergent:
            message = "{0} depends on an id, so {op} cannot combine the parts of several subgroups"
        _require(node, "race.divergent", message, one_of("sg_count", op.attrs["reduction_dims"], 1))
    if not op.name.startswith("xegpu.store"):
        return
    teams = teams_at(op, network.addresses.values, op.operands[1:]).values()
    everyone = network.mode.setting.subgroups
    count = min(map(longest_run, teams), default=everyone)
    if count < everyone:
        who = "each subgroup stores alone" if count == 1 else f"{count} subgroups store together"
        message = f"ids decide who stores {{0}} or where: {who} here, and must hold all of it"
        advice = "if each subgroup has tiles of its own, pass `--level subgroup`"
        whole = Numbered(grid="sg", ids=count)
        node.extras.append(
            Constraint(rule="race.partial_store", message=message, claim=whole, advice=advice)
        )


def _addressable(network: Network, node: Node) -> None:
    """All lanes must address one buffer, with messages for the space that it is in."""
    memory = node.op.operands[node.op.name.startswith("xegpu.store")]
    for buffer in network.addresses.buffers(memory):
        if is_private(buffer):
            rule = "surface.private"
            message = f"each work-item has a `{buffer.name}` of its own, so no tile can lie in it"
            advice = f"put `{buffer.name}` in SLM, which is the memory space 3"
        elif buffer.type.in_slm and not memory.type.in_slm and memory.type.kind != "mem_desc":
            rule = "surface.space"
            message = f"`{buffer.name}` is in SLM, and {{op}} would look for it in global memory"
            advice = "access it through a memref in the memory space 3"
        else:
            continue
        node.extras.append(Constraint(rule=rule, message=message, claim=NEVER, advice=advice))
        return


def _races(network: Network) -> None:
    """Where not all subgroups would reach a barrier."""
    stores = (
        (coupling.second if coupling.first.op.results else coupling.first, coupling.owners)
        for coupling in network.couplings
        if coupling.owners and not coupling.barrier
    )
    for node, owners in dict.fromkeys(stores):
        message = (
            "the kernel also reads the tile that {0} is stored to, and no barrier can stand here, "
            f"so each element must be stored by just one of the {owners} subgroups"
        )
        once = Total(quantity="sg_count", values=(owners,))
        advice = "move the store out of the branch or loop that only some subgroups enter"
        node.extras.append(
            Constraint(rule="race.replicated_store", message=message, claim=once, advice=advice)
        )
    nodes = {node.op: node for node in network.nodes}
    advice = (
        "move one of the two out of the branch or loop that only some subgroups enter, or split "
        "that branch between them"
    )
    for race in network.hazards.unguardable:
        message = f"{race}, and not all subgroups would reach a barrier between them"
        refusal = Constraint(rule="race.no_barrier", message=message, claim=NEVER, advice=advice)
        nodes[race.second].extras.append(refusal)


def _own_slm(network: Network) -> int:
    """Buffers in SLM that the kernel is given or allocates. Views of them take no more."""
    kernel, sizes = network.kernel, {}
    made = [v for op in kernel.ops if not op.operands for v in op.results]
    for value in (*kernel.body.arguments, *made):
        kind = value.type
        if (kind.in_slm or kind.kind == "mem_desc") and min(kind.shape, default=1) > 0:
            name = value.op.attrs.get("name", value) if value.op else value
            sizes[name] = kind.size * kind.bits // 8
    return sum(sizes.values())


def _in_range(network: Network, node: Node, branch: Op) -> None:
    first, end = branch.attrs["sg_id_range"]
    length, shape = end - first, node.rule.shapes[0]
    where = f"under `sg_id_range = [{first}, {end}]`"
    if end > network.mode.setting.subgroups:
        count = network.mode.setting.subgroups
        _require(
            node, "range.subgroups", f"{{0}} is {where}, but only {count} subgroups run", NEVER
        )
    # Block and matrix accesses count ids from the start of the range; all other ops from 0.
    rebased = node.op.name.endswith(("_nd", "_matrix"))
    by_own_id = node.op.name in ("xegpu.load", "xegpu.store") or any(
        use.value in network.recomputed and not network.recomputed[use.value].site.attr("splat")
        for use in node.uses
    )
    message = f"{where}, the grid of {{0}} must divide the {length} subgroups of the range"
    if by_own_id:
        message += " and the id at which it starts"
    _require(
        node,
        "range.grid",
        message,
        Numbered(grid="sg", ids=gcd(first, length) if by_own_id else length, evenly=True),
    )
    if rebased:
        wraps = (one_of("sg_data", d, extent) for d, extent in enumerate(shape))
        _require(
            node,
            "range.grid",
            f"{where}, sg_layout of {{op}} must have exactly {length} subgroups",
            any_of(Repeats(ids=length), *wraps),
        )
    for use in node.uses:
        maker = use.value.op
        outside = maker is None or branch not in maker.ancestors()
        if outside and use.value not in network.recomputed:
            _require(
                node,
                "range.outside",
                f"subgroups are numbered afresh {where}, so `{use.value.name}`, "
                "which is computed outside, must be held whole by each",
                one_of("sg_count", range(len(use.value.type.shape)), 1, port=use.port),
            )


def _array_length(network: Network, node: Node, own_descriptor: bool) -> None:
    """Without inst_data, an array length is written out, and every user has to follow."""
    assert node.descriptor
    op, tile, shape = node.op, node.descriptor.type, node.rule.shapes[0]
    if tile.array_length > 1:
        stacked = len(shape) == len(tile.shape)
        respelled = op.results and stacked != network.mode.setting.compiler.stacks_arrays
        if respelled and parts_read(network.kernel, op, tile.shape[-1]) is None:
            message = "the target shapes {0} differently, and not all of its users take one block"
            _require(node, "array.users", message, NEVER)
    elif len(shape) >= 2:
        widths = [
            width
            for width in (LANES, 2 * LANES, 4 * LANES)
            if own_descriptor
            and len(shape) == 2
            and (not op.results or parts_read(network.kernel, op, width) is not None)
        ]
        _require(
            node,
            "array.users",
            "{0} can be loaded with an array_length only if each user is a slice within one block",
            any_of(
                one_of("lane_count", -1, 1),
                one_of("lane_rounds", -1, 1),
                one_of("lane_unit", -1, *widths),
            ),
        )


def _carried(network: Network, node: Node) -> None:
    op = node.op
    if "sg_id_range" in op.attrs and network.mode.workgroup:
        message = "{0} leaves a branch with an `sg_id_range`, whose subgroups hold only part of it"
        _require(node, "range.result", message, NEVER)
    leaves = op.name == "scf.while" and any(use.op.name == "scf.condition" for use in node.uses)
    computes = leaves and node.uses[0].value not in op.regions[0].arguments
    if computes and not network.mode.setting.compiler.computes_before_condition:
        message = "`scf.condition` lowers only if it forwards the loop's vector arguments unchanged"
        _require(node, "while.forwarding", message, NEVER)


def _slice_pins(network: Network) -> None:
    """A slice pinned on a reduced value also says how the reduced dimensions are laid out."""
    users = {flow.value: flow.uses for flow in network.flows if not flow.written}
    for node in network.nodes:
        if node.op.name != "vector.multi_reduction" or not node.rule.results:
            continue
        pins = [(pin, True) for port, pin in node.pins if port == 1]
        for use in users.get(node.op.results[0], []):
            binding = use.op.name == "xegpu.convert_layout"
            pins += [(pin, binding) for port, pin in use.node.pins if port == use.port]
        for pin, binding in pins:
            claim = parent_grid(pin.layout, node.rule.shapes[0], node.op.attrs["reduction_dims"])
            if claim:
                message = f"the slice pinned on `{pin.name}` says how {{0}} is split"
                _require(node, "pin", message, claim, last_resort=not binding)


def _grid_pins(network: Network) -> None:
    """A grid pinned on the way to a reduction splits the value, though wrapping would be cheaper.

    Operands of a product are left free, as they must wrap around along K.
    """
    for node in network.nodes:
        for port, pin in node.pins:
            counts, shape = pin.layout.effective("sg_layout"), node.rule.shapes[port]
            if not counts or pin.layout.effective("sg_data") or len(counts) != len(shape):
                continue
            later = {op.name for op in nx.descendants(network.kernel.graph, node.op)}
            if "vector.multi_reduction" not in later or any("dpas" in name for name in later):
                continue
            units = (*(1,) * (len(shape) - 1), LANES)
            splits = [
                one_of("sg_count", d, count, port=port)
                for d, count in enumerate(counts)
                if shape[d] % (count * units[d]) == 0 and node.defines.get(node.names[port]) == port
            ]
            message = f"the grid pinned on `{pin.name}` splits {{{port}}}"
            _require(node, "pin", message, all_of(*splits))
