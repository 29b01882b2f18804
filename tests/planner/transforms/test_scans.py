"""`vector.scan`, by a triangle or through SLM, or else refused with a recipe."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, load, messages, right
from xeplan.planner import plan


def scanning(element, kind="add", dim=1, inclusive=True, result="%x", before=""):
    tile, rest = f"8x32x{element}", f"{(32, 8)[dim]}x{element}"
    names = "%x, %last" if result == "%x" else "%all, %x"
    body = (
        f"{before}{names} = vector.scan <{kind}>, {'%wide' if before else '%a'}, %s "
        f"{{inclusive = {str(inclusive).lower()}, reduction_dim = {dim} : i64}} "
        f": vector<{tile}>, vector<{rest}>"
    )
    tiles = {"%a": "8x32xf16" if before else tile, "%s": rest}
    return computing(tiles, body, tile if result == "%x" else rest)


WIDENED = "%wide = arith.extf %a : vector<8x32xf16> to vector<8x32xf32>\n"


@pytest.mark.parametrize(
    "text",
    [scanning("f16"), scanning("bf16", inclusive=False), scanning("f32", before=WIDENED)],
    ids=["f16", "exclusive", "widened"],
)
def test_a_sum_of_narrow_floats_is_a_product_with_a_triangle(text):
    result = right(text)
    assert "scan" in kinds(result)
    assert messages(result).mma > 0


@pytest.mark.parametrize(
    "options",
    [
        {"element": "f32"},
        {"element": "i32", "inclusive": False},
        {"element": "f32", "kind": "maximumf", "dim": 0},
        {"element": "i32", "result": "%last"},
    ],
    ids=str,
)
def test_any_other_keeps_its_precision_through_slm(options):
    result = right(scanning(**options))
    assert "scan" in kinds(result)
    assert messages(result).mma == 0


def test_without_slm_the_refusal_has_a_recipe_that_works():
    [report] = plan(scanning("f32"), forbid={"slm"}).report.kernels
    assert report.status == "unsatisfiable"
    assert any("shifted by" in (cause.advice or "") for cause in report.conflict)
    body, total = load("8x16xf32", "memref<8x16xf32>", "0, 0", "%t0", "%A"), "%t0"
    for shift in range(1, 16):
        name = "%x" if shift == 15 else f"%sum{shift}"
        body += load("8x16xf32", "memref<8x16xf32>", f"0, -{shift}", f"%t{shift}", "%A")
        body += f"\n{name} = arith.addf {total}, %t{shift} : vector<8x16xf32>"
        total = name
    right(computing({}, body, "8x16xf32", more=["%A: memref<8x16xf32>"]), forbid={"slm"})
