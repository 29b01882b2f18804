"""A block access that is illegal, or that no message fits, is rewritten and stays right."""

import re

import pytest

from tests.planner.transforms.accesses.kernels import (
    kernel,
    kinds,
    load,
    messages,
    reading,
    right,
    store,
    writing,
)
from tests.support import files
from xeplan.planner import plan

VIEW = "memref<40x56xf16, strided<[128, 1], offset: 8>>"
# The memref, the tile, where it starts, and what the access becomes.
ACCESSES = {
    "a base off the line, cut at both ends": (VIEW, "16x64xf16", "%b16, 0", "block"),
    "columns before such a base": (VIEW, "16x32xf16", "%b16, -8", "scattered"),
    "an odd width, not reached": (
        "memref<40x63xf16, strided<[64, 1]>>",
        "16x32xf16",
        "%b16, 16",
        "block",
    ),
    "an odd width, reached": (
        "memref<40x63xf16, strided<[64, 1]>>",
        "16x32xf16",
        "%b16, 32",
        "scattered",
    ),
    "an odd pitch, before and after": ("memref<20x37xf32>", "8x48xf32", "%b8, -3", "scattered"),
    "one row of an odd pitch": ("memref<2x301xf32>", "1x512xf32", "%b, 0", "either"),
    "planes, the last one outside": ("memref<2x20x32xf32>", "1x32x32xf32", "%b, 0, 0", "block"),
    "planes off the line": ("memref<3x9x40xf16>", "1x8x32xf16", "%b, 2, 0", "scattered"),
    "one row of each plane": ("memref<16x2x64xf32>", "16x1x64xf32", "0, %b, 0", "block"),
    "whole planes": ("memref<5x16x32xf32>", "2x16x32xf32", "%b2, 0, 0", "block"),
    "parts of planes": ("memref<5x20x32xf32>", "2x8x32xf32", "%b2, 16, 0", "scattered"),
    "rank 4": ("memref<2x3x16x32xf16>", "1x1x16x32xf16", "1, %b, 0, 0", "block"),
    "a line past the end": ("memref<151xf16>", "64xf16", "%b64", "scattered"),
    "64 bits": ("memref<20x16xf64>", "8x16xf64", "%b8, 0", "scattered"),
    "one column": ("memref<40x32xf32>", "16x1xf32", "%b16, 5", "scattered"),
}


@pytest.mark.parametrize("name", ACCESSES)
def test_a_load_gives_zero_outside(name):
    memref, tile, at, form = ACCESSES[name]
    result = right(reading(memref, tile, load(tile, memref, at)))
    first = result.report.kernels[0].rewrites[0]
    assert "xegpu.load_nd" in first.message
    assert form == "either" or first.kind == {"scattered": "gather"}.get(form, form)


@pytest.mark.parametrize("name", ACCESSES)
def test_a_store_leaves_the_outside_alone(name):
    memref, tile, at, form = ACCESSES[name]
    result = right(writing(memref, tile, store(tile, memref, at)))
    last = result.report.kernels[0].rewrites[-1]
    assert "xegpu.store_nd" in last.message
    assert form == "either" or last.kind == {"scattered": "scatter"}.get(form, form)


@pytest.mark.parametrize("pointer", ["i64", "ui64"])
def test_a_pointer_with_an_odd_pitch(pointer):
    shape = ", shape: [40, 100], strides: [100, 1]"
    text = reading(pointer, "16x32xf16", load("16x32xf16", pointer, "%b16, 80", shape=shape))
    assert kinds(right(text))[0] == "gather"


def test_a_view_that_moves_within_a_line_keeps_its_block_load():
    view = "memref<32x32xf32, strided<[128, 1], offset: ?>>"
    body = f"%V = memref.subview %X[0, %b2] [32, 32] [1, 1] : memref<32x128xf32> to {view}"
    body += load("32x32xf32", view, "0, 0", source="%V")
    assert messages(right(reading("memref<32x128xf32>", "32x32xf32", body))).gather == 0


@pytest.mark.parametrize(
    ("memref", "gathers"),
    [("memref<?x?x64xf16>", False), ("memref<?x?x?xf16>", True), ("memref<6x?x16xf16>", True)],
)
def test_nobody_has_promised_that_each_plane_starts_aligned(memref, gathers):
    text = reading(memref, "1x16x32xf16", load("1x16x32xf16", memref, "%b, 0, 0"))
    assert (messages(right(text)).gather > 0) == gathers


