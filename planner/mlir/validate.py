"""Check that an op's operands and results fit each other, as MLIR's verifiers would.

Everything downstream indexes operands and shapes freely, and relies on this.
"""

import re
from collections.abc import Callable
from typing import Any

from xeplan.models.kernel import VECTOR_ACCESSES, Block, Op, Value, is_elementwise
from xeplan.models.layout import LANES, Shape
from xeplan.models.limits import EXTENT
from xeplan.models.types import Type
from xeplan.planner.mlir.forms import FORMS

_LETTER = {"vector": "v", "tensor_desc": "d", "mem_desc": "m", "memref": "s", "scalar": "s"}
Test = Callable[[Op, list[Shape], Shape], bool]


def _is_ints(value: Any, length: int | None = None) -> bool:
    return isinstance(value, tuple) and length in (None, len(value))


def _same(op: Op, shapes: list[Shape], result: Shape) -> bool:
    tiles = {value.type.shape for value in (*op.operands, *op.results) if value.type.is_vector}
    return len(tiles) <= 1


def _elementwise(op: Op, shapes: list[Shape], result: Shape) -> bool:
    values = [*op.operands[op.name == "arith.select" :], *op.results]
    return (
        _same(op, shapes, result)
        and len({value.type.is_vector for value in values}) == 1
        and (bool(result) or not any(value.type.is_vector for value in op.operands))
    )


def _block_access(op: Op, shapes: list[Shape], result: Shape) -> bool:
    store = op.name == "xegpu.store_nd"
    tile = op.operands[store].type
    count, held = tile.array_length, shapes[0] if store else result
    if 0 < len(op.attrs["offsets"]) < len(tile.shape):
        return False
    if not held or (not store and ("transpose" in op.attrs or "packed" in op.attrs)):
        return True
    if count == 1:
        return held == tile.shape
    return not store and held in ((count, *tile.shape), (count * tile.shape[0], *tile.shape[1:]))


def _matrix(op: Op, shapes: list[Shape], result: Shape) -> bool:
    held, memory = (result, shapes[0]) if op.results else shapes[:2]
    return len(op.attrs["offsets"]) == len(memory) and len(held) in (0, len(memory))


def _dpas(op: Op, shapes: list[Shape], result: Shape) -> bool:
    roles = op.attrs["roles"]
    if len(roles) != len(shapes) or roles[:2] != ("a", "b") or len(set(roles)) < len(roles):
        return False
    of = dict(zip(roles, shapes, strict=True))
    a, b = of["a"], of["b"]
    if not (len(a) == len(b) >= 2 and a[:-2] == b[:-2] and a[-1] == b[-2]):
        return False
    for scale, matrix, k in (
        (of.get("a_scale"), a, len(a) - 1),
        (of.get("b_scale"), b, len(b) - 2),
    ):
        if scale and (
            len(scale) != len(matrix)
            or matrix[k] % scale[k]
            or any(s != m for d, (s, m) in enumerate(zip(scale, matrix, strict=True)) if d != k)
        ):
            return False
    known = set(roles) <= {"a", "b", "acc", "a_scale", "b_scale"}
    return known and result == (*a[:-1], b[-1]) == of.get("acc", result)


def _broadcast(op: Op, shapes: list[Shape], result: Shape) -> bool:
    source = shapes[0] if op.operands[0].type.is_vector else ()
    pairs = zip(reversed(source), reversed(result), strict=False)
    return len(source) <= len(result) and all(s in (1, r) for s, r in pairs)


def _transpose(op: Op, shapes: list[Shape], result: Shape) -> bool:
    order = op.attrs.get("permutation", "")
    if not _is_ints(order) or sorted(order) != list(range(len(shapes[0]))):
        return False
    return result == tuple(shapes[0][d] for d in order)


def _reduction(op: Op, shapes: list[Shape], result: Shape) -> bool:
    dims = op.attrs["reduction_dims"]
    if not _is_ints(dims) or len(dims) != len(set(dims)):
        return False
    if not set(dims) <= set(range(len(shapes[0]))):
        return False
    kept = tuple(extent for d, extent in enumerate(shapes[0]) if d not in dims)
    return result == kept and all(shape == kept for shape in shapes[1:])


