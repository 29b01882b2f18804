"""Block accesses to memory that the hardware's block messages cannot address."""

from __future__ import annotations

from xeplan.models.chips import Chip
from xeplan.models.claims import NEVER, Constraint, one_of
from xeplan.models.kernel import Op
from xeplan.models.layout import LANES
from xeplan.planner.analysis.addresses import Addresses, MemoryTile
from xeplan.planner.analysis.surfaces import Quantity, SurfaceFault, block_faults
from xeplan.planner.analysis.symbolic.index import Index
from xeplan.planner.analysis.symbolic.proofs import Point

_RULES = {
    Quantity.PADDING: "pitch",
    Quantity.BEFORE: "bounds",
    Quantity.AFTER: "bounds",
}


def surface_constraints(op: Op, addresses: Addresses, chip: Chip) -> list[Constraint]:
    """What is known only at run time is the author's promise, and is taken as legal."""
    tile, writes = addresses.tile_of(op), op.name == "xegpu.store_nd"
    descriptor = op.operands[writes].type
    if len(descriptor.shape) == 1 < len(tile.shape):
        tile = tile.row()
    for fault in block_faults(addresses, tile, chip.surface, op, writes=writes):
        if fault.illegal:
            name = _RULES.get(fault.quantity, fault.quantity.value)
            message = _cause(fault, tile, f"`{op.operands[writes].name}`", chip, writes)
            advice = _advice(fault, op)
            return [Constraint(rule=f"surface.{name}", message=message, claim=NEVER, advice=advice)]
    return _later_columns(tile, chip, writes)


def _later_columns(tile: MemoryTile, chip: Chip, writes: bool) -> list[Constraint]:
    """Each subgroup, round and instruction starts some instruction tiles after the first column."""
    surface, width, bits = chip.surface, tile.shape[-1], tile.view.bits
    alignment = surface.column_alignment
    if len(tile.shape) == 1:
        alignment = surface.write_alignment if writes else surface.read_alignment
    # No message is narrower than half the lanes, nor than 16 bytes.
    if max(LANES // 2 * bits, 128) % (8 * alignment) == 0:
        return []
    widths = [n for n in range(1, width) if width % n == 0 and n * bits % (8 * alignment) == 0]
    message = (
        f"each block message on {chip.name} starts on a multiple of {alignment} bytes, so "
        "inst_data of {0} is that wide, or as wide as the tile"
    )
    claim = one_of("inst", -1, *widths, width)
    return [Constraint(rule="surface.column", message=message, claim=claim)]


def _cause(fault: SurfaceFault, tile: MemoryTile, name: str, chip: Chip, writes: bool) -> str:
    value, limit, view = fault.example(fault.index), fault.limit, tile.view
    where, message = _where(fault.answer.points), f"a block message on {chip.name}"
    match fault.quantity:
        case Quantity.STRIDE:
            apart = f"{_number(value)} elements apart" if value.value is not None else "apart"
            return f"the columns of {name} lie {apart}{where}, and {message} needs them adjacent"
        case Quantity.BASE | Quantity.ADDRESS | Quantity.COLUMN:
            what = {
                Quantity.BASE: f"the surface of {name}",
                Quantity.ADDRESS: "the tile",
                Quantity.COLUMN: "each row of the tile",
            }[fault.quantity]
            column = fault.example(tile.offsets[-1]).value
            if fault.quantity is Quantity.BASE and len(tile.shape) > 2:
                what = f"a plane of {name}"
            elif fault.quantity is Quantity.COLUMN and column is not None:
                what = f"the tile, at column {column:,},"
            if fault.quantity is Quantity.ADDRESS:
                message = f"a 1-D block {'write' if writes else 'read'} on {chip.name}"
            return f"{what} starts {_off(fault, value)}{where}, and {message} must start on one"
        case Quantity.PADDING:
            pitch, width = (
                fault.example(x * view.bits) for x in (view.strides[-2], view.sizes[-1])
            )
            return (
                f"the rows of {name} lie {_bytes(pitch)} apart and are {_bytes(width)} wide"
                f"{where}, and {message} needs a pitch no less than the width"
            )
        case Quantity.BEFORE | Quantity.AFTER:
            side = "start" if fault.quantity is Quantity.BEFORE else "end"
            return (
                f"the tile passes the {side} of {name} by {_number(-value)} element(s){where}, and "
                "a 1-D block message is not cut short there"
            )
        case Quantity.HEIGHT:
            rows = f"1 to {int(limit.most):,}"
            return f"{name} has {_number(value)} rows{where}, and {message} needs {rows}"
    size = _bytes(value)
    if limit.multiple == 1:
        needed = f"{int(limit.least) // 8} to {int(limit.most) // 8:,} bytes"
    else:
        needed = f"a multiple of {limit.multiple // 8} bytes"
        size = size if value.value is not None else _off(fault, value)
    if fault.quantity is Quantity.WIDTH:
        return f"the width of {name} is {size}{where}, and {message} needs {needed}"
    return f"the pitch of {name} is {size}{where}, and {message} needs {needed}"


def _number(index: Index) -> str:
    return "some" if index.value is None else f"{index.value:,}"


def _bytes(bits: Index) -> str:
    if bits.value is None:
        return "some bytes"
    if bits.value % 8:
        return f"{bits.value:,} bits"
    return "1 byte" if bits.value == 8 else f"{bits.value // 8:,} bytes"


def _off(fault: SurfaceFault, value: Index) -> str:
    rest = value.known.remainder(fault.limit.multiple)
    return f"{_bytes(Index(rest)) + ' past' if rest else 'off'} a multiple of {_unit(fault)}"


def _unit(fault: SurfaceFault) -> str:
    return _bytes(Index(fault.limit.multiple))


def _where(points: tuple[Point, ...]) -> str:
    places = []
    for point in points:
        parts = []
        for symbol, number in point.items():
            if symbol.kind == "workgroup" and isinstance(symbol.key, int):
                parts.append(f"workgroup {'xyz'[symbol.key]} = {number}")
            elif isinstance(symbol.key, Op):
                parts.append(f"trip {number + 1} of the loop on line {symbol.key.line}")
            elif symbol.kind == "subgroup" and isinstance(symbol.key, tuple):
                parts.append(f"the subgroup with {symbol.key[0]} {number}")
        places.append(" and ".join(parts))
    named = list(dict.fromkeys(filter(None, places)))
    return f" in {', or else in '.join(named)}" if named else ""


def _advice(fault: SurfaceFault, op: Op) -> str:
    if op.name == "xegpu.prefetch_nd":
        return "remove the prefetch, which changes no result"
    scattered = "xegpu.store" if op.name == "xegpu.store_nd" else "xegpu.load"
    masked = f"use {scattered}, with a mask that is false beyond the buffer's edges"
    if fault.quantity is Quantity.BASE:
        return (
            f"make the descriptor on the whole buffer and give the access the offset; or {masked}"
        )
    if fault.quantity in (Quantity.WIDTH, Quantity.PITCH) and fault.limit.multiple > 1:
        return f"pad each row of the buffer to a multiple of {_unit(fault)}; or {masked}"
    return masked
