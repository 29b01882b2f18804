"""Check that an op's operands and results fit each other, as MLIR's verifiers would.

Everything downstream indexes operands and shapes freely, and relies on this.
"""

import re
from collections.abc import Callable
from typing import Any

from xeplan.models.kernel import Op, Value, is_elementwise
from xeplan.models.layout import Shape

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
    if len(op.attrs["offsets"]) not in (0, len(tile.shape)) and op.attrs["offsets"]:
        return len(op.attrs["offsets"]) > len(tile.shape) and held in (tile.shape, ())
    if not held or "transpose" in op.attrs or "packed" in op.attrs:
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
    if not _is_ints(dims) or not dims or not set(dims) <= set(range(len(shapes[0]))):
        return False
    kept = tuple(extent for d, extent in enumerate(shapes[0]) if d not in dims)
    return result == kept and all(shape == kept for shape in shapes[1:])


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
    return depth <= len(whole) and whole[depth:] == part and result in (part, whole)


def _last_scaled(source: Shape, result: Shape, times: int, over: int) -> bool:
    return source[:-1] == result[:-1] and source[-1] * times == result[-1] * over


def _bitcast(op: Op, shapes: list[Shape], result: Shape) -> bool:
    return _last_scaled(shapes[0], result, op.operands[0].type.bits, op.results[0].type.bits)


def _tiles(values: list[Value]) -> list[tuple[str, Shape] | None]:
    kinds = [value.type for value in values]
    return [(t.element, t.shape) if t.kind in ("vector", "tensor_desc") else None for t in kinds]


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
    entering = _tiles(op.operands) == _tiles(before.arguments) == _tiles(after.yielded)
    return entering and _tiles(before.yielded) == _tiles(after.arguments) == _tiles(op.results)


def _anything(op: Op, shapes: list[Shape], result: Shape) -> bool:
    return True


# The kinds of operands, `>`, the kinds of results; and a test of the shapes.
_SIGNATURES: dict[str, tuple[str, Test]] = {
    "arith.constant": (">[vs]", _anything),
    "scf.condition": ("s.*>", _anything),
    "scf.for": ("sss.*", _for),
    "scf.if": ("s>.*", _if),
    "scf.while": (".*", _while),
    "vector.bitcast": ("v>v", _bitcast),
    "vector.broadcast": ("[vs]>v", _broadcast),
    "vector.constant_mask": (">v", _anything),
    "vector.create_mask": ("s+>v", _anything),
    "vector.deinterleave": (
        "v>vv",
        lambda op, s, r: _last_scaled(s[0], r, 1, 2) and op.results[1].type.shape == r,
    ),
    "vector.extract": ("vs*>[vs]", _positioned),
    "vector.extract_strided_slice": ("v>v", _strided),
    "vector.insert": ("[vs]vs*>v", _positioned),
    "vector.insert_strided_slice": ("vv>v", _strided),
    "vector.interleave": ("vv>v", lambda op, s, r: s[0] == s[1] and _last_scaled(s[0], r, 2, 1)),
    "vector.multi_reduction": ("v(v>v|s>s)", _reduction),
    "vector.reduction": ("vs?>s", _reduction),
    "vector.shape_cast": (
        "v>v",
        lambda op, s, r: op.operands[0].type.size == op.results[0].type.size,
    ),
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


def fault_of(op: Op) -> str | None:
    """What is wrong with the op's types, or None."""
    if op.name in _SIGNATURES:
        pattern, test = _SIGNATURES[op.name]
    elif is_elementwise(op.name) and any(v.type.is_vector for v in (*op.operands, *op.results)):
        pattern, test = "[vs]+>v+", _elementwise
    else:
        return None
    letters = ">".join(
        "".join(_LETTER[v.type.kind] for v in vs) for vs in (op.operands, op.results)
    )
    shapes = [value.type.shape for value in op.operands]
    result = op.results[0].type.shape if op.results else ()
    regions_allowed = op.name.startswith("scf.") or not op.regions
    if regions_allowed and re.fullmatch(pattern, letters) and test(op, shapes, result):
        return None
    operands, results = (", ".join(str(v.type) for v in vs) for vs in (op.operands, op.results))
    return f"its operands, attributes and results do not fit: ({operands}) -> ({results})"