def _contract(op: Op, shapes: list[Shape], result: Shape) -> bool:
    maps, extents = op.attrs["indexing_maps"], dict[int, int]()
    if [len(dims) for dims in maps] != [len(shape) for shape in shapes]:
        return False
    for dims, shape in zip(maps, shapes, strict=True):
        if any(extents.setdefault(d, n) != n for d, n in zip(dims, shape, strict=True)):
            return False
    lhs, rhs, kept = map(set, maps)
    same = op.operands[2].type == op.results[0].type
    return same and kept <= lhs | rhs and bool((lhs | rhs) - kept)


def _outer_product(op: Op, shapes: list[Shape], result: Shape) -> bool:
    ranks = len(shapes[0]) == 1 and len(shapes[1]) <= 1
    return ranks and result == shapes[0] + shapes[1] and all(s == result for s in shapes[2:])


def _scan(op: Op, shapes: list[Shape], result: Shape) -> bool:
    dim = op.attrs["reduction_dim"]
    rest = tuple(extent for d, extent in enumerate(result) if d != dim)
    return dim in range(len(result)) and shapes == [result, rest] == [
        value.type.shape for value in op.results
    ]


def _strided(op: Op, shapes: list[Shape], result: Shape) -> bool:
    extract = op.name == "vector.extract_strided_slice"
    part, whole = (result, shapes[0]) if extract else shapes
    offsets, strides = op.attrs.get("offsets", ""), op.attrs.get("strides", "")
    if not (_is_ints(offsets, len(whole)) and _is_ints(strides) and len(part) <= len(whole)):
        return False
    padded = (1,) * (len(whole) - len(part)) + part
    inside = all(0 <= o <= w - p for o, p, w in zip(offsets, padded, whole, strict=True))
    sized = op.attrs.get("sizes") == result if extract else whole == result
    return inside and sized and set(strides) <= {1} and (not extract or padded == part)


def _positioned(op: Op, shapes: list[Shape], result: Shape) -> bool:
    part, whole = (result, shapes[0]) if op.name == "vector.extract" else shapes[:2]
    depth = len(op.attrs["position"])
    places = zip(op.attrs["position"], whole, strict=False)
    if any(isinstance(at, int) and not -1 <= at < extent for at, extent in places):
        return False
    return depth <= len(whole) and whole[depth:] == part and result in (part, whole)


def _shuffle(op: Op, shapes: list[Shape], result: Shape) -> bool:
    mask, rows = op.attrs.get("mask", ""), shapes[0][0] + shapes[1][0]
    if not _is_ints(mask, result[0]) or len(mask) > EXTENT:
        return False
    same_rows = shapes[0][1:] == shapes[1][1:] == result[1:]
    return same_rows and all(-1 <= row < rows for row in mask)


def _last_scaled(source: Shape, result: Shape, times: int, over: int) -> bool:
    return source[:-1] == result[:-1] and source[-1] * times == result[-1] * over


def _bitcast(op: Op, shapes: list[Shape], result: Shape) -> bool:
    return _last_scaled(shapes[0], result, op.operands[0].type.bits, op.results[0].type.bits)


def _tiles(values: list[Value]) -> list[Type | None]:
    return [v.type if v.type.kind in ("vector", "tensor_desc") else None for v in values]


def _for(op: Op, shapes: list[Shape], result: Shape) -> bool:
    if len(op.regions) != 1 or not op.regions[0].arguments:
        return False
    carried = (op.operands[3:], op.regions[0].arguments[1:], op.regions[0].yielded)
    return all(_tiles(values) == _tiles(op.results) for values in carried)


def _if(op: Op, shapes: list[Shape], result: Shape) -> bool:
    span = op.attrs.get("sg_id_range", (0, 1))
    arms = len(op.regions) == 2 or (len(op.regions) == 1 and not op.results)
    same = all(_tiles(arm.yielded) == _tiles(op.results) for arm in op.regions)
    return arms and same and _is_ints(span, 2) and 0 <= span[0] < span[1]


def _while(op: Op, shapes: list[Shape], result: Shape) -> bool:
    if len(op.regions) != 2:
        return False
    before, after = op.regions
    if [block.ops[-1].name for block in op.regions if block.ops] != ["scf.condition", "scf.yield"]:
        return False
    entering = _tiles(op.operands) == _tiles(before.arguments) == _tiles(after.yielded)
    return entering and _tiles(before.yielded) == _tiles(after.arguments) == _tiles(op.results)


