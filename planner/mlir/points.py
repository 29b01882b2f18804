"""The ops on points, or 0-D vectors, for which a scalar op can stand."""

from xeplan.models.kernel import Op
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import kinds

NO_LAYOUT = "a 0-D vector has no layout, and no scalar can stand for it here; use one of 1 element"
LOADS = ("vector.transfer_read", "vector.load")
STORES = ("vector.transfer_write", "vector.store")


def is_on_points(op: Op) -> bool:
    """Loops, branches and arithmetic are read as they would be on scalars."""
    if op.name != "arith.constant" and not op.name.startswith(("vector.", "xegpu.")):
        return False
    return any(value.type.is_point for value in (*op.operands, *op.results))


def scalar_of(kind: Type) -> Type:
    return Type("scalar", kind.element[len("vector<") : -1]) if kind.is_point else kind


def point_fault(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `op.attrs`. Returns what is wrong, if anything."""
    if op.name in (*LOADS, *STORES):
        op.attrs |= {"dims": (), "in_bounds": ()}
        fits = _access_fits(op)
    elif op.name == "arith.constant":
        fits = _read_constant(op, syntax, scope)
    else:
        fits = len(op.results) == 1 and _move_fits(op)
    return None if fits else NO_LAYOUT


def _access_fits(op: Op) -> bool:
    stores = op.name in STORES
    if len(op.operands) <= stores or len(op.results) == stores:
        return False
    point, memory = (op.results or op.operands)[0].type, op.operands[stores].type
    count = stores + 1 + len(memory.shape) + (op.name == "vector.transfer_read")
    same = point.is_point and scalar_of(point).element == memory.element
    return same and memory.kind == "memref" and len(op.operands) == count


def _read_constant(op: Op, syntax: Syntax, scope: Scope) -> bool:
    written = [item for item in syntax.head if item.kind != "{"]
    written = written or scope.resolve(scope.entries(syntax.statement).get("value", []))
    if kinds(written[:2]) != "w<" or kinds(written[1].items) not in ("n", "w"):
        return False
    op.attrs["literal"] = written[1].items[0].text
    return len(op.results) == 1 and not op.operands


def _move_fits(op: Op) -> bool:
    operands, result = [value.type for value in op.operands], op.results[0].type
    scalars = [scalar_of(kind) for kind in (*operands, result)]
    if op.name == "vector.bitcast":
        same_width = scalars[0].bits == scalars[-1].bits
        return len(operands) == 1 and operands[0].is_point and result.is_point and same_width
    if len({kind.element for kind in scalars}) > 1:
        return False
    if op.name == "vector.broadcast":
        return len(operands) == 1 and operands[0].kind == "scalar"
    if op.name == "vector.shape_cast":
        return len(operands) == 1 and operands[0].size == result.size
    counts = {"vector.extract": 1, "vector.from_elements": 1, "vector.insert": 2, "vector.fma": 3}
    return counts.get(op.name) == len(operands) and not any(kind.shape for kind in scalars)
