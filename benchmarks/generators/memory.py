"""New arguments, and the ways in which kernels reach them.

Every 2-D surface is legal: its base is a multiple of 64 bytes, it is at least 64 bytes wide, and
its pitch is a multiple of 16 bytes.
"""

from collections.abc import Sequence
from math import prod

from benchmarks.generators.arithmetic import Writer
from benchmarks.generators.author import Span, whole
from benchmarks.generators.builder import BITS, DYNAMIC, Index, Shape, Value, join, types

# The size that a `?` in an argument's type must have at least. Simulators give it this one.
DYNAMIC_EXTENT = 256
_CACHED = "l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>"


class Blocks:
    """Block accesses to tiles of one shape. Offsets count from `origin`."""

    def __init__(
        self,
        k: Writer,
        source: str,
        element: str,
        shape: Shape,
        origin: Sequence[Index],
        checked: bool = True,
    ) -> None:
        self.k, self.source, self.element = k, source, element
        self.shape, self.origin, self.checked = shape, origin, checked
        self._made: Value | None = None
        if not k.late_descriptors:
            self._made = self._descriptor()

    def _descriptor(self) -> Value:
        attribute = "" if self.checked else "#xegpu.block_tdesc_attr<boundary_check = false>"
        text = f"xegpu.create_nd_tdesc {self.source} ->"
        kind = "!xegpu.tensor_desc"
        return self._made or self.k.value(text, self.shape, self.element, kind, attribute)

    def _at(self, offsets: Sequence[Index]) -> list[Index]:
        offsets = offsets or [0] * len(self.shape)
        return [self.k.plus(*pair) for pair in zip(self.origin, offsets, strict=True)]

    def _read(self, offsets: Sequence[Index]) -> str:
        tiles, hints = self._descriptor(), f" <{{{_CACHED}}}>" if self.k.hints else ""
        return f"{tiles}{self.k.offsets(self._at(offsets))}{hints} : {tiles.type}"

    def load(self, *offsets: Index) -> Value:
        return self.k.value(f"xegpu.load_nd {self._read(offsets)} ->", self.shape, self.element)

    def load_f32(self, *offsets: Index) -> Value:
        return self.k.cast(self.load(*offsets), "f32")

    def prefetch(self, *offsets: Index) -> None:
        self.k.line(f"xegpu.prefetch_nd {self._read(offsets)}")

    def store(self, value: Value, *offsets: Index) -> None:
        """The value is cast to the buffer's type first."""
        self.k.store(self.k.cast(value, self.element), self._descriptor(), *self._at(offsets))


def typed(memref: Value) -> str:
    return f"{memref} : {memref.type}"


