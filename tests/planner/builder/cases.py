"""Small kernels for the builder, each with what numpy says that it computes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xeplan.planner import KernelBuilder

SHAPE = (16, 64)
ROWS, COLUMNS = np.arange(SHAPE[0])[:, None], np.arange(SHAPE[1])


@dataclass(frozen=True)
class Expression:
    """A result from one tile of each element type. Without `wanted`, numpy runs `compute` too."""

    elements: str
    compute: Any
    wanted: Any = None

    def build(self):
        k = KernelBuilder("k", subgroups=2)
        buffers = [k.buffer(f"X{n}", SHAPE, each) for n, each in enumerate(self.elements.split())]
        result = self.compute(k, *(k.load(buffer, (0, 0), SHAPE) for buffer in buffers))
        if result.element in ("i1", "index"):
            result = result.astype("i32")
        out = k.buffer("Y", result.shape or (1,), result.element)
        k.store(result, out, (0,) * len(out.shape))
        return k

    def results(self, *buffers):
        pairs = zip(buffers, self.elements.split(), strict=False)
        tiles = [x.view(f"u{x.itemsize}") if each[0] == "u" else x for x, each in pairs]
        wanted = self.wanted(*tiles) if self.wanted else self.compute(np, *tiles)
        return np.asarray(wanted).astype(buffers[-1].dtype).reshape(buffers[-1].shape)


def nibbles(x):
    return np.stack([x & 15, x >> 4], -1).reshape(len(x), -1)


def counted(k, x):
    with k.loop(0, 3, carry=[x, 1, k.constant(0.5, (), "f32")]) as loop:
        tile, count, scale = loop.carried
        loop.next(tile * scale + count.astype("f32"), count + loop.index, scale * 2)
    return loop.results[0]


def branched(k, x):
    with k.branch(k.block_id("x") == 1, carry=[x]) as taken:
        taken.next(x + 1)
    with k.branch(k.block_id("x") > 1, carry=taken.results) as skipped:
        skipped.next(0)
    with k.branch(k.block_id("y") == 0, carry=[x]) as branch:
        branch.next(x)
    with branch.otherwise():
        branch.next(skipped.results[0] * 2)
    return branch.results[0]


def repeated(k, x):
    with k.repeat(carry=[x, 1]) as loop:
        tile, count = loop.carried
        loop.next(tile * 2, count * 3, again=count < 9)
    return loop.results[0]


def through_slm(k, x):
    slm = k.shared("slm", SHAPE, "f32")
    k.store(x, slm, (0, 0))
    return k.load(slm, (0, 32), (16, 32))


E = Expression
EXPRESSIONS = {
    "operators": E("f32 f32", lambda k, x, y: (1 - x * 2.5 + y) / (abs(-y) + 1) + x**2 - y**3),
    "power": E("f32", lambda k, x: 2**x + (abs(x) + 1) ** 0.3),
    "float remainder": E("f32", lambda k, x: (x * 9) % 2 + (x * 9) % -2 + (x * 9) // 2),
    "numpy": E("f32", lambda k, x: np.float32(0.5) < np.maximum(np.float32(2) * np.arctan(x), 0)),
    "integers": E("i32 i32", lambda k, x, y: -x * 3 + abs(y) - (~x & y | 5 ^ x)),
    "division": E("i32 i32", lambda k, x, y: x // (y | 1) + x % (y | 1) * 1024 + x // -7),
    "ceildiv": E("i32 i32", lambda k, x, y: k.ceildiv(x, y | 1), lambda x, y: -(-x // (y | 1))),
    "shifts": E("i32 i32", lambda k, x, y: (x >> 3) + (x << (y & 7)) + (1 << (y & 3))),
    "unsigned": E("u8 u8", lambda k, x, y: (x >> 4) + x // 3 + x % 7 + k.maximum(x, y) + (x & 240)),
    "unsigned order": E("u8 u8", lambda k, x, y: x < y),
    "comparisons": E("f32 f32", lambda k, x, y: ((x < y) & (x >= 0) | (y > 0.5)) ^ ~(x != y)),
    "select": E("f32", lambda k, x: k.select(x > 0, x, 0.1 * x), lambda x: np.maximum(x, 0.1 * x)),
    "select by a scalar": E("f32", lambda k, x: k.select(k.block_id("x") == 1, x, 0), lambda x: x),
    "clamp": E("f32", lambda k, x: k.clamp(x, -0.5, 0.25), lambda x: x.clip(-0.5, 0.25)),
    "math": E("f32", lambda k, x: k.tanh(x) + k.sin(x) * k.cos(x) + k.log2(k.sqrt(k.exp(x)))),
    "fast math": E("f32", lambda k, x: k.exp(x, fast=True), np.exp),
    "rows": E("f32", lambda k, x: x - x.max(1, keepdims=True) + x.sum(axis=0)),
    "outer": E("f32", lambda k, x: x.min(-1)[:, None] * x.sum(0)[None]),
    "to a scalar": E("f32", lambda k, x: x.sum()),
    "through a scalar": E("f32", lambda k, x: x / abs(x).max(0).max()),
    "one row kept": E("f32", lambda k, x: x - x.max(keepdims=True)),
    "unsigned maximum": E("u32", lambda k, x: (x << 20).max(0)),
    "bitwise reduction": E(
        "i32", lambda k, x: k.reduce("xor", x, 0), lambda x: np.bitwise_xor.reduce(x, 0)
    ),
    "any": E("f32", lambda k, x: k.reduce("or", x > 0.9, 0), lambda x: (x > 0.9).any(0)),
    "all": E("f32", lambda k, x: k.reduce("and", x > -2), lambda x: True),
    "argmax": E(
        "f32",
        lambda k, x: k.select(x == x.max(1, keepdims=True), k.step(64), 64).min(1),
        lambda x: x.argmax(1),
    ),
    "sum of nibbles": E(
        "i32", lambda k, x: x.astype("u4").sum(1).astype("i32"), lambda x: x.sum(1) & 15
    ),
    "scan": E("f32", lambda k, x: k.scan("add", x), lambda x: x.cumsum(-1)),
    "step": E(
        "f32",
        lambda k, x: k.select(k.step(16)[:, None] * 3 >= k.step(64) % 48, x, -9),
        lambda x: np.where(ROWS * 3 >= COLUMNS % 48, x, -9),
    ),
    "negative index": E(
        "i32",
        lambda k, x: x + ((k.step(64) - 9) % 5 + (k.step(64) - 9) // 5).astype("i32"),
        lambda x: x + (COLUMNS - 9) % 5 + (COLUMNS - 9) // 5,
    ),
    "index to float": E("f32", lambda k, x: x + k.step(64).astype("f32"), lambda x: x + COLUMNS),
    "mask": E(
        "f32",
        lambda k, x: k.select(k.mask(SHAPE, (9, k.block_id("x") * 40)), x, 0),
        lambda x: x * (ROWS < 9) * (COLUMNS < 40),
    ),
    "array constant": E(
        "f32",
        lambda k, x: x * k.constant(COLUMNS / 4, (64,), "f32"),
        lambda x: x * COLUMNS / 4,
    ),
    "transpose": E("f32", lambda k, x: x.T),
    "reshape": E("f32", lambda k, x: x.reshape(16, -1, 32).max(2)),
    "slices": E("f32", lambda k, x: x[:8, 32:] - x[-8:, :32]),
    "a row": E("f32", lambda k, x: x[3]),
    "an element": E("f32", lambda k, x: x * x[3, -1]),
    "pairs": E("f32", lambda k, x: x[:, ::2] - x[..., 1::2]),
    "interleave": E(
        "f32 f32",
        lambda k, x, y: k.interleave(x, y),
        lambda x, y: np.stack([x, y], -1),
    ),
    "insert": E(
        "f32",
        lambda k, x: k.insert(-x[:, 32:], x, (0, 0)),
        lambda x: np.hstack([-x[:, 32:], x[:, 32:]]),
    ),
    "bitcast": E("f32", lambda k, x: k.bitcast(x, "i32") >> 23, lambda x: x.view("i4") >> 23),
    "bitcast to bytes": E("i32", lambda k, x: k.bitcast(x, "i8"), lambda x: x.view("i1")),
    "f16 to bf16": E("f16", lambda k, x: x.astype("bf16"), lambda x: x.astype("f4")),
    "signed bytes": E("i8", lambda k, x: x.astype("f16"), lambda x: x),
    "unsigned bytes": E(
        "u8", lambda k, x: x.astype("f32") + x.astype("i32").astype("f32"), lambda x: 2.0 * x
    ),
    "to bytes": E(
        "f32", lambda k, x: (abs(x) * 255).astype("u8"), lambda x: (abs(x) * 255).astype("u1")
    ),
    "u4": E("u8", lambda k, x: k.bitcast(x, "u4").astype("f16") - 8, lambda x: nibbles(x) - 8.0),
    "i4": E("u8", lambda k, x: k.bitcast(x, "i4").astype("i8"), lambda x: (nibbles(x) ^ 8) - 8.0),
    **{
        element: E(element, lambda k, x: x.astype("f16") * 2, lambda x: x.astype("f4") * 2)
        for element in ("f8E5M2", "f8E4M3FN", "f4E2M1FN")
    },
    "to f8": E("f16", lambda k, x: x.astype("f8E5M2"), lambda x: x),
    "product": E("f16 f16", lambda k, x, y: x @ y.T, lambda x, y: x.astype("f4") @ y.T),
    "product of bytes": E(
        "i8 i8",
        lambda k, x, y: x @ y.reshape(64, 16),
        lambda x, y: x.astype("i4") @ y.reshape(64, 16),
    ),
    "carried scalars": E("f32", counted, lambda x: (x * 0.5 + 2) * 2 + 2),
    "branches": E("f32", branched, lambda x: (x + 1) * 2),
    "repeat": E("f32", repeated, lambda x: x * 8),
    "slm": E("f32", through_slm, lambda x: x[:, 32:]),
}


@dataclass(frozen=True)
class Kernel:
    """`update` does to numpy's copies of the buffers what workgroup (1, 1) does to the last."""

    write: Any
    update: Any
    subgroups: int

    def build(self):
        k = KernelBuilder("k", subgroups=self.subgroups)
        self.write(k)
        return k

    def results(self, *buffers):
        copies = [buffer.copy() for buffer in buffers]
        self.update(*copies)
        return copies[-1]


