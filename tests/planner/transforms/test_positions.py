"""Elements, rows and slices are taken out of computed tiles and put into them, at both levels."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, right
from tests.support.tile_kernels import around, vec
from xeplan.planner import plan

LEVELS = {"workgroup": {"subgroups": 2}, "subgroup": {"subgroups": 1}}
EACH_LEVEL = pytest.mark.parametrize("level", LEVELS)
# The whole, the position and the part. `%b` is known only at run time.
PARTS = [
    ("4x16xf32", "2", "16xf32"),
    ("4x32xf16", "%b", "32xf16"),
    ("2x1x16xi32", "1", "1x16xi32"),
    ("1x4x16xf32", "0", "4x16xf32"),
    ("4x1xf32", "1", "1xf32"),
    ("4x32xf32", "%b, 5", "f32"),
    ("1xi32", "0", "i32"),
]


def computed(kind):
    name = "math.absi" if "xi" in kind else "arith.negf"
    return f"%whole = {name} %a : {vec(kind)}\n"


def right_at(level, tiles, body, tile):
    return right(computing(tiles, body, tile, **LEVELS[level]), level=level)


@EACH_LEVEL
@pytest.mark.parametrize(("whole", "position", "part"), PARTS)
def test_a_part_is_taken_out(level, whole, position, part):
    tile = part if "x" in part else f"16x{part}"
    body = f"""{computed(whole)}
        %part = vector.extract %whole[{position}] : {vec(part)} from {vec(whole)}
        %x = vector.broadcast %part : {vec(part)} to {vec(tile)}"""
    assert "slice" in kinds(right_at(level, {"%a": whole}, body, tile))


@EACH_LEVEL
@pytest.mark.parametrize(("whole", "position", "part"), PARTS[:3] + PARTS[5:6])
def test_a_part_is_put_in(level, whole, position, part):
    tiles, body = {"%a": whole}, computed(whole)
    if "x" in part:
        tiles["%part"] = part
    else:
        body += f"%part = arith.constant 7.0 : {part}\n"
    body += f"%x = vector.insert %part, %whole[{position}] : {vec(part)} into {vec(whole)}"
    assert "slice" in kinds(right_at(level, tiles, body, whole))


def test_a_constant_row_is_put_into_a_constant():
    body = """%row = arith.constant dense<1.0> : vector<16xf32>
        %rest = arith.constant dense<3.0> : vector<4x16xf32>
        %x = vector.insert %row, %rest[2] : vector<16xf32> into vector<4x16xf32>"""
    right_at("subgroup", {}, body, "4x16xf32")


@EACH_LEVEL
def test_a_poison_position_gives_some_row(level):
    body = f"""{computed("4x32xf32")}
        %x = vector.extract %whole[-1] : vector<32xf32> from vector<4x32xf32>"""
    assert plan(computing({"%a": "4x32xf32"}, body, "32xf32", **LEVELS[level]), level=level).text


@pytest.mark.parametrize(
    ("level", "source"), [("workgroup", "gpu.subgroup_id : index"), ("subgroup", "gpu.thread_id x")]
)
def test_a_position_on_which_the_owners_disagree_is_refused(level, source):
    body = f"""{computed("16x32xf32")}%at = {source}
        %x = vector.extract %whole[%at] : vector<32xf32> from vector<16x32xf32>"""
    result = plan(around(body, {"a": "16x32xf32"}, {"x": "32xf32"}, **LEVELS[level]), level=level)
    assert result.report.kernels[0].status == "unsatisfiable"
    assert "`vector.extract`" in result.summary


@EACH_LEVEL
def test_a_tile_is_made_from_scalars(level):
    body = """%u = arith.index_cast %b : index to i32
        %v = arith.constant 7 : i32
        %x = vector.from_elements %u, %v, %v, %u : vector<2x2xi32>"""
    right_at(level, {}, body, "2x2xi32")


def test_tiles_are_joined_through_slm():
    body = "%zeros = arith.constant dense<0.0> : vector<8x64xf32>\n"
    for name, part, whole, column in (("%y", "%a", "%zeros", 0), ("%x", "%w", "%y", 32)):
        body += f"{name} = vector.insert_strided_slice {part}, {whole} "
        body += f"{{offsets = [0, {column}], strides = [1, 1]}}"
        body += " : vector<8x32xf32> into vector<8x64xf32>\n"
    result = right_at("workgroup", {"%a": "8x32xf32", "%w": "8x32xf32"}, body, "8x64xf32")
    assert result.text.count("store_matrix") == 3


@pytest.mark.parametrize(
    ("offsets", "sizes"),
    [([1, 0, 0], [1, 4, 32]), ([0, 2, 0], [2, 2, 32]), ([0, 0, 16], [2, 4, 16])],
)
def test_a_slice_of_rank_three_goes_through_slm(offsets, sizes):
    part = "x".join(map(str, (*sizes, "f32")))
    body = f"""{computed("2x4x32xf32")}%x = vector.extract_strided_slice %whole
        {{offsets = {offsets}, sizes = {sizes}, strides = [1, 1, 1]}}
        : vector<2x4x32xf32> to {vec(part)}"""
    right_at("workgroup", {"%a": "2x4x32xf32"}, body, part)


def test_a_slice_of_indices_goes_through_slm():
    body = """%all = vector.step : vector<64xindex>
        %half = vector.extract_strided_slice %all {offsets = [32], sizes = [32], strides = [1]}
          : vector<64xindex> to vector<32xindex>
        %x = arith.index_cast %half : vector<32xindex> to vector<32xi32>"""
    right_at("workgroup", {}, body, "32xi32")


@EACH_LEVEL
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_row_sums_are_stored_as_a_column(level, rows):
    line, column = f"vector<{rows}xf32>", f"vector<{rows}x1xf32>"
    body = f"""%zeros = arith.constant dense<0.0> : {line}
        %sums = vector.multi_reduction <add>, %a, %zeros [1] : vector<{rows}x32xf32> to {line}
        %column = vector.shape_cast %sums : {line} to {column}
        %x = arith.negf %column : {column}"""
    right_at(level, {"%a": f"{rows}x32xf32"}, body, f"{rows}x1xf32")


def test_a_part_is_stored_after_every_copy_of_the_whole():
    body = f"""{computed("1xf32")}%x = vector.insert_strided_slice %w, %whole
        {{offsets = [0], strides = [1]}} : vector<1xf32> into vector<1xf32>"""
    right_at("workgroup", {"%a": "1xf32", "%w": "1xf32"}, body, "1xf32")


@EACH_LEVEL
def test_a_cast_to_the_same_shape_is_scattered(level):
    body = """%y = vector.broadcast %a : vector<1xf32> to vector<16xf32>
        %x = vector.shape_cast %y : vector<16xf32> to vector<16xf32>"""
    assert "unused" in kinds(right_at(level, {"%a": "1xf32"}, body, "16xf32"))


def test_a_store_reaches_behind_a_cast_that_adds_a_unit_dimension():
    body = """%row = vector.transpose %a, [1, 0] : vector<4x1xf32> to vector<1x4xf32>
        %x = vector.shape_cast %row : vector<1x4xf32> to vector<1x4x1xf32>"""
    right_at("workgroup", {"%a": "4x1xf32"}, body, "1x4x1xf32")
