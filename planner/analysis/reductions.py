"""What LLVM 24 decides by itself about a reduction."""

from xeplan.models.kernel import Value
from xeplan.models.layout import LANES, Shape

# Lanes combine their values by exclusive-or shuffles, which need a power of two of them.
FEW_LANES = (1, 2, 4, 8)
MOST_DIMENSIONS = 2


def default_grid(shape: Shape, subgroups: int) -> Shape | None:
    """The subgroups of a reduction to a scalar, which are dealt out from the left."""
    counts = []
    for extent in shape:
        counts.append(min(extent, subgroups))
        if extent % counts[-1]:
            return None
        subgroups //= counts[-1]
    return tuple(counts) if subgroups == 1 else None


def reduces_to_scalar(shape: Shape, subgroups: int) -> bool:
    """Whether lanes can combine each subgroup's row on that grid, and then the partial results."""
    grid = default_grid(shape, subgroups)
    if grid is None:
        return False
    return all(n in FEW_LANES or n % LANES == 0 for n in (grid[-1], shape[-1] // grid[-1]))


def is_carried_line(value: Value) -> bool:
    """Whether it has one dimension and comes from a loop. LLVM 24 cannot reduce such a value."""
    from_loop = value.op is not None and value.op.name in ("scf.for", "scf.while")
    return from_loop and len(value.type.shape) == 1