def _bounded(op: Op, shapes: list[Shape], result: Shape) -> bool:
    bounds = op.operands or op.attrs["mask_dim_sizes"]
    return isinstance(bounds, list | tuple) and len(bounds) == max(len(result), 1)


def _mask(op: Op, shapes: list[Shape], result: Shape) -> bool:
    inner = [x for block in op.regions for x in block.ops if x.name != "vector.yield"]
    if len(inner) != 1 or op.operands[0].type.element != "i1":
        return False
    [masked], tiles = inner, [value.type.shape for value in inner[0].operands]
    if masked.name.endswith("reduction") and tiles[0] != shapes[0]:
        return False
    if masked.name.startswith("vector.transfer_"):
        held = (masked.results or masked.operands)[0].type.shape
        moved = zip(masked.attrs["dims"], held, strict=True)
        if shapes[0] != (tuple(n for _, n in sorted(x for x in moved if x[0] is not None)) or (1,)):
            return False
    if masked.name in ("vector.gather", "vector.outerproduct"):
        return shapes[0] == result and [v.type for v in op.results] == [masked.results[0].type]
    if masked.name == "vector.contract":
        listed = zip(masked.attrs["indexing_maps"], tiles, strict=True)
        extents = {pair for dims, tile in listed for pair in zip(dims, tile, strict=True)}
        if extents != set(enumerate(shapes[0])):
            return False
    return [v.type for v in masked.results] == [v.type for v in op.results]


def _anything(op: Op, shapes: list[Shape], result: Shape) -> bool:
    return True


# The kinds of operands, `>`, the kinds of results; and a test of the shapes.
_SIGNATURES: dict[str, tuple[str, Test]] = {
    "arith.constant": (">[vs]", _anything),
    "scf.condition": ("s.*>", _anything),
    "scf.for": ("sss.*", _for),
    "scf.if": ("s>.*", _if),
    "scf.while": (".*", _while),
    "ub.poison": (">[vs]", _anything),
    "vector.bitcast": ("v>v", _bitcast),
    "vector.broadcast": ("[vs]>v", _broadcast),
    "vector.constant_mask": (">v", _bounded),
    "vector.contract": ("vv(v>v|s>s)", _contract),
    "vector.create_mask": ("s+>v", _bounded),
    "vector.deinterleave": (
        "v>vv",
        lambda op, s, r: _last_scaled(s[0], r, 1, 2) and op.results[1].type.shape == r,
    ),
    "vector.extract": ("vs*>[vs]", _positioned),
    "vector.extract_strided_slice": ("v>v", _strided),
    "vector.from_elements": ("s+>v", lambda op, s, r: len(op.operands) == op.results[0].type.size),
    "vector.insert": ("[vs]vs*>v", _positioned),
    "vector.insert_strided_slice": ("vv>v", _strided),
    "vector.interleave": ("vv>v", lambda op, s, r: s[0] == s[1] and _last_scaled(s[0], r, 2, 1)),
    "vector.mask": ("v[vs]?>[vs]?", _mask),
    "vector.multi_reduction": ("v(v>v|s>s)", _reduction),
    "vector.outerproduct": ("v[vs]v?>v", _outer_product),
    "vector.reduction": ("vs?>s", _reduction),
    "vector.shape_cast": (
        "v>v",
        lambda op, s, r: op.operands[0].type.size == op.results[0].type.size,
    ),
    "vector.scan": ("vv>vv", _scan),
    "vector.shuffle": ("vv>v", _shuffle),
    "vector.to_elements": ("v>s+", lambda op, s, r: len(op.results) == op.operands[0].type.size),
    "vector.splat": ("s>v", _anything),
    "vector.step": (">v", lambda op, s, r: len(r) == 1),
    "vector.transpose": ("v>v", _transpose),
    "xegpu.atomic_rmw": (".vv>v", _same),
    "xegpu.convert_layout": (
        "v>v|s>s",
        lambda op, s, r: "target_layout" in op.attrs and s[0] == r,
    ),
    "xegpu.create_mem_desc": ("s>m", _anything),
    "xegpu.create_nd_tdesc": ("s+>d", _anything),
    "xegpu.dpas": ("vvv?>v", _dpas),
    "xegpu.dpas_mx": ("vv[vs]{0,3}>v", _dpas),
    "xegpu.load": ("s(vv>v|ss>s)", _same),
    "xegpu.load_matrix": ("ms*>[vs]", _matrix),
    "xegpu.load_nd": ("ds*>v", _block_access),
    "xegpu.prefetch": ("s[vs]>", _anything),
    "xegpu.prefetch_nd": ("ds*>", _block_access),
    "xegpu.store": ("(vsvv|ssss)>", _same),
    "xegpu.store_matrix": ("[vs]ms*>", _matrix),
    "xegpu.store_nd": ("vds*>", _block_access),
}


