"""Work out how every vector is held, as the compiler's propagation does.

Demands run backwards from the anchors, and the earliest user of a value wins. What no user
constrains is then taken from the operands.
"""

from xeplan.models.kernel import ANCHORS, Op, Value
from xeplan.planner.checker.context import Context, tile_value
from xeplan.planner.checker.demands import (
    REDUCTIONS,
    operand_forms,
    parent_of,
    reduced_dims,
    result_form,
)
from xeplan.planner.checker.dpas import default_lanes
from xeplan.planner.checker.forms import UNKNOWN, LayoutForm, lanes_of
from xeplan.planner.checker.layouts import described, role_key
from xeplan.planner.checker.owners import distributes

# A loop that permutes its values settles one of them a pass, and one that transposes never does.
_PASSES = 12


def receivers(op: Op) -> dict[int, Value]:
    """The value that each operand of a control-flow op becomes."""
    owner = op.parent if op.name in ("scf.yield", "scf.condition") else op
    if owner is None or owner.name not in ("scf.for", "scf.while", "scf.if") or op.name == "scf.if":
        return {}
    entering = owner.name == "scf.while" and op.name != "scf.condition"
    targets = owner.regions[0].arguments if entering else owner.results
    first = {"scf.for": 3, "scf.condition": 1}.get(op.name, 0)
    pairs = zip(range(first, len(op.operands)), targets, strict=False)
    return {i: v for i, v in pairs if op.operands[i].type.shape == v.type.shape}


class _Flow:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        # A loop's block argument is held as its result is.
        self.home: dict[Value, Value] = {}
        self.receivers: dict[Op, dict[int, Value]] = {}
        self.fixed: dict[Value, LayoutForm] = {}
        self.demand: dict[Value, LayoutForm] = {}
        self.carried: dict[Value, LayoutForm] = {}
        for op in cx.kernel.ops:
            if op.name in ("scf.for", "scf.while"):
                arguments = op.regions[-1].arguments[op.name == "scf.for" :]
                self.home.update(zip(arguments, op.results, strict=False))
            if found := {i: v for i, v in receivers(op).items() if v.type.is_vector}:
                self.receivers[op] = found
            _complete_anchor(cx, op)
            self.fixed.update(_declared(cx, op))

    def held(self, value: Value) -> LayoutForm:
        value = self.home.get(value, value)
        demand = self.demand.get(value, UNKNOWN)
        fixed = self.fixed.get(value)
        if fixed is None:
            return demand
        # What is declared without inst_data stays unblocked, or gets a default that we do not know.
        return fixed.filled(demand._replace(inst=None)) if fixed != UNKNOWN else demand

    def needs(self, op: Op) -> dict[int, LayoutForm]:
        cx = self.cx
        if op in self.receivers:
            targets = self.receivers[op].items()
            return {i: self.carried.get(v, UNKNOWN).filled(self.held(v)) for i, v in targets}
        if op.name == "xegpu.convert_layout":
            target = self.held(op.results[0])
            if "input_layout" not in op.attrs:
                return {0: target} if op.operands[0].type.is_vector else {}
            source = cx.form(op, "input_layout")
            return {
                0: source.filled(LayoutForm(lane=target.lane)) if source != UNKNOWN else UNKNOWN
            }
        if op.name.startswith("xegpu.dpas") and op.name in ANCHORS:
            return {i: cx.form(op, role_key(role)) for i, role in enumerate(op.attrs["roles"])}
        if op.name in ANCHORS:
            form = self.held(op.results[0]) if op.results else cx.form(op)
            # Code that is already distributed over lanes stores less than its descriptor's tile.
            shape = (tile_value(op) if op.results else described(op)["layout"]).type.shape
            return {i: form for i, v in enumerate(op.operands) if v.type.shape == shape}
        return operand_forms(cx, op, self.held(op.results[0])) if op.results else {}

    def backward(self) -> None:
        targets = {v for found in self.receivers.values() for v in found.values()}
        for _ in range(_PASSES):
            self.demand, used = {}, []
            for op in reversed(self.cx.kernel.ops):
                needs = self.needs(op)
                used += [(v, needs[i]) for i, v in self.receivers.get(op, {}).items()]
                for i, need in reversed(needs.items()):
                    value = self.home.get(op.operands[i], op.operands[i])
                    self.demand[value] = need.filled(self.demand.get(value, UNKNOWN))
            self.carried = {v: self.held(v) for v in targets}
            if all(self.carried[v] == need for v, need in used):
                return

    def forward(self) -> bool:
        """Fix what is still open from the operands. True if that changed anything."""
        changed = False
        for op in self.cx.kernel.ops:
            for value, form in self._offers(op):
                before = self.held(value)
                after = form.filled(before) if op.name in REDUCTIONS else before.filled(form)
                if after != before:
                    self.fixed[value], changed = after, True
        return changed

    def _offers(self, op: Op) -> list[tuple[Value, LayoutForm]]:
        if op in self.receivers:
            return [(v, self.held(op.operands[i])) for i, v in self.receivers[op].items()]
        results = [v for v in op.results if v.type.is_vector]
        sources = [v for v in op.operands if v.type.is_vector]
        if not results or not sources or op.name.startswith("xegpu."):
            return []
        if op.name in REDUCTIONS:
            dims, asked = reduced_dims(op), self.held(results[0])
            left = self.held(sources[0]).without(dims)
            declared = self.cx.form(op, "layout_result_0")
            sg = None if declared.sg or parent_of(asked.sg, dims) else left.sg
            lane = None if declared.lane or parent_of(asked.lane, dims) else left.lane
            return [(results[0], LayoutForm(sg, None, lane))]
        if self.cx.form(op, "layout_result_0") != UNKNOWN:
            return []
        if all(self.held(v) != UNKNOWN for v in results):
            return []
        offers = [result_form(op, self.held(v), v.type.shape) for v in sources]
        return [(value, form) for form in offers for value in results]


