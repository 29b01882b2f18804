"""Descriptors that loops and branches hand on."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, kinds, right
from tests.support.verifying import verdict
from xeplan.planner import plan

MATRIX, TILE, KIND = "memref<96x32xf32>", "vector<32x32xf32>", "!xegpu.tensor_desc<32x32xf32>"
MOVE = f"""%x = xegpu.load_nd %from[%b32, %c0] : {KIND} -> {TILE}
    %y = vector.transpose %x, [1, 0] : {TILE} to {TILE}
    xegpu.store_nd %y, %to[%b32, %c0] : {TILE}, {KIND}"""
LOOP = f"""%r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%from = %d, %to = %e)
      -> ({KIND}, {KIND}) {{
    {MOVE}
    scf.yield YIELDED : {KIND}, {KIND}
    }}"""
BODIES = {
    "unchanged": LOOP.replace("YIELDED", "%from, %to"),
    "swapped": LOOP.replace("YIELDED", "%to, %from"),
    "branch": f"""%yes = arith.cmpi eq, %b, %c1 : index
        %from, %to = scf.if %yes -> ({KIND}, {KIND}) {{
          scf.yield %d, %e : {KIND}, {KIND}
        }} else {{
          scf.yield %e, %d : {KIND}, {KIND}
        }}
        {MOVE}""",
    "while": f"""%r:3 = scf.while (%p = %d, %q = %e, %i = %c0)
          : ({KIND}, {KIND}, index) -> ({KIND}, {KIND}, index) {{
          %again = arith.cmpi ult, %i, %c3 : index
          scf.condition(%again) %p, %q, %i : {KIND}, {KIND}, index
        }} do {{
        ^bb0(%from: {KIND}, %to: {KIND}, %j: index):
          {MOVE}
          %next = arith.addi %j, %c1 : index
          scf.yield %to, %from, %next : {KIND}, {KIND}, index
        }}""",
}


def carrying(name, first=MATRIX, second=MATRIX, sizes="", subgroups=2):
    body = f"""%d = xegpu.create_nd_tdesc %X{sizes} : {first} -> {KIND}
        %e = xegpu.create_nd_tdesc %Y{sizes} : {second} -> {KIND}
        {BODIES[name]}"""
    return kernel(f"%X: {first}, %Y: {second}", body, subgroups)


@pytest.mark.parametrize("name", BODIES)
def test_the_memref_is_carried_instead(name):
    assert "descriptor" in kinds(right(carrying(name)))
    assert "without `--no-rewrite`" in plan(carrying(name), rewrite=False).summary


def test_or_the_pointer():
    right(carrying("swapped", "i64", "i64", ", shape: [96, 32], strides: [%c32, 1]"))


def test_a_layout_in_the_type_is_kept_or_dropped_as_asked():
    fields = "sg_layout = [1, 2], sg_data = [32, 16]"
    text = carrying("swapped").replace(KIND, f"{KIND[:-1]}, #xegpu.layout<{fields}>>")
    for replan in (False, True):
        planned = plan(text, replan=replan).text
        assert verdict(planned, carrying("swapped")).verdict == "right"
        assert (f"{KIND[:-1]}, #" in planned) != replan


def test_memrefs_of_two_types_are_refused():
    assert "target.carried_descriptor" in plan(carrying("branch", "memref<96x64xf32>")).summary


def test_the_compiler_fails_on_it_as_it_is():
    assert "along control flow edge" in verdict(carrying("swapped", subgroups=1)).detail