# Ops that may change the element type. In the others, all tiles have the same.
_RETYPING = (
    *("scf.", "arith.", "math.", "vector.bitcast", "vector.contract", "vector.mask"),
    *("xegpu.dpas", "xegpu.atomic_rmw", "xegpu.create_"),
)
_SCATTERED = ("xegpu.load", "xegpu.store", "xegpu.prefetch")
_TERMINATORS = {
    "scf.yield": ("scf.for", "scf.if", "scf.while"),
    "scf.condition": ("scf.while",),
    "vector.yield": ("vector.mask",),
    "gpu.return": ("gpu.func",),
    "func.return": ("func.func",),
}


def misplaced(block: Block, owner: Op) -> Op | None:
    """A terminator that does not end its block, or not a block of this op."""
    for op in block.ops:
        if op.name in _TERMINATORS and (
            op is not block.ops[-1] or owner.name not in _TERMINATORS[op.name]
        ):
            return op
    return None


def _one_element_type(op: Op) -> bool:
    if op.name in _SCATTERED or op.name.startswith(_RETYPING):
        return True
    values = (*op.operands, *op.results)
    return len({v.type.element for v in values if v.type.kind in ("vector", "tensor_desc")}) <= 1


def _unplannable(op: Op) -> str | None:
    """What is valid MLIR, but past the stage at which layouts are chosen or from before it."""
    if op.attrs.get("chunk_size", 1) != 1:
        return "`chunk_size` is not supported: give each element an offset of its own"
    tiles = {value.type.kind: value.type for value in (*op.operands, *op.results)}
    if op.name.endswith("_nd") and {"vector", "tensor_desc"} <= tiles.keys():
        held, tile = tiles["vector"], tiles["tensor_desc"]
        if len(held.shape) == 1 and held.size * LANES == tile.size * tile.array_length:
            return "it is already distributed to lanes, so there is no layout left to choose"
    return None


def fault_of(op: Op) -> str | None:
    """What is wrong with the op's types, or None."""
    if op.name in _SIGNATURES:
        pattern, test = _SIGNATURES[op.name]
    elif is_elementwise(op.name) and any(v.type.is_vector for v in (*op.operands, *op.results)):
        pattern, test = "[vs]+>v+", _elementwise
    else:
        return _scalar_fault(op)
    letters = f"{_letters(op.operands)}>{_letters(op.results)}"
    shapes = [value.type.shape for value in op.operands]
    result = op.results[0].type.shape if op.results else ()
    regions_allowed = op.name.startswith("scf.") or op.name == "vector.mask" or not op.regions
    well_formed = regions_allowed and re.fullmatch(pattern, letters) and _one_element_type(op)
    if well_formed and test(op, shapes, result):
        return None
    return _unplannable(op) or _mismatch(op)


def _letters(values: list[Value]) -> str:
    return "".join([_LETTER[value.type.kind] for value in values])


def _scalar_fault(op: Op) -> str | None:
    """In generic form, an op that is only for scalars can be written with anything."""
    if op.name not in FORMS or op.name in VECTOR_ACCESSES:
        return None
    free = op.name in _TERMINATORS and not op.results
    tiles = any(_tiles([*op.operands, *op.results]))
    return _mismatch(op) if op.regions or (tiles and not free) else None


def _mismatch(op: Op) -> str:
    operands, results = (", ".join(str(v.type) for v in vs) for vs in (op.operands, op.results))
    return f"its operands, attributes and results do not fit: ({operands}) -> ({results})"