def _complete_anchor(cx: Context, op: Op) -> None:
    """Give an anchor that consumes a tile the lanes that the compiler would."""
    if op.name not in ANCHORS or op.name.startswith("xegpu.load"):
        return
    for key, value in described(op).items():
        form, shape = cx.forms.get((op, key)), value.type.shape
        if form is None or form.lane:
            continue
        width = form.tile(shape)[-1]
        if "roles" in op.attrs and op.name.startswith("xegpu.dpas"):
            lane = default_lanes(key, value.type)
        elif op.name.endswith("_nd"):
            pairs = len(shape) > 1 and value.type.bits == 8 and width > 16
            lane = lanes_of(len(shape), (16,), (2 if pairs else 1,))
        else:
            lane = lanes_of(len(shape), (min(width, 16),), (1,))
        if op.name.endswith("_nd") or distributes(lane, form.tile(shape)):
            cx.forms[op, key] = form._replace(lane=lane)


def _declared(cx: Context, op: Op) -> dict[Value, LayoutForm]:
    if not op.results:
        return {}
    if op.name == "xegpu.convert_layout":
        return {op.results[0]: cx.form(op, "target_layout")}
    if op.name not in ANCHORS:
        keys = {v: (op, f"layout_result_{v.index}") for v in op.results}
        return {v: cx.forms[key] for v, key in keys.items() if key in cx.forms}
    key = "layout_cd" if op.name.startswith("xegpu.dpas") else "layout"
    form, result, tile = cx.form(op, key), tile_value(op).type.shape, described(op)[key].type.shape
    if result == tile:
        return {op.results[0]: form}
    # An array's blocks come stacked, or along a new first dimension.
    if op.operands[0].type.array_length > 1 and result[-1:] == tile[-1:] and not form.sg:
        dims = [*[None] * (len(result) - len(tile)), *range(len(tile))]
        return {op.results[0]: form.picked(dims)} if len(dims) == len(result) else {}
    return {}


def propagate(cx: Context) -> None:
    """Fill `cx.held` and `cx.needs`."""
    flow = _Flow(cx)
    flow.backward()
    for _ in range(_PASSES):
        if not flow.forward():
            break
        flow.carried = {}
        flow.backward()
    flow.carried = {}
    cx.held = {value: flow.held(value) for value in cx.kernel.values if value.type.is_vector}
    for op in cx.kernel.ops:
        cx.needs[op] = {i: f for i, f in flow.needs(op).items() if op.operands[i].type.is_vector}