KERNELS = {}


def kernel(update, subgroups=2):
    return lambda write: KERNELS.setdefault(write.__name__, Kernel(write, update, subgroups))


def put(target, value):
    target[...] = value


@kernel(lambda x, y: put(y[16:32], x[16:32] * 0.75))  # the simulator's first float is 0.75
def dynamic_shapes(k):
    scale = k.scalar("scale", "f32")
    x, y = k.buffer("X", (None, None), "f32"), k.buffer("Y", (None, None), "f32")
    row = k.block_id("x") * 16
    with k.loop(0, k.dim(x, 1), 48) as loop:
        k.store(k.load(x, (row, loop.index), (16, 48)) * scale, y, (row, loop.index))


@kernel(lambda x, y: put(y[16:32, :64], x[16:32, :64]))
def dynamic_rows_and_step(k):
    x, y = k.buffer("X", (None, 64), "f16"), k.buffer("Y", (None, 64), "f16")
    with k.loop(k.block_id("x") * 16, 32, k.grid_dim("x") * 16) as loop:
        k.store(k.load(x, (loop.index, 0), (16, 64)), y, (loop.index, 0))


@kernel(lambda x, y: put(y, x[:16, 3:35]))
def unaligned_column(k):
    x, y = k.buffer("X", (16, 64), "f16"), k.buffer("Y", (16, 32), "f16")
    k.store(k.load(x, (0, k.block_id("x") * 3), (16, 32)), y, (0, 0))


