"""Which conversions lower on LLVM main, and when one is missing."""

import pytest

from tests.planner.checker.kernels import Kernel, layout, sliced

ALL = sliced(layout(lanes=[1, 1, 16]), 2)
HALVES = sliced(layout(lanes=[8, 1, 2], order=[0, 2, 1]), 0)
ROWS, COLUMNS = layout([4, 1], [16, 64], [1, 16]), layout([1, 4], [64, 16], [1, 16])


def lanes(*counts, **fields):
    return layout(lanes=list(counts), **fields)


@pytest.mark.parametrize(
    ("tile", "source", "target", "outcome"),
    [
        ("32x32xf16", layout(inst=[32, 16]), layout(inst=[8, 16]), None),
        (
            "32x32xi8",
            layout(inst=[32, 32], per=[1, 2]),
            layout(inst=[8, 32], per=[1, 2]),
            "error...regrouping 32x32 tiles as 8x32",
        ),
        ("32x32xf16", layout(inst=[16, 16], per=[2, 1]), layout(inst=[8, 16]), None),
        ("4x16xf16", lanes(1, 16, per=[2, 1]), lanes(1, 16), None),
        ("4x32xf16", lanes(1, 16, per=[2, 1]), lanes(1, 16), "error...no pattern"),
        ("16x16xf16", lanes(1, 16), lanes(16, 1), "error...no pattern"),
        ("8x64xf16", lanes(1, 16), lanes(1, 16, per=[1, 4]), None),
        ("8x64xf32", lanes(1, 16), lanes(1, 16, per=[1, 4]), "error...no pattern"),
        ("8x64xf16", lanes(1, 16), lanes(1, 16, per=[1, 2]), "error...no pattern"),
        ("16x2xf16", lanes(16, 1), lanes(8, 1), "error...own data back"),
        ("16x2xf16", lanes(8, 1), lanes(16, 1), "error...no pattern"),
        ("8x1xf16", ALL, lanes(8, 1), None),
        ("8x2xf16", HALVES, lanes(8, 1), None),
        ("8x2xf16", ALL, HALVES, None),
        ("8x2xf16", ALL, lanes(8, 1), "error...no pattern"),
        ("8x2xf16", HALVES, lanes(1, 2), "error...drops the change"),
    ],
)
def test_conversions_within_a_subgroup(tile, source, target, outcome):
    k = Kernel()
    k.convert(k.source(tile, source), source, target)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("tile", "source", "target", "solved"),
    [
        ("8x2xbf16", ALL, lanes(4, 1), True),
        ("8x2xbf16", ALL, lanes(8, 1), True),
        ("8x2xbf16", lanes(8, 1), lanes(2, 1), True),
        ("8x2xbf16", lanes(8, 1), HALVES, False),
        ("4x4xbf16", ALL, lanes(4, 4, order=[0, 1]), False),
        ("8x2xi4", ALL, lanes(4, 1), False),
    ],
)
def test_the_donor_scheme(tile, source, target, solved):
    k = Kernel(donor_scheme=True)
    k.convert(k.source(tile, source), source, target)
    k.expect(None if solved else "error...no pattern")


@pytest.mark.parametrize(
    ("element", "source", "target", "budget", "outcome"),
    [
        ("f32", ROWS, COLUMNS, 16384, None),
        ("f32", ROWS, COLUMNS, 16383, "error...16384 bytes of SLM"),
        ("f32", ROWS, layout([4, 1], [8, 64], [1, 16]), 0, "error...bytes of SLM"),
        ("f32", ROWS, layout([1, 4], [64, 16], [8, 16]), 16384, "error...8x16 tiles"),
        ("i4", ROWS, COLUMNS, 16384, "error...cannot hold i4"),
        ("f32", layout([4, 1], [16, 64], [16, 8], [16, 1]), COLUMNS, 16384, "error...its store"),
    ],
)
def test_conversions_through_slm(element, source, target, budget, outcome):
    k = Kernel(4, slm_bytes=budget)
    k.convert(k.source(f"64x64x{element}", source), source, target)
    k.expect(outcome)


def test_own_buffers_count_against_slm():
    k = Kernel(4, slm_bytes=20000)
    k.add("%own = memref.alloca() : memref<4096xi8, 3>")
    k.convert(k.source("64x64xf32", ROWS), ROWS, COLUMNS)
    k.expect("error...20480 bytes...4096 for its own")


def test_slices_that_only_look_alike():
    k = Kernel(32)
    one = sliced(layout([8, 4], [32, 32], [1, 16]), 0)
    other = sliced(layout([4, 8], [32, 32], [16, 1], [16, 1]), 1)
    k.convert(k.source("128xf32", one), one, other)
    k.expect("error...drops it as free")


@pytest.mark.parametrize(
    ("wanted", "outcome"),
    [
        (layout([4, 1], [16, 64], [1, 16], order=[0, 1]), None),
        (layout([4, 1], [16, 64], [8, 16]), "warning...1x16 tiles and is needed in 8x16"),
        (COLUMNS, "error...needs a convert_layout...[0, 16] is in subgroup 0...in subgroup 1"),
    ],
)
def test_an_operand_arrives_as_its_user_wants_it(wanted, outcome):
    k = Kernel(4)
    k.store(k.load("64x64xf32", ROWS), wanted)
    k.expect(outcome)


def test_an_input_layout_must_be_true():
    k = Kernel(4)
    k.convert(k.load("64x64xf32", ROWS), COLUMNS, COLUMNS)
    k.expect("error...input_layout")


def test_the_earliest_user_decides():
    k = Kernel(4)
    x = k.load("64x64xf32", ROWS)
    y = k.plus(x, x)
    k.store(y, ROWS)
    k.store(y, COLUMNS)
    k.expect(f"error: xegpu.store_nd needs a convert_layout on `{y}`")


def test_a_value_without_users_follows_its_operands():
    k = Kernel(4)
    k.plus(k.load("64x64xf32", ROWS), k.load("64x64xf32", COLUMNS))
    k.expect("error: arith.addf needs a convert_layout")


def test_constants_take_any_layout_and_stale_attributes_mean_nothing():
    k = Kernel(4)
    zero = k.splat("64x64xf32")
    k.store(zero, ROWS)
    k.store(zero, COLUMNS)
    x = k.load("64x64xf32", ROWS)
    text = f"arith.negf {x} {{layout_result_0 = {COLUMNS}}} : vector<64x64xf32>"
    k.store(k.op(text, "64x64xf32"), ROWS)
    k.expect(None)


CONTROL = [
    "%r = scf.for %i = %c0 to %c8 step %c1 iter_args(%a = {0}) -> ({t}) {{\n"
    "scf.yield {1} : {t}\n}}",
    "%r = scf.if %yes -> ({t}) {{\n scf.yield {0} : {t}\n}} else {{\n scf.yield {1} : {t}\n}}",
    "%r = scf.while (%a = {0}) : ({t}) -> {t} {{\n scf.condition(%yes) %a : {t}\n}} do {{\n"
    "^bb0(%b: {t}):\n scf.yield {1} : {t}\n}}",
]


@pytest.mark.parametrize("text", CONTROL)
@pytest.mark.parametrize("odd", [None, 0, 1])
def test_control_flow_carries_one_layout(text, odd):
    k = Kernel(4)
    values = [k.load("64x64xf32", COLUMNS if i == odd else ROWS) for i in range(2)]
    k.types["%r"] = "vector<64x64xf32>"
    k.add(text.format(*values, t=k.types["%r"]))
    k.store("%r", ROWS)
    k.expect(None if odd is None else f"error...convert_layout on `{values[odd]}`")
