"""Read the attributes of `vector.contract`, `vector.outerproduct` and `vector.scan`."""

from xeplan.models.kernel import Op, Operand
from xeplan.models.layout import Shape
from xeplan.planner.mlir.affine import affine_map
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.syntax import Syntax
from xeplan.planner.mlir.tokens import Token, integer, kinds, split

KINDS = (
    *("add", "mul", "and", "or", "xor", "minui", "minsi", "maxui", "maxsi"),
    *("minnumf", "maxnumf", "minimumf", "maximumf"),
)
PRODUCTS = ("vector.contract", "vector.outerproduct", "vector.scan")


def read_product(op: Op, syntax: Syntax, scope: Scope) -> str | None:
    """Fill in `op.attrs`. Returns what is wrong, if anything."""
    entries = scope.entries(syntax.statement)
    if op.name == "vector.contract" and (trait := scope.resolve(syntax.head[:1])):
        entries |= scope.parameters(trait[0])
    if op.name == "vector.scan":
        entries |= _keywords(syntax.head)
    written = scope.resolve(entries.get("kind", []))
    kind = "".join(token.text for token in written[-1].items) if written else "add"
    if kind not in KINDS:
        return "expected a kind of reduction, such as `<add>`"
    op.attrs["kind"] = kind
    if op.name == "vector.contract":
        return _maps(op, scope.resolve(entries.get("indexing_maps", [])), scope)
    if op.name == "vector.scan":
        inclusive, dim = (scope.resolve(entries.get(k, [])) for k in ("inclusive", "reduction_dim"))
        if not inclusive or inclusive[0].text not in ("true", "false") or not dim:
            return "expected `inclusive = true` or `false`, and `reduction_dim`"
        op.attrs |= {"inclusive": inclusive[0].text == "true", "reduction_dim": integer(dim[0])}
    return None


def _keywords(head: list[Token]) -> dict[str, list[Token]]:
    """What the custom form of a scan writes outside its dictionary."""
    found = {"kind": [item for item in head if item.kind == "<"]} if head else {}
    return found | {head[at - 1].text: [head[at + 1]] for at, t in enumerate(head) if t.kind == "="}


def _maps(op: Op, listed: list[Token], scope: Scope) -> str | None:
    parts = split(listed[0].items) if kinds(listed) == "[" else []
    maps = [_dimensions(scope.resolve(part)) for part in parts]
    if len(maps) != 3 or None in maps:
        return "expected three `indexing_maps`, each of which lists some dimensions once"
    op.attrs["indexing_maps"] = tuple(maps)
    return None


def _dimensions(items: list[Token]) -> Shape | None:
    read = affine_map(items[1].items) if kinds(items) == "w<" else None
    if read is None:
        return None
    dims = tuple(expr.position for expr in read[1] if isinstance(expr, Operand))
    return dims if len(set(dims)) == len(read[1]) else None