@kernel(lambda x, at, y: put(y, x[:, at[0] % 31 :][:, :32]))
def column_from_memory(k):
    x, at = k.buffer("X", (16, 64), "f16"), k.buffer("At", (4,), "i32")
    k.store(k.load(x, (0, at[0] % 31), (16, 32)), k.buffer("Y", (16, 32), "f16"), (0, 0))


@kernel(lambda x, y: put(y, np.pad(x, ((0, 6), (0, 14)), constant_values=-7)))
def padding(k):
    x, y = k.buffer("X", (10, 50), "f32"), k.buffer("Y", (16, 64), "f32")
    k.store(k.load(x, (0, 0), (16, 64), other=-7), y, (0, 0))


@kernel(lambda x, y: put(y[:9], np.where(COLUMNS < 40, x, 5)[:9]))
def masks(k):
    x, y = k.buffer("X", SHAPE, "f32"), k.buffer("Y", SHAPE, "f32")
    tile = k.load(x, (0, 0), SHAPE, mask=k.step(64) < 40, other=5)
    k.store(tile, y, (0, 0), mask=k.mask(SHAPE, (9, 64)))


@kernel(lambda x, y: put(y[1, 2], x[1, 1] + x[2, 0, 3]))
def batches(k):
    x, y = k.buffer("X", (3, 2, 16, 64), "f32"), k.buffer("Y", (2, 3, 16, 64), "f32")
    at = k.block_id("x")
    tile = k.load(x, (at, at, 0, 0), SHAPE) + k.load(x[-1, 0], (3, 0), (64,))
    k.store(tile, y[at, 2], (0, 0))


@kernel(lambda x, a, b, y: put(y, (x.astype("f4") @ a).astype("f2").astype("f4") @ b))
def low_rank_product(k):
    x, a = k.buffer("X", (32, 32), "f16"), k.buffer("A", (32, 8), "f16")
    thin = (k.load(x, (0, 0), (32, 32)) @ k.load(a, (0, 0), (32, 8))).astype("f16")
    product = thin @ k.load(k.buffer("B", (8, 32), "f16"), (0, 0), (8, 32))
    k.store(product, k.buffer("Y", (32, 32), "f32"), (0, 0))


