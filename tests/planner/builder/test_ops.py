"""Each op against numpy on whole tiles, and then through the planner and LLVM 24."""

import math

import numpy as np
import pytest

from tests.planner.builder.cases import CASES, Expression
from tests.support import verifying
from xeplan.planner.builder.arithmetic import ELEMENTWISE

NO_PLAN = {
    "product of bytes": "LLVM 24 cannot lower it",
}


def assert_as_numpy(case):
    before, after = verifying.run(case.build().mlir())
    with np.errstate(all="ignore"):
        wanted = case.results(*before)
    assert not np.array_equal(before[-1], wanted)
    if wanted.dtype.kind == "i":
        np.testing.assert_array_equal(after[-1], wanted)
    else:
        np.testing.assert_allclose(after[-1].astype("f8"), wanted.astype("f8"), 1e-4, 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_it_computes_what_numpy_does(name):
    assert_as_numpy(CASES[name])


@pytest.mark.parametrize("name", [name for name in CASES if name not in NO_PLAN])
def test_its_plan_lowers_and_computes_the_same(name):
    verifying.planned_right(CASES[name].build().mlir())


@pytest.mark.parametrize("name", NO_PLAN)
def test_what_the_compiler_cannot_lower_is_named_by_the_planner(name):
    result = CASES[name].build().plan()
    assert result.text is None and NO_PLAN[name] in result.summary


def bits(function):
    return np.vectorize(lambda number: function(f"{int(number) % 2**32:032b}"))


# Those that numpy lacks, or has under another name.
FUNCTIONS = {
    "truediv": np.divide,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    **dict.fromkeys(("max", "maxnum"), np.maximum),
    **dict.fromkeys(("min", "minnum"), np.minimum),
    **{"sub": np.subtract, "mul": np.multiply, "floordiv": np.floor_divide, "rem": np.fmod},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    **{"shl": np.left_shift, "shr": np.right_shift, "neg": np.negative, "clamp": np.clip},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "gt": np.greater},
    **{"le": np.less_equal, "ge": np.greater_equal, "roundeven": np.rint},
    **{"erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)},
    "ceildiv": lambda a, b: a // b + (a % b != 0),
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda x: x**-0.5,
    "ctlz": bits(lambda text: 32 - len(text.lstrip("0"))),
    "cttz": bits(lambda text: 32 - len(text.rstrip("0"))),
    "ctpop": bits(lambda text: text.count("1")),
}


@pytest.mark.parametrize(
    ("op", "element"),
    [
        (op, element)
        for op, row in ELEMENTWISE.items()
        for element, spelling in zip(("f32", "i32", "u32"), row[1:], strict=False)
        if spelling is not None and op != "isnormal"  # which the simulator does not model
    ],
)
def test_each_elementwise_op_is_numpys(op, element):
    def operands(first, *others):
        if element == "f32":
            return first * 2, *others
        return first, *(x & 31 if op in ("shl", "shr") else x | 1 for x in others)

    function = FUNCTIONS.get(op) or getattr(np, op)
    case = Expression(
        " ".join([element] * ELEMENTWISE[op].arity),
        lambda k, *tiles: k.apply(op, *operands(*tiles)),
        lambda *tiles: function(*operands(*tiles)),
    )
    assert_as_numpy(case)
