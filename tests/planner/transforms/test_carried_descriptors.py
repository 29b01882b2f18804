"""Descriptors that loops and branches hand on, or that carry their own offsets."""

import re

import pytest

from tests.planner.transforms.accesses.kernels import kernel, kinds, load, right, store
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
    assert "carried" in kinds(right(carrying(name)))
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


@pytest.mark.parametrize("offsets", ["[%b32, 0]", ""])
def test_offsets_move_to_the_accesses(offsets):
    def copy(at):
        body = load("32x32xf32", MATRIX, at) + store("32x32xf32", MATRIX, at)
        return kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body, grid=3 if offsets else 1)

    old = re.sub(r"(tdesc %[XY])", rf"\1{offsets}", copy("").replace("[]", ""))
    assert verdict(plan(old).text, copy(offsets[1:-1] or "0, 0")).verdict == "right"
    assert "target.operand" in plan(old, rewrite=False).summary


def test_a_matrix_descriptor_is_not_chosen_at_run_time():
    slm, kind = "memref<32x32xf32, 3>", "!xegpu.mem_desc<32x32xf32>"
    body = "".join(
        f"%{n} = memref.alloca() : {slm}\n%{n}d = xegpu.create_mem_desc %{n} : {slm} -> {kind}\n"
        for n in "PQ"
    )
    body += f"""%yes = arith.cmpi eq, %b, %c1 : index
        %d = arith.select %yes, %Pd, %Qd : {kind}
        %x = xegpu.load_matrix %d[0, 0] : {kind} -> {TILE}{store("32x32xf32", MATRIX, "%b32, 0")}"""
    assert "target.carried_descriptor" in plan(kernel(f"%Y: {MATRIX}", body)).summary


@pytest.mark.parametrize(
    ("argument", "head"),
    [(f"%x: {TILE}", ""), (f"%d: {KIND}", f"%x = xegpu.load_nd %d[0, 0] : {KIND} -> {TILE}")],
)
def test_a_tile_or_a_descriptor_is_no_argument_of_a_kernel(argument, head):
    text = kernel(f"{argument}, %Y: {MATRIX}", head + store("32x32xf32", MATRIX, "%b32, 0"))
    assert verdict(plan(text, llvm="main").text).verdict == "not_lowered"
    assert "target.argument" in plan(text).summary
