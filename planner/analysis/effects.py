"""Which ops a compiler may merge, move or drop."""

from xeplan.models.kernel import VECTOR_ACCESSES, Op

READS = ("xegpu.load_nd", "xegpu.load", "xegpu.load_matrix")
_PURE = ("vector.", "arith.", "math.", "xegpu.dpas", "xegpu.create_", "affine.apply", "index.")
_IMPURE = (*VECTOR_ACCESSES, "vector.print")


def is_pure(op: Op) -> bool:
    return op.name.startswith(_PURE) and not op.name.startswith(_IMPURE)


def is_removable(op: Op) -> bool:
    """Whether nothing changes without it, if nothing reads its results."""
    return is_pure(op) or op.name in (*READS, "xegpu.convert_layout")
