"""The donor-index search of llvm/llvm-project pull request 215645, as a Z3 problem.

For each position of the target fragment, it finds the nearest lanes that hold the element, at
an index that is affine in the lane's slot.
"""

from functools import lru_cache
from math import prod

from xeplan.models.donor import Decline, Donor, DonorIndex, ElementSource
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES, AnyLayout, Shape, dimensions

# Lane conversions list every element. An instruction tile has a few thousand at most.
MAX_ELEMENTS = 2**16

# One fragment index for each slot.
_Table = tuple[int, ...]
# A lane's elements in fragment order, each with its index.
Fragment = dict[Shape, int]


@lru_cache(maxsize=4096)
def solve_donor(shape: Shape, bits: int, source: AnyLayout, target: AnyLayout) -> Donor:
    """Solve the conversion of one tile. Only the lane fields and `order` count.

    Raises InputError for a tile of more than MAX_ELEMENTS elements.
    """
    period = target.owners("lane")
    if reason := _out_of_scope(shape, bits, source, target):
        return Donor(period=period, declined=reason)
    held, wanted = fragments(shape, source), fragments(shape, target)
    sources = []
    for elements in zip(*wanted[:period], strict=True):
        tables = _index_tables(held, elements)
        if not tables:
            return Donor(period=period, declined="NoDonorDelta")
        found = _nearest_affine(tables)
        if found is None:
            return Donor(period=period, declined="IndexNotLaneAffine")
        sources.append(found)
    return Donor(
        period=period,
        sources=tuple(sources),
        extracts=len({found.index for found in sources}),
        shuffles=sum(found.delta != 0 for found in sources),
    )


def fragments(shape: Shape, layout: AnyLayout) -> list[Fragment]:
    """What each of the 16 lanes holds. Raises ValueError if the layout does not distribute."""
    if prod(shape) > MAX_ELEMENTS:
        raise InputError(
            f"a {dimensions(shape)} tile is too large for a lane conversion: "
            f"the limit is {MAX_ELEMENTS:,} elements"
        )
    positions = [layout.position("lane", lane) for lane in range(LANES)]
    listed = {
        position: {element: at for at, element in enumerate(layout.elements("lane", lane, shape))}
        for position, lane in dict(zip(positions, range(LANES), strict=True)).items()
    }
    return [listed[position] for position in positions]


def _out_of_scope(shape: Shape, bits: int, source: AnyLayout, target: AnyLayout) -> Decline | None:
    """The reasons that need no search, in the patch's order."""
    lane_data = source.effective("lane_data")
    if lane_data != target.effective("lane_data"):
        return "LaneDataDiffers"
    if LANES % target.owners("lane"):
        return "LanePeriodNotDivisor"
    if bits not in (8, 16, 32, 64):
        return "SubByteElement"
    if prod(lane_data or ()) != 1:
        return "LaneDataNotUnit"
    try:
        source.rounds("lane", shape)
        target.rounds("lane", shape)
    except ValueError:
        return "FragmentSizeMismatch"
    return None


def _index_tables(held: list[Fragment], elements: tuple[Shape, ...]) -> dict[int, _Table]:
    """For each delta at which every slot finds its element, the indices where they do."""
    return {
        delta: tuple(held[slot + delta][element] for slot, element in enumerate(elements))
        for delta in range(0, LANES, len(elements))
        if all(element in held[slot + delta] for slot, element in enumerate(elements))
    }


def _nearest_affine(tables: dict[int, _Table]) -> ElementSource | None:
    # Adding a constant to a table changes only the offset, so a whole tile needs few searches.
    shifted = tuple(tuple(at - min(table) for at in table) for table in tables.values())
    found = _search(shifted)
    if found is None:
        return None
    choice, index = found
    delta = list(tables)[choice]
    offset = index.offset + min(tables[delta])
    return ElementSource(delta=delta, index=index.model_copy(update={"offset": offset}))


@lru_cache(maxsize=4096)
def _search(tables: tuple[_Table, ...]) -> tuple[int, DonorIndex] | None:
    """The first table that an index expression fits, by tightening `choice` until unsat."""
    import z3

    from xeplan.solvers.conflicts import has_model
    from xeplan.solvers.engine import integer_solver

    solver = integer_solver()
    context = solver.ctx
    solver.from_string(_encode(tables))
    choice = z3.Int("choice", context)
    best = None
    while has_model(solver):
        model = solver.model()
        values = {name: model[z3.Int(name, context)].as_long() for name in DonorIndex.model_fields}
        best = model[choice].as_long(), DonorIndex(**values)
        solver.add(choice < best[0])
    return best


def _encode(tables: tuple[_Table, ...]) -> str:
    """SMT-LIB. Listing each (dim_stride, dim_size) leaves stride and offset linear."""
    period = len(tables[0])
    slots = range(period)
    # Only one spelling of each function is allowed, so equal functions share an extract.
    forms = [(1, 1)] + [
        (step, size)
        for step in range(1, period)
        if period % step == 0
        for size in range(2, period // step + 1)
    ]
    expressions = (
        f"(and (= dim_stride {step}) (= dim_size {size}) ({'>' if size > 1 else '='} stride 0) "
        + " ".join(f"(= at{s} (+ (* {s // step % size} stride) offset))" for s in slots)
        + ")"
        for step, size in forms
    )
    donors = (
        f"(and (= choice {choice}) {' '.join(f'(= at{s} {table[s]})' for s in slots)})"
        for choice, table in enumerate(tables)
    )
    names = ["choice", *DonorIndex.model_fields, *(f"at{s}" for s in slots)]
    return (
        "".join(f"(declare-const {name} Int)" for name in names)
        + "(assert (>= offset 0))"
        + f"(assert (or {' '.join(expressions)}))"
        + f"(assert (or {' '.join(donors)}))"
    )
