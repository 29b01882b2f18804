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

    @property
    def name(self):
        return self.make.__name__


CASES = []


def limit(rule, beyond, within):
    def register(make):
        CASES.append(Case(f"target.{rule}", make, beyond, within))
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


def batched_copy(k, kind):
    k.store(k.load(kind, "%x", through=whole(k, kind)), through=whole(k, kind))
    return k


@limit("batch", beyond=[1, 8, 16], within=[2, 8, 16])
def planes_of_subgroups(block):
    return batched_copy(Sketch(2), "2x8x16xf32"), {"%x": grid([2, 1, 1], block)}


@limit("batch_rank", beyond=6, within=5)
def rank_of_a_batch(rank):
    shape = [*[1] * (rank - 3), 2, 8, 16]
    return batched_copy(Sketch(2), kind_of(shape, "f32")), {"%x": f"sg_data = {shape}"}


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


@limit("four_bit", beyond="inst_data = [64, 16]", within="inst_data = [8, 64]")
def block_of_nibbles(pin):
    k = Sketch(1, "cri")
    k.store(k.cast("arith.extf", k.load("64x64xf4E2M1FN", "%x"), "64x64xf16"))
    return k, {"%x": pin}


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


@limit("matrix", beyond=2, within=1)
def rounds_of_an_slm_load(rounds):
    k = Sketch(2)
    k.store_slm(k.load("2x16xf32"), matrix := k.slm("2x16xf32"))
    k.lines.append("gpu.barrier")
    k.store(k.transpose(k.transpose(k.load_slm("2x16xf32", matrix, "%x"))))
    return k, {"%x": f"inst_data = [1, {8 * rounds}], {lanes([1, 1], [1, 8])}"}


@limit("no_pattern", beyond=2, within=1)
def slice_of_a_workgroup(subgroups):
    k = Sketch(subgroups)
    k.store(k.slice(k.load("32x16xf32"), [16, 0], [16, 16]))
    return k, {}


@limit("slice_data", beyond=2, within=1)
def slice_of_packed_lanes(data):
    k = Sketch(1)
    through_slm(k, k.slice(from_slm(k, "64xf32", "%x"), [32], [32], "%y"))
    return k, {"%y": lanes([16], [data])}


def from_slm(k, kind, name):
    """SLM takes lanes that no other access does."""
    k.store_slm(k.gather(kind), matrix := k.slm(kind))
    k.lines.append("gpu.barrier")
    return k.load_slm(kind, matrix, name)


def through_slm(k, value):
    k.store_slm(value, matrix := k.slm(k.kinds[value]))
    k.lines.append("gpu.barrier")
    k.scatter(k.load_slm(k.kinds[value], matrix))


@limit("insert_lanes", beyond=8, within=16)
def insert_on_few_lanes(count):
    k = Sketch(1)
    part, where = k.gather("16xf32"), "offsets = [16], strides = [1] : vector<16xf32> into $"
    k.scatter(
        k.op("32xf32", f"vector.insert_strided_slice {part}, {k.gather('32xf32')} {where}", "%y")
    )
    return k, {"%y": lanes([count])}


@limit("slice_lanes", beyond=[2, 8], within=[1, 16])
def slice_on_a_grid_of_lanes(counts):
    k = Sketch(1)
    through_slm(k, k.slice(from_slm(k, "4x16xf32", "%x"), [2, 0], [2, 16], "%y"))
    return k, {"%y": lanes(counts)}


@limit("row_lanes", beyond=[2, 8], within=[1, 16])
def plane_on_a_grid_of_lanes(counts):
    k = Sketch(1)
    planes = k.cast("vector.shape_cast", from_slm(k, "4x16xf32", "%x"), "2x2x16xf32")
    through_slm(k, k.op("2x16xf32", f"vector.extract {planes}[1] : $ from {k.type(planes)}", "%y"))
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


@limit("broadcast", beyond=([2, 1, 1], [1, 2, 32]), within=([1, 2, 1], [2, 1, 32]))
def broadcast_two_ways(split):
    k = Sketch(2)
    k.scatter(k.cast("vector.broadcast", k.gather("2x1xf32"), "2x2x32xf32", "%y"))
    return k, {"%y": grid(*split)}


@limit("early_split", beyond="2x2x32xf32", within="4x2x16xf32")
def split_of_a_dimension(kind):
    k = Sketch(2)
    k.scatter(k.cast("vector.shape_cast", k.load("4x32xf32"), kind))
    return k, {}


@limit("shape_cast", beyond=[0, 1], within=[1, 0])
def merge_in_an_order(order):
    k = Sketch(4)
    k.scatter(k.cast("vector.shape_cast", k.load("2x32xf32", "%x"), "64xf32"))
    return k, {"%x": f"{grid([2, 2], [1, 16])}, order = {order}"}


def sums(kind, dims, subgroups, start=None):
    k = Sketch(subgroups)
    total = k.reduce(k.gather(kind, "%x"), dims, start and k.gather(start), "%sum")
    k.scatter(total if k.shape(total) else k.cast("vector.broadcast", total, "16xf32"))
    return k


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
    source = k.gather(kind)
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


@limit("reduction_lanes", beyond=8, within=16)
def row_on_few_lanes(count):
    return reduced("1x16xf32", [1], 1, lanes([1, count]))


@limit("reduction_tile", beyond=32, within=16)
def row_in_one_tile(length):
    return reduced("2x32xf32", [1], 2, f"inst_data = [1, {length}]")


@limit("default_lanes", beyond=8, within=16)
def columns_on_few_lanes(count):
    return reduced("2x32xf32", [0], 2, f"{grid([1, 2], [2, 16])}, {lanes([1, count])}")


@limit("cross_subgroup", beyond=3, within=4)
def row_over_subgroups(count):
    return reduced(f"1x{16 * count}xf32", [1], count, grid([1, count], [1, 16]))


@limit("cross_subgroup", beyond=[0, 1], within=[1, 0])
def order_of_partial_sums(order):
    return reduced("4x32xf32", [0], 4, f"{grid([2, 2], [2, 16])}, order = {order}")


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
