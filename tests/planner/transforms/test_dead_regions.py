"""Loops, branches and casts that a compiler folds, or finds never to run."""

import pytest

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import plan

V = "vector<16x32xf32>"
WORK = f"%e = math.exp %a : {V}\n%f = math.absf %e : {V}\nscf.yield %f : {V}"
NUMBERS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (1, 2, 3))
NUMBERS += "%id = gpu.block_id x\n%first = arith.cmpi eq, %id, %c0 : index\n"
EACH_LEVEL = pytest.mark.parametrize("level", ["workgroup", "subgroup"])


def kernel(body, level="workgroup"):
    tiles = dict.fromkeys("aw", "16x32xf32")
    return around(NUMBERS + body, tiles, {"y": "16x32xf32"}, 2 if level == "workgroup" else 1)


def right(body, level="workgroup", **options):
    result = verifying.planned_right(kernel(body, level), level=level, **options)
    assert plan(result.text, level=level, **options).text == result.text
    return result.text


@EACH_LEVEL
@pytest.mark.parametrize("bounds", ["%c0 to %c0", "%c3 to %c2", "%id to %id"])
def test_a_loop_without_trips_is_removed(level, bounds):
    body = f"%y = scf.for %i = {bounds} step %c1 iter_args(%v = %w) -> ({V}) {{\n{WORK}\n}}"
    assert "scf.for" not in right(body, level)


def test_a_loop_whose_bounds_wrap_stays():
    body = f"""%low = arith.constant 200 : i8
        %high = arith.constant 100 : i8
        %step = arith.constant 50 : i8
        %y = scf.for %i = %low to %high step %step iter_args(%v = %w) -> ({V}) : i8 {{
          %next = arith.addf %v, %a : {V}
          scf.yield %next : {V}
        }}"""
    assert "scf.for" in plan(kernel(body)).text


@EACH_LEVEL
def test_a_loop_keeps_only_its_last_value(level):
    body = f"""%zeros = arith.constant dense<0.0> : {V}
        %y = scf.for %i = %id to %c2 step %c1 iter_args(%v = %zeros) -> ({V}) {{\n{WORK}\n}}"""
    right(body, level)


@pytest.mark.parametrize(
    ("condition", "options"),
    [
        ("arith.constant false", {"level": "workgroup"}),
        ("arith.constant false", {"llvm": "22"}),
        ("arith.cmpi sgt, %c2, %c3 : index", {"level": "subgroup"}),
        ("arith.cmpi ne, %id, %id : index", {"level": "subgroup"}),
        ("arith.constant true", {"level": "subgroup", "rewrite": False}),
    ],
)
def test_a_branch_has_an_arm_that_never_runs(condition, options):
    other = f"%g = arith.negf %w : {V}\nscf.yield %g : {V}"
    branch = f"%y = scf.if %p -> ({V}) {{\n{WORK}\n}} else {{\n{other}\n}}"
    right(f"%p = {condition}\n{branch}", **options)


def test_an_open_condition_stays():
    body = f"%y = scf.if %first -> ({V}) {{\n{WORK}\n}} else {{\nscf.yield %w : {V}\n}}"
    assert "scf.if %first " in right(body)


@pytest.mark.parametrize("arms", [("%a", "%w"), ("%one", "%a"), ("%one", "%two")])
def test_a_branch_only_chooses_on_llvm_22(arms):
    body = f"""%one = arith.constant dense<1.0> : {V}
        %two = arith.constant dense<2.0> : {V}
        %y = scf.if %first -> ({V}) {{
          scf.yield {arms[0]} : {V}
        }} else {{
          scf.yield {arms[1]} : {V}
        }}"""
    right(body, llvm="22")


def test_a_loop_hands_an_argument_to_another_on_llvm_22():
    body = f"""%z, %y = scf.for %i = %c0 to %c3 step %c1
        iter_args(%u = %a, %v = %w) -> ({V}, {V}) {{
          %sum = arith.addf %u, %v : {V}
          scf.yield %v, %sum : {V}, {V}
        }}"""
    right(body, llvm="22")


@pytest.mark.parametrize(("number", "narrow", "wide"), [("1.5", "f16", "f32"), ("3", "i16", "i32")])
def test_a_splat_is_cast_to_wider_elements(number, narrow, wide):
    source, result = f"vector<16x64x{narrow}>", f"vector<16x32x{wide}>"
    body = f"""%splat = arith.constant dense<{number}> : {source}
        %y = vector.bitcast %splat : {source} to {result}"""
    verifying.planned_right(around(body, {}, {"y": f"16x32x{wide}"}))
