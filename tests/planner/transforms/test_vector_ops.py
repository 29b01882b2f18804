"""Reductions, slices and constants that a compiler distributes only in another form."""

import pytest

from tests.planner.transforms.accesses.kernels import (
    computing,
    kernel,
    kinds,
    load,
    messages,
    reading,
    right,
    store,
)

TILE = "vector<16x32xf32>"


def reducing(shape, dim, kind="add", **launch):
    tile, rest = f"{shape[0]}x{shape[1]}xf32", f"{shape[1 - dim]}xf32"
    types = f"vector<{tile}> to vector<{rest}>"
    body = f"%x = vector.multi_reduction <{kind}>, %a, %s [{dim}] : {types}"
    return computing({"%a": tile, "%s": rest}, body, rest, **launch)


@pytest.mark.parametrize(
    ("shape", "kind"), [((4, 40), "add"), ((1, 72), "maximumf"), ((2, 5), "mul")]
)
def test_ragged_rows_are_reduced_in_pieces(shape, kind):
    assert "reduction" in kinds(right(reducing(shape, 1, kind)))


def test_a_subgroup_reduces_ragged_columns_in_pieces():
    assert "reduction" in kinds(right(reducing((4, 40), 0, subgroups=1), level="subgroup"))


def test_a_ragged_reduction_that_has_a_plan_stays():
    assert "reduction" not in kinds(right(reducing((4, 40), 0)))


def test_a_subgroup_sums_columns_over_a_loop():
    line = "vector<16xf32>"
    body = f"""%zeros = arith.constant dense<0.0> : {line}
        %x = scf.for %k = %c0 to %c16 step %c8 iter_args(%sum = %zeros) -> ({line}) {{
          {load("8x16xf32", "memref<16x48xf32>", "%k, %b16", "%a")}
          %next = vector.multi_reduction <add>, %a, %sum [0] : vector<8x16xf32> to {line}
          scf.yield %next : {line}
        }}"""
    right(reading("memref<16x48xf32>", "16xf32", body, subgroups=1), level="subgroup")


def test_slices_of_a_computed_tile_go_through_slm_after_one_store():
    body = "%e = math.absf %a : vector<16x64xf32>\n"
    for name, column in (("%u", 0), ("%v", 32)):
        where = f"offsets = [0, {column}], sizes = [16, 32], strides = [1, 1]"
        body += f"{name} = vector.extract_strided_slice %e {{{where}}}"
        body += f" : vector<16x64xf32> to {TILE}\n"
    result = right(
        computing({"%a": "16x64xf32"}, f"{body}%x = arith.subf %u, %v : {TILE}", "16x32xf32")
    )
    assert kinds(result).count("slice") == 2
    assert result.text.count("xegpu.store_matrix") == 1


def test_a_slice_of_a_masked_load_has_its_own_mask():
    memref = "memref<48x64xf32>"
    body = f"""%low = arith.constant -2.0 : f32
        %left = arith.addi %b8, %c32 : index
        %m = vector.create_mask %c8, %left : vector<16x64xi1>
        %w = vector.transfer_read %X[%b16, %c0], %low, %m : {memref}, vector<16x64xf32>
        %x = vector.extract_strided_slice %w
          {{offsets = [4, 32], sizes = [8, 32], strides = [1, 1]}}
          : vector<16x64xf32> to vector<8x32xf32>"""
    result = right(reading(memref, "8x32xf32", body))
    assert "slice" in kinds(result)
    assert messages(result).slm_store == 0


SPLATS = {
    "a scalar": ("1.5 : f32", f"vector.broadcast %s : f32 to {TILE}"),
    "a row": ("dense<1.5> : vector<32xf32>", f"vector.broadcast %s : vector<32xf32> to {TILE}"),
    "a line": ("dense<1.5> : vector<512xf32>", f"vector.shape_cast %s : vector<512xf32> to {TILE}"),
    "a transpose": (
        "dense<1.5> : vector<32x16xf32>",
        f"vector.transpose %s, [1, 0] : vector<32x16xf32> to {TILE}",
    ),
}


@pytest.mark.parametrize("rewrite", [True, False])
@pytest.mark.parametrize("name", SPLATS)
def test_a_constant_is_not_folded_into_one_without_a_layout(name, rewrite):
    memref, (constant, op) = "memref<48x32xf32>", SPLATS[name]
    body = load("16x32xf32", memref, "%b16, 0", "%w")
    body += f"\n%s = arith.constant {constant}\n%k = {op}\n%x = arith.addf %w, %k : {TILE}"
    body += store("16x32xf32", memref, "%b16, 0")
    right(kernel(f"%X: {memref}, %Y: {memref}", body), rewrite=rewrite)


def test_a_subgroups_slice_that_is_narrower_than_its_lanes():
    memref = "memref<24x16xf16>"
    body = load("8x16xf16", memref, "%b8, 0", "%w")
    for name, column in (("%u", 0), ("%v", 8)):
        where = f"offsets = [0, {column}], sizes = [8, 8], strides = [1, 1]"
        body += f"\n{name} = vector.extract_strided_slice %w {{{where}}}"
        body += " : vector<8x16xf16> to vector<8x8xf16>"
    body += "\n%x = arith.mulf %u, %v : vector<8x8xf16>"
    right(reading(memref, "8x8xf16", body, subgroups=1), level="subgroup")