@kernel(lambda a, b, c: put(c, a @ b))
def product_of_f32(k):
    a, b = k.buffer("A", (2, 8, 8), "f32"), k.buffer("B", (2, 8, 16), "f32")
    product = k.load(a, (0, 0, 0), (2, 8, 8)) @ k.load(b, (0, 0, 0), (2, 8, 16))
    k.store(product, k.buffer("C", (2, 8, 16), "f32"), (0, 0, 0))


@kernel(lambda a, b, c: put(c[:2], a[:2].astype("f4") @ b[:2]), subgroups=8)
def batched_product(k):
    a, b = k.buffer("A", (4, 32, 64), "f16"), k.buffer("B", (4, 64, 64), "f16")
    product = k.load(a, (0, 0, 0), (2, 32, 64)) @ k.load(b, (0, 0, 0), (2, 64, 64))
    k.store(product, k.buffer("C", (4, 32, 64), "f32"), (0, 0, 0))


@kernel(lambda x, y: put(y[:9, :24], x[3:12, 16:64:2]))
def views(k):
    x, y = k.buffer("X", SHAPE, "f32"), k.buffer("Y", (16, 32), "f32")
    at = k.block_id("x")
    k.store(k.load(x[at * 3 : 12, 16::2], (0, 0), (16, 32)), y[: at * 9, :-8], (0, 0))


@kernel(lambda x, y: put(y, x[:16, 16:80] + x[8:24, :64]))
def static_views_and_strides(k):
    x, y = k.buffer("X", (32, 80), "f32", strides=(96, 1)), k.buffer("Y", SHAPE, "f32")
    k.store(k.load(x[:, 16:], (0, 0), SHAPE) + k.load(x[8:], (0, 0), SHAPE), y, (0, 0))


@kernel(lambda x, y: put(y[1:2], x[1] * 2 + x[-1]))
def elements_in_a_branch(k):
    x, y = k.buffer("X", (64,), "f32"), k.buffer("Y", (64,), "f32")
    at = k.block_id("x")
    with k.branch((at > 0) & (at < k.dim(x, 0))) as branch:
        k.store(k.load(x, at) * 2 + x[-1], y, at)
    with branch.otherwise():
        k.store(k.load(x, 0, 64), y, 0)


@kernel(lambda x, ids, y: put(y, x[ids % 100]))
def gather(k):
    x, ids = k.buffer("X", (100,), "f32"), k.buffer("Ids", SHAPE, "i32")
    k.store(x[k.load(ids, (0, 0), SHAPE) % 100], k.buffer("Y", SHAPE, "f32"), (0, 0))


@kernel(lambda x, y: put(y, x[-1, COLUMNS ^ 5]))
def gather_from_a_view_of_slm(k):
    x, slm = k.buffer("X", SHAPE, "f32"), k.shared("slm", SHAPE, "f32")
    k.store(k.load(x, (0, 0), SHAPE), slm, (0, 0))
    k.store(slm[8:][-1, k.step(64) ^ 5], k.buffer("Y", (64,), "f32"), 0)


@kernel(lambda x, ids, y: put(y, x[ids & 7]))
def gather_of_rows(k):
    x, ids = k.buffer("X", (8, 64), "f16"), k.buffer("Ids", (16,), "i32")
    k.store(x[k.load(ids, 0, 16) & 7, :], k.buffer("Y", SHAPE, "f16"), (0, 0))


@kernel(lambda x, y: put(y, np.where(COLUMNS < 50, x[COLUMNS, ROWS * 2], -1)))
def masked_gather(k):
    x, y = k.buffer("X", (None, None), "f32"), k.buffer("Y", SHAPE, "f32")
    rows, columns = k.step(16)[:, None], k.step(64)
    k.store(k.gather(x, (columns, rows * 2), mask=columns < 50, other=-1), y, (0, 0))


@kernel(lambda x, y: put(y[::-3], x))
def scatter(k):
    x, y = k.buffer("X", (64,), "f32"), k.buffer("Y", (192,), "f32")
    k.scatter(k.load(x, 0, 64), y, 191 - 3 * k.step(64))


@kernel(lambda x, y: put(y[::2], np.where(x > 0, x, y[::2])))
def masked_scatter_of_rows(k):
    x, y = k.buffer("X", SHAPE, "f32"), k.buffer("Y", (32, 64), "f32")
    tile = k.load(x, (0, 0), SHAPE)
    k.scatter(tile, y, 2 * k.step(16), mask=tile > 0)


CASES = EXPRESSIONS | KERNELS
