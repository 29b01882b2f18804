"""Load a slice of a load straight from memory.

%x = xegpu.load_nd %t[0, 0] : ... -> vector<64x128xf32>
%y = vector.extract_strided_slice %x {offsets = [0, 64], sizes = [64, 64], ...}
    =>
%tile = xegpu.create_nd_tdesc %X : ... -> !xegpu.tensor_desc<64x64xf32>
%y = xegpu.load_nd %tile[0, 64] : ... -> vector<64x64xf32>

The new load stands where the old one did, so it sees the same memory. Widening casts between the
two are repeated on the slice. A `vector.shape_cast` that drops leading ones counts as a slice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.planner.transforms.accesses.access import Access
from xeplan.planner.transforms.accesses.masks import is_box
from xeplan.planner.transforms.expansion import literal_of

_CASTS = ("arith.extf", "arith.extsi", "arith.extui", "arith.sitofp", "arith.uitofp")
_SLICES = ("vector.extract_strided_slice", "vector.extract", "vector.shape_cast")


def slices_of(
    kernel: Kernel, load: Access, pinned: Callable[[Op], bool]
) -> Iterator[tuple[Op, Access, tuple[Op, ...]]]:
    """Each slice, with what it would load, and the ops between the load and it."""
    splat = not (load.padding and load.padding.type.is_vector) or literal_of(load.padding)
    if load.offsets or not splat or (load.mask and not is_box(load.mask)):
        return
    pending: list[tuple[Value, Access, tuple[Op, ...]]] = [(load.op.results[0], load, ())]
    while pending:
        value, access, path = pending.pop()
        for user, _ in kernel.uses(value):
            if pinned(user):
                continue
            if user.name in _CASTS:
                pending.append((user.results[0], access, (*path, user)))
            elif user.name in _SLICES and (part := _part(access, user)):
                yield user, part, path
                pending.append((user.results[0], part, (*path, user)))


def casts_in(path: tuple[Op, ...]) -> list[Op]:
    return [op for op in path if op.name in _CASTS]


def _part(access: Access, op: Op) -> Access | None:
    result = op.results[0].type
    dropped = len(access.dims) - len(result.shape)
    if op.name == "vector.shape_cast":
        if dropped <= 0 or access.kind.shape != (1,) * dropped + result.shape:
            return None
        starts = (0,) * len(access.dims)
    else:
        starts = op.attrs.get("offsets") or (*op.attrs["position"], *[0] * len(result.shape))
    if access.mask and dropped:
        return None
    if not result.is_vector or not all(isinstance(x, int) and x >= 0 for x in starts):
        return None
    axes = list(access.axes)
    for d, start, extent in zip(access.dims, starts, (1,) * dropped + result.shape, strict=True):
        if d is not None:
            axis = replace(axes[d], extent=extent, skipped=axes[d].skipped + start)
            axes[d] = replace(axis, start=axis.start + start)
    kind = replace(access.kind, shape=result.shape)
    return replace(access, kind=kind, axes=tuple(axes), dims=access.dims[dropped:])