def padded_width(columns: int, element: str, multiple: int = 64) -> int:
    """At least 64 bytes, and a multiple of `multiple` bytes."""
    size = BITS[element] // 8
    return max(64, -(-columns * size // multiple) * multiple) // size


def address(k: Writer, memref: Value) -> str:
    return k.scalar(f"memref.extract_aligned_pointer_as_index {typed(memref)} -> index")


def subview(
    k: Writer, memref: Value, starts: Sequence[Index], sizes: Sequence[Index], pitch: int | str
) -> Value:
    """A matrix in the last two dimensions. The leading sizes are 1, and are dropped."""
    offset: int | str = "?"
    if all(isinstance(start, int) for start in starts):
        offset = sum(int(s) * prod(memref.shape[d + 1 :]) for d, s in enumerate(starts))
    where = f"[{join(starts)}] [{join(sizes)}] [{join([1] * len(sizes))}]"
    shape = [size if isinstance(size, int) else DYNAMIC for size in sizes[-2:]]
    layout = f"strided<[{pitch}, 1], offset: {offset}>"
    text = f"memref.subview {memref}{where} : {memref.type} to"
    return k.value(text, shape, memref.element, "memref", layout)


def _pointer(k: Writer, start: str, shape: Shape, pitch: int) -> str:
    pointer = k.scalar(f"arith.index_cast {start} : index to i64")
    return f"{pointer}, shape : {list(shape)}, strides : [{pitch}, 1] : i64"


def _address_of_view(k: Writer, view: Value) -> str:
    """A view's pointer leaves out its offset, so front ends add that by hand."""
    base, offset = f"{view}_base", f"{view}_offset"
    k.line(
        f"{base}, {offset}, {view}_sizes:2, {view}_strides:2 = memref.extract_strided_metadata "
        f"{typed(view)} -> memref<{view.element}>, {join(['index'] * 5)}"
    )
    start = address(k, Value(base, (), view.element, "memref"))
    return k.arith("addi", start, k.times(offset, BITS[view.element] // 8))


def _dynamic(k: Writer, element: str, width: int) -> str:
    static = width > DYNAMIC_EXTENT or k.chance(0.3)
    memref = k.argument((DYNAMIC, width if static else DYNAMIC), element)
    if k.chance(0.7):
        return typed(memref)
    rows, columns = dimension(k, memref, 0), width if static else dimension(k, memref, 1)
    return f"{memref}, shape : [{rows}, {columns}], strides : [{columns}, 1] : {memref.type}"


def dimension(k: Writer, memref: Value, d: int) -> str:
    return k.scalar(f"memref.dim {memref}, {k.index(d)} : {memref.type}")


def matrix(
    k: Writer,
    element: str,
    rows: Span,
    columns: Span,
    *,
    plane: Span | None = None,
    overrun: bool = False,
) -> Blocks:
    """Tiles of a new argument, or of one `plane` of it. With `overrun`, loads may pass its edge."""
    reach = k.reach if k.chance(0.7) else "plain"
    height, width = rows.extent, padded_width(columns.extent, element)
    origin: tuple[Index, Index] = rows.start, columns.start
    if plane or reach == "view" or (reach == "pointer" and k.chance(0.5)):
        if plane or k.chance(0.35):
            plane = plane or (k.workgroup() if k.chance(0.6) else Span(1, 1, 2))
            memref = k.argument((plane.extent, height, width), element)
            view = subview(k, memref, (plane.start, 0, 0), (1, height, width), width)
        elif isinstance(rows.start, str) and not overrun and k.chance(0.6):
            memref = k.argument((height, width), element)
            view = subview(k, memref, (rows.start, 0), (rows.size, width), width)
            origin = 0, columns.start
        else:
            margin = padded_width(1, element)
            memref = k.argument((height + 3, width + margin), element)
            view = subview(k, memref, (3, margin), (height, width), width + margin)
        source = typed(view)
        # The simulator takes one pointer for all subgroups, and here each may have its own view.
        if reach == "pointer" and k.team == k.subgroups:
            source = _pointer(k, _address_of_view(k, view), view.shape, memref.shape[-1])
    elif reach == "pointer":
        memref = k.argument(k.pick((height, width), (height * width,)), element)
        source = _pointer(k, address(k, memref), (height, width), width)
    elif reach == "pitched":
        pitch = width + k.pick(1, 2, 4) * 128 // BITS[element]
        source = typed(k.argument((height, width), element, attribute=f"strided<[{pitch}, 1]>"))
    elif reach == "dynamic" and height <= DYNAMIC_EXTENT:
        source = _dynamic(k, element, width)
    else:
        source = typed(k.argument((height, padded_width(columns.extent, element, 16)), element))
    checked = overrun or not k.unchecked
    return Blocks(k, source, element, (rows.size, columns.size), origin, checked)


def read(k: Writer, element: str, rows: Span, columns: Span) -> Value:
    """One tile of a new argument, as f32."""
    return matrix(k, element, rows, columns).load_f32()


def write(k: Writer, value: Value, rows: Span, columns: Span, element: str = "") -> None:
    matrix(k, element or value.element, rows, columns).store(value)


def flat(k: Writer, element: str, *shape: int) -> Value:
    """A new argument for gathers and scatters: a memref of one dimension, or a pointer."""
    if k.reach != "pointer" and k.chance(0.8):
        return k.argument((prod(shape),), element)
    start = address(k, k.argument(shape, element))
    return k.value(f"arith.index_cast {start} : index to", (), "i64")


def gather(k: Writer, source: Value, element: str, offsets: Value, mask: Value | None) -> Value:
    """Elements that are masked off are undefined, and must not reach memory."""
    mask = mask or k.everywhere(offsets.shape)
    text = f"xegpu.load {source}[{offsets}], {mask} : {types([source, offsets, mask])} ->"
    return k.value(text, offsets.shape, element)


def scatter(k: Writer, value: Value, target: Value, offsets: Value, mask: Value | None) -> None:
    k.scatter(value, target, offsets, mask or k.everywhere(offsets.shape))


def grid_offsets(k: Writer, positions: Sequence[Value], strides: Sequence[int]) -> Value:
    """The offset of each element of a tile, from its positions along each dimension."""
    shape = tuple(position.shape[0] for position in positions)
    terms = []
    for d, (position, stride) in enumerate(zip(positions, strides, strict=True)):
        terms.append(k.expand(position if stride == 1 else k.mul(position, stride), shape, d))
    total = terms[0]
    for term in terms[1:]:
        total = k.add(total, term)
    return total


def _line_blocks(k: Writer, element: str, span: Span) -> Blocks:
    return Blocks(k, typed(k.argument((span.extent,), element)), element, (span.size,), span[:1])


def _fills_lanes(span: Span, element: str) -> bool:
    return span.size % (32 if BITS[element] == 8 else 16) == 0


def read_line(k: Writer, element: str, span: Span) -> Value:
    """A vector of one dimension from a new argument, by a block load or a gather."""
    if _fills_lanes(span, element) and k.chance(0.55):
        return _line_blocks(k, element, span).load()
    return gather(k, flat(k, element, span.extent), element, k.positions(span), None)


def write_line(k: Writer, value: Value, span: Span) -> None:
    if _fills_lanes(span, value.element) and k.chance(0.5):
        _line_blocks(k, value.element, span).store(value)
    else:
        scatter(k, value, flat(k, value.element, span.extent), k.positions(span), None)


def write_scalar(k: Writer, value: Value) -> None:
    span = k.owned(1)
    if k.chance(0.5):
        write_line(k, k.broadcast(value, (1,)), span)
    else:
        target = k.argument((span.extent,), value.element)
        k.line(f"memref.store {value}, {target}[{span.start}] : {target.type}")


def read_per_column(k: Writer, element: str, columns: Span, tile: Value) -> Value:
    """A bias or weight for each column of `tile`, broadcast to it in its type."""
    if k.chance(0.3):
        line = matrix(k, element, whole(1), columns).load()
        return k.operand(k.cast(line, tile.element), tile)
    return k.by_column(k.cast(read_line(k, element, columns), tile.element), tile)


def read_index(k: Writer, span: Span, count: int) -> str:
    """An index below `count`, from a new list."""
    source = k.argument((span.extent,), "i32")
    number = k.scalar(f"memref.load {source}[{k.index(span.start)}] : {source.type}")
    return k.bounded(Value(number, (), "i32"), count).name
