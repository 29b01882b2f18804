"""Vector ops that move elements and compute nothing."""

import numpy as np

from tests.support.simulator_machine import per_thread


def _bitcast(machine, op, source):
    flat = np.ascontiguousarray(source).reshape(machine.threads, -1)
    return flat.view(op.dtype).reshape(-1, *op.shape)


def _broadcast(machine, op, source):
    added = (1,) * (len(op.shape) + 1 - source.ndim)
    return machine.splat(source.reshape(-1, *added, *source.shape[1:]), op.shape, op.dtype)


def _position(machine, op, dynamic):
    return (np.arange(machine.threads), *op.mixed("static_position", dynamic))


def _insert(machine, op, part, whole, *dynamic):
    out = whole.copy()
    out[_position(machine, op, dynamic)] = part
    return out


def _extract_slice(machine, op, source):
    cuts = zip(op.ints("offsets"), op.ints("sizes"), strict=True)
    return source[:, *(slice(start, start + size) for start, size in cuts)]


def _insert_slice(machine, op, part, whole):
    sizes = (1,) * (whole.ndim - part.ndim) + part.shape[1:]
    cuts = zip(op.ints("offsets"), sizes, strict=True)
    out = whole.copy()
    out[:, *(slice(start, start + size) for start, size in cuts)] = part.reshape(-1, *sizes)
    return out


def _mask(machine, op, bounds):
    mask = machine.splat(True, op.shape, bool)
    for index, bound in zip(np.indices(op.shape), bounds, strict=True):
        mask = mask & (index < per_thread(bound, mask.ndim))
    return mask


OPS = {
    "arith.bitcast": _bitcast,
    "llvm.bitcast": _bitcast,
    "vector.bitcast": _bitcast,
    "vector.broadcast": _broadcast,
    "vector.shape_cast": lambda machine, op, source: source.reshape(-1, *op.shape),
    "vector.transpose": lambda machine, op, source: source.transpose(
        0, *(axis + 1 for axis in op.ints("permutation"))
    ),
    "vector.step": lambda machine, op: machine.splat(np.arange(op.shape[0]), op.shape, op.dtype),
    "vector.extract": lambda machine, op, source, *at: source[_position(machine, op, at)],
    "vector.insert": _insert,
    "vector.extract_strided_slice": _extract_slice,
    "vector.insert_strided_slice": _insert_slice,
    "vector.from_elements": lambda machine, op, *items: np.stack(items, 1).reshape(-1, *op.shape),
    "vector.to_elements": lambda machine, op, source: list(source.reshape(len(source), -1).T),
    "vector.shuffle": lambda machine, op, *halves: np.concatenate(halves, 1)[:, op.ints("mask")],
    "vector.interleave": lambda machine, op, *pair: np.stack(pair, -1).reshape(-1, *op.shape),
    "vector.deinterleave": lambda machine, op, source: [source[..., ::2], source[..., 1::2]],
    "vector.create_mask": lambda machine, op, *bounds: _mask(machine, op, bounds),
    "vector.constant_mask": lambda machine, op: _mask(machine, op, op.ints("mask_dim_sizes")),
    "xegpu.convert_layout": lambda machine, op, source: source,
}
