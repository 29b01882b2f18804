"""`math.erf` and `math.erfc` in plain arithmetic, for a compiler that lowers neither.

Both are computed in f32, to within 8 units in the last place. OpenCL allows its own 16.
The coefficients, highest power first, are least-error fits of the relative error.
"""

from collections.abc import Sequence

from xeplan.models.kernel import Op, Value
from xeplan.planner.transforms.expansion import Expansion

# erf(x) / x is the quotient of these two, in x^2, as far as erf(x) is below 1 in f32.
_NUMERATOR = (2.0500875e-06, 2.8488322e-04, 3.7656305e-03, 5.2748766e-02, 0.19040675, 1.1283791)
_DENOMINATOR = (3.809174e-05, 1.1625391e-03, 1.4969244e-02, 0.11410923, 0.5020763, 1.0)
# Here the fit is well above 1. So erf ends at exactly 1, and the GELU of -1000 is 0.
_PAST_ONE = 5
# erfc(x) exp(x^2) / t, in 2t - 1, where t = 2 / (2 + x), as far as erfc(x) is above 0 in f32.
_TAIL = (
    *(-2.351421e-04, 3.8324166e-04, 1.4919989e-03, -3.2234623e-03, -1.0742008e-02),
    *(1.8218732e-02, 0.13973479, 0.34358042, 0.51079136),
)
_ERFC_IS_ZERO = 10.2


def error_function(ops: Expansion, op: Op) -> tuple[Value, str] | None:
    element = op.results[0].type.element
    if element not in ("f16", "bf16", "f32"):
        return None
    compute = _erf if op.name == "math.erf" else _erfc
    result = ops.cast("arith.truncf", compute(ops, ops.widen(op.operands[0], "f32")), element)
    return result, "an approximation in f32, which is within 8 units in the last place"


def _erf(ops: Expansion, x: Value) -> Value:
    x = _clamped(ops, x, _PAST_ONE)
    square = ops.apply("arith.mulf", x, x)
    above = ops.apply("arith.mulf", x, _polynomial(ops, _NUMERATOR, square))
    quotient = ops.apply("arith.divf", above, _polynomial(ops, _DENOMINATOR, square))
    return _clamped(ops, quotient, 1)


def _clamped(ops: Expansion, x: Value, most: float) -> Value:
    below = ops.apply("arith.minimumf", x, _number(ops, most, x))
    return ops.apply("arith.maximumf", below, _number(ops, -most, x))


def _erfc(ops: Expansion, x: Value) -> Value:
    two = _number(ops, 2, x)
    size = ops.apply("arith.minimumf", ops.apply("math.absf", x), _number(ops, _ERFC_IS_ZERO, x))
    t = ops.apply("arith.divf", two, ops.apply("arith.addf", two, size))
    centred = ops.apply("math.fma", t, two, _number(ops, -1, x))
    scaled = ops.apply("arith.mulf", _polynomial(ops, _TAIL, centred), t)
    # The exponential magnifies what rounding takes from the square, so that is put back.
    square = ops.apply("arith.mulf", size, size)
    excess = ops.apply("math.fma", ops.apply("arith.negf", size), size, square)
    bell = ops.apply("math.exp", ops.apply("arith.negf", square))
    tail = ops.apply("arith.mulf", scaled, ops.apply("math.fma", bell, excess, bell))
    negative = ops.compare("olt", x, _number(ops, 0, x))
    return ops.select(negative, ops.apply("arith.subf", two, tail), tail)


def _polynomial(ops: Expansion, coefficients: Sequence[float], x: Value) -> Value:
    total = _number(ops, coefficients[0], x)
    for coefficient in coefficients[1:]:
        total = ops.apply("math.fma", total, x, _number(ops, coefficient, x))
    return total


def _number(ops: Expansion, number: float, like: Value) -> Value:
    return ops.constant(f"{number:.8e}", like.type)
