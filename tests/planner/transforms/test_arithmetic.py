"""Elementwise ops that a compiler does not lower become others with the same bits."""

import math

import numpy as np
import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, right
from tests.support import verifying
from xeplan.planner import KernelBuilder, check, plan

F, I, B = "vector<16x32xf32>", "vector<16x32xi32>", "vector<16x32xi1>"  # noqa: E741
H, E = "vector<16x32xf16>", "vector<16x32xf8E5M2>"
S = "vector<16x32xf8E8M0FNU>"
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
    "erf": ("f32", f"%x = math.erf %a : {F}", "f32"),
    "erfc": ("f16", f"%x = math.erfc %a : {H}", "f16"),
    "scaling_extf": (
        "f8E5M2",
        f"%s = arith.constant dense<4.0> : {F}\n%x = arith.scaling_extf %a, %s : {E}, {F} to {H}",
        "f16",
    ),
    "scaling_truncf": (
        "f32",
        f"%m = math.absf %w : {F}\n%s = arith.truncf %m : {F} to {S}\n"
        f"%x = arith.scaling_truncf %a, %s : {F}, {S} to {E}",
        "f8E5M2",
    ),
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


def casts(chain):
    """From `i8 sitofp f16 truncf f8E5M2`, a kernel with these casts."""
    elements, ops = chain.split()[::2], chain.split()[1::2]
    names = ["%a", *(f"%v{n}" for n in range(len(ops) - 1)), "%x"]
    types = [f"vector<32x32x{element}>" for element in elements]
    lines = [
        f"{names[n + 1]} = arith.{op} {names[n]} : {types[n]} to {types[n + 1]}"
        for n, op in enumerate(ops)
    ]
    return computing({"%a": f"32x32x{elements[0]}"}, "\n".join(lines), f"32x32x{elements[-1]}")


@pytest.mark.parametrize(
    "chain",
    [
        "i32 sitofp f32 truncf f8E8M0FNU",
        "i8 sitofp f16 truncf f8E4M3FN",
        "i8 uitofp f32 truncf bf16 truncf f8E5M2",
        "i8 sitofp f16 truncf f4E2M1FN extf f16",
        "f8E5M2 extf f16 truncf f4E2M1FN extf f16",
    ],
)
def test_casts_that_would_merge_into_one_that_does_not_lower_are_kept_apart(chain):
    planned = right(casts(chain)).text
    merging = planned.replace("math.copysign", "arith.maximumf")  # of x and x, which folds away
    assert verifying.verdict(merging).verdict == "not_lowered"


def test_check_finds_casts_that_merge():
    planned = plan(casts("i8 sitofp f16 truncf f8E5M2")).text
    lines = [line for line in planned.splitlines() if "math.copysign" not in line]
    merging = "\n".join(lines).replace("%x_copysign", "%v0")
    assert "does not lower arith.truncf from i8 to f8E5M2" in check(merging).summary


@pytest.mark.parametrize(
    ("chain", "advice"),
    [
        ("i32 sitofp f8E8M0FNU", "convert to f32 first"),
        ("f8E8M0FNU fptosi i32", "extend the operands to f32"),
        ("f8E4M3FNUZ extf f16", "use one of f8E5M2"),
        ("f16 truncf f8E3M4", "use one of f8E5M2"),
    ],
)
def test_a_cast_that_has_no_lowering_is_refused(chain, advice):
    result = plan(casts(chain))
    assert result.report.kernels[0].status == "unsatisfiable"
    assert advice in result.summary


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_error_function_is_within_8_units_in_the_last_place(name):
    k, step = KernelBuilder(name, subgroups=8), np.float32(0.0013)
    x = (k.step(8192).astype("f32") - 4096) * float(step)
    x = x * abs(x) * 0.33  # from -9.4 to 9.4, and dense around 0
    far = k.select(x < 0, k.constant(-math.inf, (8192,), "f32"), 1e30)
    for buffer, tile in (("X", x), ("Y", k.apply(name, x)), ("Z", k.apply(name, far))):
        k.store(tile, k.buffer(buffer, (8192,), "f32"), (0,))
    planned = k.plan().text
    assert "math.erf" not in planned
    _, (given, got, limits) = verifying.run(planned)
    exact = np.vectorize(getattr(math, name))(given.astype("f8"))
    normal = abs(exact) > 1e-37
    assert (abs(got - exact) <= 8 * np.spacing(abs(exact).astype("f4")))[normal].all()
    assert set(limits) == ({-1, 1} if name == "erf" else {0, 2})


@pytest.mark.parametrize("name", ["mulsi_extended", "mului_extended"])
def test_a_product_of_128_bits_is_made_from_halves(name):
    kind = "vector<2x32xi64>"
    body = f"""%odd = arith.constant dense<-7046029254386353131> : {kind}
        %p = arith.muli %a, %odd : {kind}
        %q = arith.muli %w, %odd : {kind}
        %low, %high = arith.{name} %p, %q : {kind}
        %x = arith.xori %low, %high : {kind}"""
    right(computing({"%a": "2x32xi64", "%w": "2x32xi64"}, body, "2x32xi64"))
