"""Elementwise ops that a compiler does not lower become others with the same bits."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, right

F, I, B = "vector<16x32xf32>", "vector<16x32xi32>", "vector<16x32xi1>"  # noqa: E741
H, E = "vector<16x32xf16>", "vector<16x32xf8E5M2>"
BY_FLAG = f"\n%x = arith.select %flag, %a, %w : {B}, "
CASES = {
    "fma": ("f32", f"%x = vector.fma %a, %w, %a : {F}", "f32"),
    "clampf": (
        "f32",
        f"%high = math.absf %w : {F}\n%low = arith.negf %high : {F}\n"
        f"%x = math.clampf %a to [%low, %high] : {F}",
        "f32",
    ),
    "isinf": (
        "f32",
        f"%q = arith.divf %a, %w : {F}\n%flag = math.isinf %q : {F}{BY_FLAG}{F}",
        "f32",
    ),
    "isnormal": ("f32", f"%flag = math.isnormal %a : {F}{BY_FLAG}{F}", "f32"),
    "convertf": ("f16", f"%x = arith.convertf %a : {H} to vector<16x32xbf16>", "bf16"),
    "select": (
        "f32",
        f"%first = arith.cmpi eq, %b, %c0 : index\n%x = arith.select %first, %a, %w : {F}",
        "f32",
    ),
    "extf": ("f8E5M2", f"%x = arith.extf %a : {E} to {F}", "f32"),
    "truncf": ("f32", f"%x = arith.truncf %a : {F} to {E}", "f8E5M2"),
    "fpowi": (
        "f32",
        f"%n = arith.constant dense<3> : {I}\n%x = math.fpowi %a, %n : {F}, {I}",
        "f32",
    ),
    "sincos": ("f32", f"%u, %v = math.sincos %a : {F}\n%x = arith.subf %u, %v : {F}", "f32"),
    "addui_extended": (
        "i32",
        f"%u, %flag = arith.addui_extended %a, %w : {I}, {B}\n"
        f"%x = arith.select %flag, %u, %w : {B}, {I}",
        "i32",
    ),
    "mulsi_extended": (
        "i32",
        f"%u:2 = arith.mulsi_extended %a, %w : {I}\n%x = arith.xori %u#0, %u#1 : {I}",
        "i32",
    ),
    "mului_extended": ("i32", f"%u, %x = arith.mului_extended %a, %w : {I}", "i32"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_op_that_does_not_lower_is_written_with_others(name):
    given, body, made = CASES[name]
    tiles = {value: f"16x32x{given}" for value in ("%a", "%w") if value in body}
    assert "arithmetic" in kinds(right(computing(tiles, body, f"16x32x{made}")))
