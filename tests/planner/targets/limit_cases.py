"""A small kernel for each limit of LLVM 24, with one parameter that takes it across the limit."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.planner.rules.sketch import Sketch, kind_of


@dataclass(frozen=True)
class Case:
    rule: str
    # Gives the kernel and its pins.
    make: Callable
    beyond: object
    within: object
    # Other limits that forbid the same plan, in other words.
    also: tuple[str, ...]

    @property
    def name(self):
        return self.make.__name__


CASES = []


def limit(rule, beyond, within, also=()):
    def register(make):
        CASES.append(
            Case(f"target.{rule}", make, beyond, within, tuple(f"target.{x}" for x in also))
        )
        return make

    return register


def lanes(counts, data=None):
    return f"lane_layout = {list(counts)}, lane_data = {list(data or [1] * len(counts))}"


def grid(counts, block):
    return f"sg_layout = {list(counts)}, sg_data = {list(block)}"


def whole(k, kind, name=None):
    """A descriptor of a buffer that is just one tile."""
    memref, tile = f"memref<{kind}>", f"!xegpu.tensor_desc<{kind}>"
    made = f"xegpu.create_nd_tdesc {k.argument(memref)} : {memref} -> {tile}"
    return k.op(kind, made, name), tile


def positions(k, shape):
    """Row-major offsets and a full mask, which any layout can have, unlike a split step."""
    total, stride = None, 1
    for d in reversed(range(len(shape))):
        kind = f"{shape[d]}xindex"
        steps = k.op(kind, "vector.step : $"), k.op(kind, f"arith.constant dense<{stride}> : $")
        column = [extent if e == d else 1 for e, extent in enumerate(shape)]
        term = k.cast("vector.shape_cast", k.map("arith.muli", *steps), kind_of(column, "index"))
        term = k.cast("vector.broadcast", term, kind_of(shape, "index"))
        total, stride = k.map("arith.addi", total, term) if total else term, stride * shape[d]
    return total, k.splat(kind_of(shape, "i1"))


def gathered(k, kind, name=None):
    shape = [int(extent) for extent in kind.split("x")[:-1]]
    return k.gather(kind, name, at=positions(k, shape) if len(shape) > 1 else None)


def scattered(k, value):
    k.scatter(value, at=positions(k, k.shape(value)))


def batched_copy(k, kind):
    k.store(k.load(kind, "%x", through=whole(k, kind)), through=whole(k, kind))
    return k


@limit("batch", beyond=[1, 8, 16], within=[2, 8, 16])
def planes_of_subgroups(block):
    return batched_copy(Sketch(2), "2x8x16xf32"), {"%x": grid([2, 1, 1], block)}


@limit("byte_pairs", beyond=(1, 2), within=(4, 1))
def bytes_in_a_lane(data):
    k = Sketch(2)
    k.convert(k.load("32x32xi8", "%x"), grid([1, 1], [32, 32]))
    k.store("%x")
    return k, {"%x": lanes([1, 16], data)}


@limit("array_length", beyond=32, within=16)
def array_of_a_batch(width):
    pin = f"sg_data = [2, 8, 32], inst_data = [1, 8, {width}]"
    return batched_copy(Sketch(2), "2x8x32xf16"), {"%x": pin}


@limit("array_slices", beyond=32, within=16)
def slice_of_an_array(width):
    k = Sketch(1)
    k.store(k.slice(k.load("16x32xf16", "%x"), [8, 0], [8, width]))
    return k, {"%x": "inst_data = [16, 32]"}


@limit("transposed_view", beyond=2, within=1)
def transposed_load_of_a_view(data):
    k, view = Sketch(1), "memref<16x64xf16, strided<[64, 1], offset: 1024>>"
    tile, buffer = "!xegpu.tensor_desc<16x16xf16>", k.argument("memref<32x64xf16>")
    k.lines += [
        f"%view = memref.subview {buffer}[16, 0] [16, 64] [1, 1] : memref<32x64xf16> to {view}",
        f"%d = xegpu.create_nd_tdesc %view : {view} -> {tile}",
    ]
    k.store(k.transpose(k.load("16x16xf16", "%x", through=("%d", tile))))
    return k, {"%x": lanes([16, 1], [1, data])}


@limit("integer_dpas", beyond=("i8", "i32"), within=("f16", "f32"))
def product(types):
    k, (element, into) = Sketch(1), types
    a, b = k.splat(f"8x32x{element}"), k.load(f"32x16x{element}")
    k.store(k.dpas(a, b, into=into))
    return k, {}


@limit("gather", beyond=2, within=1)
def run_of_a_gather(data):
    k = Sketch(1)
    row = k.gather("32xf16", "%x", attribute="contiguity = 2 : i64")
    k.store_slm(row, matrix := k.slm("32xf16"))
    k.lines.append("gpu.barrier")
    k.scatter(k.load_slm("32xf16", matrix))
    return k, {"%x": lanes([16], [data])}


@limit("no_pattern", beyond=2, within=1)
def slice_of_a_workgroup(subgroups):
    k = Sketch(subgroups)
    k.store(k.slice(k.load("32x16xf32"), [16, 0], [16, 16]))
    return k, {}


def from_slm(k, kind, name):
    """SLM takes lanes that no other access does."""
    k.store_slm(k.gather(kind), matrix := k.slm(kind))
    k.lines.append("gpu.barrier")
    return k.load_slm(kind, matrix, name)


def through_slm(k, value):
    k.store_slm(value, matrix := k.slm(k.kinds[value]))
    k.lines.append("gpu.barrier")
    k.scatter(k.load_slm(k.kinds[value], matrix))


@limit("slice_lanes", beyond=[2, 8], within=[1, 16])
def slice_on_a_grid_of_lanes(counts):
    k = Sketch(1)
    through_slm(k, k.slice(from_slm(k, "4x16xf32", "%x"), [2, 0], [2, 16], "%y"))
    return k, {"%y": lanes(counts)}


@limit("constant", beyond=[n * n % 32 + n // 16 for n in range(32)], within=list(range(0, 64, 2)))
def table_over_subgroups(numbers):
    k = Sketch(2)
    at = k.op("32xindex", f"arith.constant dense<{numbers}> : $", "%at"), k.splat("32xi1")
    k.scatter(k.gather("32xf32", "%x", at=at))
    return k, {"%x": grid([2], [16])}


@limit("round_robin", beyond=[16, 16], within=[16, 32])
def transpose_in_rounds(block):
    k = Sketch(4)
    k.store(k.transpose(k.load("64x64xf32"), name="%y"))
    return k, {"%y": grid([2, 2], block)}


@limit("round_robin", beyond=[8, 16], within=[8, 32])
def broadcast_in_rounds(block):
    k = Sketch(4)
    k.store(k.cast("vector.broadcast", k.gather("32x1xf32"), "32x64xf32", "%y"))
    return k, {"%y": grid([2, 2], block)}


@limit("early_split", beyond="2x2x32xf32", within="4x2x16xf32")
def split_of_a_dimension(kind):
    k = Sketch(2)
    k.scatter(k.cast("vector.shape_cast", k.load("4x32xf32"), kind))
    return k, {}


@limit("split_replicas", beyond=[2, 2, 1], within=[2, 1, 1])
def split_with_replicas(counts):
    k = Sketch(4)
    planes = k.cast("vector.shape_cast", k.gather("128xf32"), "2x4x16xf32", "%x")
    scattered(k, planes)
    return k, {"%x": grid(counts, [1, 4, 16])}


def flat_sum(length, subgroups):
    k = Sketch(subgroups)
    row = k.gather(f"{length}xf32")
    total = k.op("f32", f"vector.reduction <add>, {row} : {k.type(row)} into f32")
    k.scatter(k.cast("vector.broadcast", total, "16xf32"))
    return k


@limit("reduction", beyond=(32, 2), within=(16, 1))
def flat_reduction_of_a_workgroup(sizes):
    return flat_sum(*sizes), {}


@limit("reduction_width", beyond=8, within=16)
def flat_reduction_on_few_lanes(length):
    return flat_sum(length, 1), {}


def reduced(kind, dims, subgroups, layout, start=None):
    """The pin is the layout in which the reduction takes its source."""
    k = Sketch(subgroups)
    source = gathered(k, kind)
    total = k.reduce(source, dims, start and k.gather(start), "%sum")
    k.lines[-1] = k.lines[-1].replace(
        f" {dims} :", f" {{layout_operand_0 = #xegpu.layout<{layout}>}} {dims} :"
    )
    k.scatter(total if k.shape(total) else k.cast("vector.broadcast", total, "16xf32"))
    return k, {}


@limit("scalar_reduction", beyond=([1, 2], [2, 16]), within=([2, 1], [1, 32]))
def grid_of_a_scalar(split):
    return reduced("2x32xf32", [0, 1], 2, grid(*split))


@limit("reduction_rounds", beyond=16, within=32)
def reduction_in_rounds(block):
    return reduced("2x64xf32", [1], 2, grid([1, 2], [2, block]))


@limit("cross_subgroup", beyond=3, within=4)
def row_over_subgroups(count):
    return reduced(f"1x{16 * count}xf32", [1], count, grid([1, count], [1, 16]))


@limit("cross_subgroup", beyond=[0, 1], within=[1, 0])
def order_of_partial_sums(order):
    return reduced("4x32xf32", [0], 4, f"{grid([2, 2], [2, 16])}, order = {order}")


def integers_reduced(element, dim, kind, subgroups=1):
    k = Sketch(subgroups)
    tile = k.load("16x16xi32")
    to, back = ("arith.index_cast",) * 2 if element == "index" else ("arith.trunci", "arith.extsi")
    start = k.op(f"16x{element}", "arith.constant dense<1> : $")
    operands = f"{k.cast(to, tile, f'16x16x{element}')}, {start} [{dim}]"
    text = f"vector.multi_reduction <{kind}>, {operands} : vector<16x16x{element}> to $"
    k.scatter(k.cast(back, k.op(f"16x{element}", text), "16xi32"))
    return k, {tile: lanes([1, 16])}


@limit("shuffled_element", beyond="index", within="i16")
def indices_across_lanes(element):
    return integers_reduced(element, 1, "add")


@limit("shuffled_element", beyond="i4", within="i8")
def nibbles_across_lanes(element):
    return integers_reduced(element, 1, "add")


@limit("index_order", beyond="minsi", within="add")
def least_index(kind):
    return integers_reduced("index", 0, kind, subgroups=2)


@limit("cross_subgroup_element", beyond="index", within="i32")
def partial_sums_of_a_type(element):
    k = Sketch(2)
    tile = k.load("2x16xi32", pin=grid([2, 1], [1, 16]))
    if element == "index":
        tile = k.cast("arith.index_cast", tile, "2x16xindex")
    start = k.op(f"16x{element}", "arith.constant dense<1> : $")
    total = k.reduce(tile, [0], start)
    k.scatter(k.cast("arith.index_cast", total, "16xi32") if element == "index" else total)
    pin = f"#xegpu.slice<#xegpu.layout<{grid([2, 1], [1, 16])}>, dims = [0]>"
    return k, {total: pin}


@limit("accumulator_rounds", beyond=16, within=32)
def accumulator_in_rounds(block):
    return reduced("2x64xf32", [0], 2, grid([1, 2], [2, block]), start="64xf32")


@limit("narrow_cast", beyond=8, within=16)
def cast_to_eight_bits(rows):
    k = Sketch(1, "cri")
    k.store(k.cast("arith.truncf", k.load(f"{rows}x16xf16"), f"{rows}x16xf8E5M2"))
    return k, {}


@limit("four_bit", beyond=[64, 16], within=[4, 64])
def block_of_nibbles(tile):
    k = Sketch(1, "cri")
    # Each is the one way in which that kind of block can be stored.
    op, kind = ("arith.extf", "64x64xf16") if tile[0] == 64 else ("vector.bitcast", "64x16xi16")
    k.store(k.cast(op, k.load("64x64xf4E2M1FN", "%x"), kind))
    return k, {"%x": f"inst_data = {tile}"}


@limit("reduction_lanes", beyond=2, within=1, also=["reduction_tile"])
def row_on_packed_lanes(data):
    k = Sketch(1)
    k.scatter(k.reduce(from_slm(k, "1x32xf32", "%x"), [1]))
    return k, {"%x": lanes([1, 16], [1, data])}


@limit("default_lanes", beyond=8, within=16)
def columns_on_few_lanes(count):
    return reduced("2x32xf32", [0], 2, f"{grid([1, 2], [2, 16])}, {lanes([1, count])}")


@limit("mask_tile", beyond=8, within=16)
def constant_mask_in_tiles(rows):
    k = Sketch(1)
    mask = k.op("16x16xi1", "vector.constant_mask [8, 16] : $", "%mask")
    sides = f"{k.load('16x16xf32')}, {k.load('16x16xf32')}"
    k.store(k.op("16x16xf32", f"arith.select {mask}, {sides} : vector<16x16xi1>, $", "%y"))
    return k, dict.fromkeys(["%mask", "%y"], f"inst_data = [{rows}, 16]")


@limit("mask", beyond=2, within=1)
def mask_on_packed_lanes(data):
    k = Sketch(1)
    mask = k.op("32xi1", f"vector.create_mask {k.index(21)} : $", "%mask")
    sides = f"{from_slm(k, '32xf32', '%x')}, {k.splat('32xf32')}"
    through_slm(k, k.op("32xf32", f"arith.select {mask}, {sides} : vector<32xi1>, $", "%y"))
    return k, dict.fromkeys(["%mask", "%y"], lanes([16], [data]))


@limit("table", beyond=[2, 16], within=[32])
def table_over_lanes(shape):
    k, numbers = Sketch(1), [float(n * n % 7) for n in range(32)]
    rows = [numbers[:16], numbers[16:]] if len(shape) > 1 else numbers
    k.scatter(k.op(kind_of(shape, "f32"), f"arith.constant dense<{rows}> : $", "%y"))
    return k, {"%y": lanes([*[1] * (len(shape) - 1), 16])}


@limit("slice_data", beyond=2, within=1)
def slice_of_packed_lanes(data):
    k = Sketch(1)
    numbers = k.cast("arith.index_cast", k.op("64xindex", "vector.step : $"), "64xi32")
    k.store_slm(k.slice(numbers, [32], [32], "%y"), matrix := k.slm("32xi32"))
    k.lines.append("gpu.barrier")
    k.scatter(k.load_slm("16xi32", matrix, at="8"))
    return k, {"%y": lanes([16], [data])}


@limit("broadcast", beyond="16x1xf32", within="1x16x1xf32")
def broadcast_two_ways(source):
    k = Sketch(2)
    planes = k.cast("vector.broadcast", k.gather(source), "2x16x16xf32", "%y")
    k.store(k.cast("vector.shape_cast", planes, "32x16xf32"))
    return k, {"%y": f"{grid([2, 1, 1], [1, 16, 16])}, inst_data = [1, 8, 16]"}


@limit("insert_lanes", beyond=8, within=16)
def insert_on_few_lanes(n):
    k, kind = Sketch(1), f"2x{2 * n}xf32"
    part, where = k.gather(f"1x{n}xf32"), f"{{offsets = [1, {n}], strides = [1, 1]}}"
    operands = f"{part}, {k.splat(kind)} {where} : {k.type(part)} into $"
    joined = k.map("math.absf", k.op(kind, f"vector.insert_strided_slice {operands}", "%y"))
    k.scatter(k.slice(joined, [1, n], [1, n]))
    return k, {"%y": lanes([1, n])}


@limit("narrow_float_run", beyond=16, within=1)
def eight_bit_floats_from_slm(data):
    k = Sketch(1, "cri")
    k.store(k.cast("arith.extf", k.transpose(from_slm(k, "16x16xf8E5M2", "%x")), "16x16xf16"))
    return k, {"%x": lanes([16, 1], [1, data])}


@limit("shape_cast", beyond=[0, 1, 2], within=[2, 1, 0], also=["split_replicas"])
def split_in_an_order(order):
    k = Sketch(4)
    scattered(k, k.cast("vector.shape_cast", k.load("2x64xf32"), "2x2x32xf32", "%x"))
    return k, {"%x": f"{grid([2, 2, 1], [1, 1, 32])}, order = {order}"}


@limit("reduction_tile", beyond=2, within=1, also=["default_lanes"])
def row_on_lanes_apart(rows):
    k = Sketch(1)
    column = k.cast("vector.shape_cast", k.reduce(from_slm(k, "2x8xf32", "%x"), [1]), "2x1xf32")
    through_slm(k, k.map("arith.addf", "%x", k.cast("vector.broadcast", column, "2x8xf32")))
    return k, {"%x": lanes([rows, 8]) + ", order = [0, 1]" * (rows > 1)}


@limit("row_lanes", beyond=[2, 8], within=[1, 16])
def plane_on_a_grid_of_lanes(counts):
    k, plane = Sketch(1), kind_of(counts, "f32")
    k.store_slm(gathered(k, f"2x{plane}"), matrix := k.slm(f"2x{plane}"))
    k.lines.append("gpu.barrier")
    planes = k.load_slm(f"2x{plane}", matrix)
    through_slm(k, k.op(plane, f"vector.extract {planes}[1] : $ from {k.type(planes)}", "%y"))
    return k, {"%y": lanes(counts)}


@limit("row_tile", beyond=32, within=16)
def row_of_several_tiles(length):
    k = Sketch(1)
    rows = k.gather(f"2x{length}xf32")
    k.scatter(k.op(f"{length}xf32", f"vector.extract {rows}[1] : $ from {k.type(rows)}", "%y"))
    return k, {"%y": "inst_data = [16]"}


@limit("row_position", beyond=True, within=False)
def row_at_run_time(dynamic):
    k = Sketch(1)
    rows, at = k.gather("2x16xf32"), k.argument("index") if dynamic else 1
    k.scatter(k.op("16xf32", f"vector.extract {rows}[{at}] : $ from {k.type(rows)}", "%y"))
    return k, {}


@limit("row_source", beyond=True, within=False)
def row_of_a_computed_tile(computed):
    k = Sketch(1)
    rows = k.gather("2x16xf32")
    rows = k.map("math.absf", rows) if computed else rows
    k.scatter(k.op("16xf32", f"vector.extract {rows}[1] : $ from {k.type(rows)}", "%y"))
    return k, {}


@limit("single_element", beyond=1, within=2)
def column_to_a_line(rows):
    k = Sketch(1)
    column = k.map("math.absf", k.gather(f"{rows}x1xf32"))
    k.scatter(k.op(f"{rows}xf32", f"vector.shape_cast {column} : {k.type(column)} to $"))
    return k, {}


@limit("batch_element", beyond="2x4", within="8")
def planes_of_nibbles(rows):
    k, kind = Sketch(1, "cri"), f"{rows}x64xf4E2M1FN"
    words = k.cast("vector.bitcast", k.load(kind, through=whole(k, kind)), f"{rows}x16xi16")
    k.store(words, through=whole(k, k.kinds[words]))
    return k, {}


@limit("reduction_rank", beyond=[0, 1, 2], within=[1, 2])
def reduction_of_planes(dims):
    return reduced("2x2x16xf32", dims, 1, lanes([1, 1, 16]))


@limit("carried_reduction", beyond=False, within=True)
def sum_of_a_carried_vector(computed_again):
    k = Sketch(2)
    with k.loop(4, k.gather("32xf32")) as carried:
        k.give(k.map("arith.addf", carried, k.gather("32xf32")))
    row = k.map("math.absf", "%result") if computed_again else "%result"
    k.scatter(k.cast("vector.broadcast", k.reduce(row, [0]), "32xf32"))
    return k, {}