def test_a_descriptor_that_a_loop_carries():
    memref, tile = "memref<20x37xf32>", "!xegpu.tensor_desc<8x16xf32>"
    body = f"""%t = xegpu.create_nd_tdesc %X : {memref} -> {tile}
        %zero = arith.constant dense<0.0> : vector<8x16xf32>
        %x, %last = scf.for %k = %c0 to %c64 step %c16 iter_args(%s = %zero, %u = %t)
            -> (vector<8x16xf32>, {tile}) {{
          %v = xegpu.load_nd %u[%b8, %k] : {tile} -> vector<8x16xf32>
          %n = arith.addf %s, %v : vector<8x16xf32>
          scf.yield %n, %u : vector<8x16xf32>, {tile}
        }}"""
    text = right(reading(memref, "8x16xf32", body)).text
    assert "vector.step" not in text[text.index("scf.for") : text.index("scf.yield")]


@pytest.mark.parametrize(("memref", "sent"), [(VIEW, 1), ("memref<40x57xf16>", 0)])
def test_an_illegal_prefetch_is_moved_or_removed(memref, sent):
    tile, hint = "!xegpu.tensor_desc<16x32xf16>", "l1_hint = #xegpu.cache_hint<cached>"
    body = f"""%p = xegpu.create_nd_tdesc %X : {memref} -> {tile}
        xegpu.prefetch_nd %p[%b16, 0] <{{{hint}}}> : {tile}"""
    result = right(reading(memref, "16x32xf16", body + load("16x32xf16", memref, "%b16, 0")))
    assert messages(result).prefetch == result.text.count(hint) == sent


def slice_of(source, whole, offsets, sizes, element="f32"):
    return (
        f"\n%x = vector.extract_strided_slice {source} {{offsets = {offsets}, sizes = {sizes}, "
        f"strides = [1, 1]}} : vector<{whole}x{element}> to vector<{sizes[0]}x{sizes[1]}x{element}>"
    )


def test_a_slice_is_loaded_where_its_load_stood():
    memref = "memref<40x56xf32>"
    body = load("16x64xf32", memref, "%b16, 0", "%w")
    body += "\n%ones = arith.constant dense<1.0> : vector<16x64xf32>"
    body += store("16x64xf32", memref, "%b16, 0", "%ones", "%X")
    body += slice_of("%w", "16x64", [8, 32], [8, 32])
    result = right(reading(memref, "8x32xf32", body))
    assert "slice" in kinds(result)
    assert "%w = " not in result.text


def test_a_slice_after_a_cast_and_a_row_after_that():
    memref = "memref<48x64xf16>"
    body = load("16x64xf16", memref, "%b16, 0", "%w")
    body += "\n%e = arith.extf %w : vector<16x64xf16> to vector<16x64xf32>"
    body += slice_of("%e", "16x64", [8, 32], [8, 32]).replace("%x", "%s")
    body += "\n%x = vector.extract %s[3] : vector<32xf32> from vector<8x32xf32>"
    assert kinds(right(reading(memref, "32xf32", body))).count("slice") == 1


def test_a_load_stays_for_its_other_users():
    memref = "memref<48x64xf32>"
    body = load("16x64xf32", memref, "%b16, 0", "%w") + slice_of("%w", "16x64", [0, 32], [16, 32])
    body += store("16x64xf32", memref, "%b16, 0", "%w", "%Z")
    assert "%w = xegpu.load_nd" in right(reading(memref, "16x32xf32", body, f", %Z: {memref}")).text


@pytest.mark.parametrize(("tile", "subgroups"), [("64x64xf32", 6), ("1x4xf32", 8)])
def test_a_store_that_subgroups_would_repeat_is_guarded_by_a_barrier(tile, subgroups):
    memref = "memref<192x64xf32>"
    body = load(tile, memref, "%b64, 0") + f"\n%y = arith.addf %x, %x : vector<{tile}>"
    body += store(tile, memref, "%b64, 0", "%y", "%X")
    result = right(kernel(f"%X: {memref}", body, subgroups))
    assert messages(result).barrier == 1


@pytest.mark.parametrize("name", ["base_offset", "odd_pitch", "batch_and_head", "sixteen_floats"])
def test_only_the_rewritten_lines_change(name):
    text = files.kernel(f"rewrite/{name}").replace("\n", "\r\n")
    result = plan(text)
    rewritten = {rewrite.line for rewrite in result.report.kernels[0].rewrites}
    notes = {note.line for note in result.report.kernels[0].diagnostics}
    # An op may read its operand through a conversion.
    lines = iter(re.sub(r"_tiles\d*", "", result.text).splitlines(keepends=True))
    assert rewritten
    assert rewritten <= notes
    for number, line in enumerate(text.splitlines(keepends=True), 1):
        if number not in rewritten and "_nd %" not in line:
            assert line in lines
    assert "\n" not in result.text.replace("\r\n", "")
