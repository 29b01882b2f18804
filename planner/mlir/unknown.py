"""Ops that xeplan has no form for. They are kept as they are, if they leave vectors alone."""

from xeplan.models.kernel import Op
from xeplan.models.types import Type
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.statements import Statement
from xeplan.planner.mlir.tokens import Token, kinds

# The type of a scalar result that the op's syntax does not show.
OPAQUE = Type("scalar", "opaque")
_MOST_RESULTS = 32
_TILES = ("vector", "!xegpu.tensor_desc")
_OF_A_MEMREF = (".dim", ".rank", "atomic_rmw")
# What the planner must see to find races and to tell subgroups apart.
_WATCHED = (
    "xegpu.",
    *(f"gpu.{name}" for name in ("subgroup_id", "thread_id", "global_id", "lane_id")),
)
ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw", "llvm.atomicrmw")
# Kinds that change nothing the second time.
IDEMPOTENT = {
    *("assign", "andi", "ori", "maxs", "maxu", "mins", "minu"),
    *("maximumf", "maxnumf", "minimumf", "minnumf"),
    *("xchg", "_and", "_or", "max", "min", "umax", "umin", "fmax", "fmin"),
}
_ADVICE = {
    "gpu.launch": "outline the kernel first, with `mlir-opt --gpu-kernel-outlining`",
    **dict.fromkeys(("affine.for", "affine.if"), "lower it first, with `mlir-opt --lower-affine`"),
    "scf.index_switch": "write it as nested `scf.if`s",
    "func.call": "inline it first, with `mlir-opt --inline`",
    "xegpu.update_nd_offset": "give the offsets to each load and store instead",
    "vector.compressstore": "use `vector.scatter`, at offsets from a `vector.scan` of the mask",
    "vector.expandload": "use `vector.gather`, at offsets from a `vector.scan` of the mask",
    "vector.print": "remove it, or store the tile and print that on the host",
    "xegpu.create_tdesc": "give the offsets to `xegpu.load` and `xegpu.store` instead",
}


def unknown_fault(op: Op, statement: Statement, leaves: list[Token], scope: Scope) -> str | None:
    """Why the op cannot be left as it is."""
    names = (scope.resolve([t])[0].text if t.kind == "!" else t.text for t in leaves)
    advice = f"; {_ADVICE[op.name]}" if op.name in _ADVICE else ""
    if any(name in _TILES for name in names) or any(
        value.type.kind in ("vector", "tensor_desc") for value in op.operands
    ):
        return f"unknown op `{op.name}` works on vectors, and xeplan has no rule for it{advice}"
    for region in statement.regions():
        for leaf in region.leaves():
            name = leaf.text.strip('"')
            if name.startswith(_WATCHED if statement.results else _WATCHED[0]):
                return f"unknown op `{op.name}` holds `{name}`, which xeplan has to follow{advice}"
    return None


def note_updates(op: Op, leaves: list[Token]) -> None:
    """Set `updates` if the code that an op runs, unread, adds to memory that is there already.

    It is "atomically" or "in place". Code that knows of other work-items is its author's to order.
    """
    words = [leaf.text.strip('"') for leaf in leaves if leaf.kind in "ws%"]
    own = (word for word in words if word.startswith(("gpu.", "xevm.", "xegpu.")))
    if any(not word.endswith(("block_id", "grid_dim", "address_space")) for word in own):
        return
    triples = list(zip(words, words[1:], words[2:], strict=False))
    local = {result for result, name, _ in triples if name.endswith(".alloca")}
    loaded = {memory for name, memory, _ in triples if name.endswith(".load")}
    stored = {memory for name, _, memory in triples if name.endswith(".store")}
    if any(name in ATOMICS and kind not in IDEMPOTENT for name, kind, _ in triples):
        op.attrs["updates"] = "atomically"
    elif loaded & stored - local:
        op.attrs["updates"] = "in place"


def unknown_results(statement: Statement, count: int, scope: Scope) -> list[Type]:
    """The result types, as far as the usual ways of writing types show them."""
    items = statement.body
    if count > _MOST_RESULTS:
        message = f"an unknown op may have at most {_MOST_RESULTS} results"
        raise scope.source.error(statement.start, message)
    colon = kinds(items).rfind(":")
    if colon < 0 or (statement.regions() and not statement.generic):
        return [OPAQUE] * count
    tail = items[colon + 1 :]
    tail = tail[:-1] if kinds(tail[-1:]) == "{" else tail
    arrow = next((at for at, t in enumerate(tail) if t.text in ("->", "to", "into")), None)
    sides = [tail] if arrow is None else [tail[:arrow], tail[arrow + 1 :]]
    listed = [[scope.type(part) for part in scope.type_list(side, items[colon])] for side in sides]
    if len(listed[-1]) != count:
        return [OPAQUE] * count
    if arrow is None and statement.op in ("memref.load", "affine.load"):
        return [Type("scalar", kind.element) for kind in listed[0]]
    if arrow is None:
        whole = not statement.op.endswith(_OF_A_MEMREF)
        return [kind if whole and kind.kind != "scalar" else OPAQUE for kind in listed[0]]
    return listed[-1]
