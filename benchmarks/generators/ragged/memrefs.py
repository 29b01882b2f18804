"""A new memref of given extents, as an argument or as a view of one."""

from collections.abc import Sequence
from math import prod

from benchmarks.generators.builder import DYNAMIC, Index, Shape, Value, join
from benchmarks.generators.memory import DYNAMIC_EXTENT, typed
from benchmarks.generators.ragged.launch import Ragged


def row_major(shape: Sequence[int]) -> list[int]:
    return [prod(shape[d + 1 :]) for d in range(len(shape))]


def strided(strides: Sequence[int | str], offset: int | str) -> str:
    return f"strided<[{join(strides)}], offset: {offset}>"


def new_memref(k: Ragged, shape: Shape, element: str, unit: bool, blocks: bool) -> Value:
    """With `unit`, its inner stride is 1. With `blocks`, XeGPU's block accesses will use it.

    Those promise that a pitch which the type does not show is legal, so none is hidden from them.
    """
    form = k.pick("plain", "plain", "plain", "strided", "subview", "reshaped", "dynamic", "sized")
    if form == "strided":
        strides, offset = _strides(k, shape, unit), k.pick(0, 0, 1, 3, 8, 32)
        return k.argument(shape, element, attribute=strided(strides, offset))
    if form in ("subview", "sized"):
        return _subview(k, shape, element, unit, dynamic_sizes=form == "sized")
    if form == "reshaped":
        return _reshaped(k, shape, element, unit)
    memref = k.argument(shape, element)
    if form == "dynamic" and not blocks:
        hidden = [DYNAMIC if k.chance(0.7) else n for n in shape]
        return k.value(f"memref.cast {typed(memref)} to", hidden, element, "memref")
    return memref


def unsized_memref(k: Ragged, shape: Shape, element: str) -> Value | None:
    """An argument whose caller chooses its last sizes, if the usual choice is large enough."""
    last = range(len(shape))[-2:]
    if any(shape[d] > DYNAMIC_EXTENT for d in last):
        return None
    unknown = k.pick(last, last[:1], last[-1:])
    return k.argument([DYNAMIC if d in unknown else n for d, n in enumerate(shape)], element)


def _strides(k: Ragged, shape: Shape, unit: bool) -> list[int]:
    step = 1 if unit else k.pick(1, 1, 1, 2, 3)
    padded = [*shape[:-1], shape[-1] * step + k.pick(0, 1, 3, 8, -shape[-1] * step % 32)]
    strides = [*row_major(padded)[:-1], step]
    if len(shape) > 1 and not unit and k.chance(0.2):
        strides[-2:] = [1, shape[-2]]  # column-major
    return strides


def _subview(k: Ragged, shape: Shape, element: str, unit: bool, dynamic_sizes: bool) -> Value:
    steps = [1] * len(shape)
    if k.chance(0.25):
        steps[k.rng.randrange(len(shape))] = 2
    if unit:
        steps[-1] = 1
    starts = [k.pick(0, 0, 1, 2) for _ in shape[:-1]] + [k.pick(0, 1, 3, 8, 32)]
    outer = [start + n * step for start, n, step in zip(starts, shape, steps, strict=True)]
    outer[-1] += k.pick(0, 1, -outer[-1] % 32, -outer[-1] % 32)
    pitches = row_major(outer)
    offset: int | str = sum(start * pitch for start, pitch in zip(starts, pitches, strict=True))
    where: list[Index] = list(starts)
    if k.chance(0.3):
        where, offset = [k.index(start) for start in starts], "?"
    sizes: list[Index] = [k.index(n) if dynamic_sizes and k.chance(0.7) else n for n in shape]
    layout = strided([pitch * step for pitch, step in zip(pitches, steps, strict=True)], offset)
    source = k.argument(outer, element)
    text = f"memref.subview {source}[{join(where)}] [{join(sizes)}] [{join(steps)}] :"
    shown = [size if isinstance(size, int) else DYNAMIC for size in sizes]
    return k.value(f"{text} {source.type} to", shown, element, "memref", layout)


def _reshaped(k: Ragged, shape: Shape, element: str, unit: bool) -> Value:
    if len(shape) > 1 and k.chance(0.5):
        flat, groups = k.argument((prod(shape),), element), [list(range(len(shape)))]
        text = f"memref.expand_shape {flat} {groups} output_shape {list(shape)} : {flat.type} into"
        return k.value(text, shape, element, "memref")
    strides, offset = _strides(k, shape, unit), k.pick(0, 1, 5, 16)
    last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    flat = k.argument((last + 1,), element)
    text = (
        f"memref.reinterpret_cast {flat} to offset: [{offset}], sizes: {list(shape)}, "
        f"strides: {strides} : {flat.type} to"
    )
    return k.value(text, shape, element, "memref", strided(strides, offset))
