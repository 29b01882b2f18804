"""Elementwise ops, on tiles and on scalars."""

from __future__ import annotations

from dataclasses import replace
from functools import partialmethod
from typing import NamedTuple

from xeplan.models.errors import InputError
from xeplan.planner.builder.core import Core, names
from xeplan.planner.builder.draft import call
from xeplan.planner.builder.elements import (
    FLOATS,
    MASK,
    UNSIGNED,
    bits_of,
    extremes,
    is_integer,
    is_narrow_float,
    is_number,
)
from xeplan.planner.builder.values import BuiltValue, Computed, Operand


class _Spellings(NamedTuple):
    """None where the op does not apply, and "" where it is made of others."""

    arity: int
    floats: str | None
    signed: str | None
    unsigned: str | None
    masks: str | None = None


_MATH = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 "
    "log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"
)
_TESTS = ("isnan", "isinf", "isfinite", "isnormal")
_ORDERS = ("lt", "le", "gt", "ge")
ELEMENTWISE = {
    **{op: _Spellings(2, f"arith.{op}f", *[f"arith.{op}i"] * 2) for op in ("add", "sub", "mul")},
    "div": _Spellings(2, "arith.divf", "arith.divsi", "arith.divui"),
    "rem": _Spellings(2, "arith.remf", "arith.remsi", "arith.remui"),
    "truediv": _Spellings(2, "arith.divf", None, None),
    "floordiv": _Spellings(2, "", "", "arith.divui"),
    "mod": _Spellings(2, "", "", "arith.remui"),
    "ceildiv": _Spellings(2, None, "", ""),
    "max": _Spellings(2, "arith.maximumf", "arith.maxsi", "arith.maxui"),
    "min": _Spellings(2, "arith.minimumf", "arith.minsi", "arith.minui"),
    "maxnum": _Spellings(2, "arith.maxnumf", None, None),
    "minnum": _Spellings(2, "arith.minnumf", None, None),
    "clamp": _Spellings(3, "", "", ""),
    **{op: _Spellings(2, None, *[f"arith.{op}i"] * 3) for op in ("and", "or", "xor")},
    "not": _Spellings(1, None, "", "", ""),
    "shl": _Spellings(2, None, "arith.shli", "arith.shli"),
    "shr": _Spellings(2, None, "arith.shrsi", "arith.shrui"),
    "neg": _Spellings(1, "arith.negf", "", ""),
    "abs": _Spellings(1, "math.absf", "math.absi", None),
    "fma": _Spellings(3, "math.fma", None, None),
    "pow": _Spellings(2, "math.powf", None, None),
    **{op: _Spellings(2, f"math.{op}", None, None) for op in ("atan2", "copysign")},
    **{op: _Spellings(1, f"math.{op}", None, None) for op in (*_MATH.split(), *_TESTS)},
    **{op: _Spellings(1, None, *[f"math.{op}"] * 2) for op in ("ctlz", "cttz", "ctpop")},
    "eq": _Spellings(2, "arith.cmpf oeq,", *["arith.cmpi eq,"] * 3),
    "ne": _Spellings(2, "arith.cmpf une,", *["arith.cmpi ne,"] * 3),
    **{
        op: _Spellings(2, f"arith.cmpf o{op},", f"arith.cmpi s{op},", f"arith.cmpi u{op},")
        for op in _ORDERS
    },
}
_DIVISIONS = ("div", "rem", "floordiv", "mod", "ceildiv")
# On indices that are not negative, these give none that is.
_KEEPING_NATURAL = (*_DIVISIONS, "add", "mul", "max", "min", "and", "or", "xor", "shl", "shr")
# Powers up to this are written as products.
_MOST_FACTORS = 4


class Arithmetic(Core):
    @call
    def apply(
        self, op: str, *operands: Operand, fast: bool = False, name: str | None = None
    ) -> Computed:
        """An op of `ELEMENTWISE`, broadcast as in numpy. `fast` allows fast math on floats."""
        if not isinstance(op, str) or op not in ELEMENTWISE:
            raise InputError(f"{op!r} is not one of {', '.join(ELEMENTWISE)}")
        if len(operands) != (arity := ELEMENTWISE[op].arity):
            noun = "operand" if arity == 1 else "operands"
            raise InputError(f"`{op}` takes {arity} {noun}, not {len(operands)}")
        shape = self._common_shape(f"`{op}`", operands)
        element = self._common_element(f"`{op}`", operands)
        if op == "pow" and is_integer(times := operands[1]) and 2 <= times <= _MOST_FACTORS:
            rest = operands[0] if times == 2 else self.apply(op, operands[0], times - 1, fast=fast)
            return self.apply("mul", rest, operands[0], fast=fast, name=name)
        spelling = _spelling(op, element)
        _require_defined(op, operands[-1], element)
        values = [self._fitted(f"`{op}`", operand, shape, element) for operand in operands]
        natural = element == "index" and all(value._natural for value in values)
        if natural and op in ("floordiv", "mod"):
            spelling = ELEMENTWISE[op].unsigned or ""
        if spelling:
            flags = " fastmath<fast>" if fast and element in FLOATS else ""
            result = MASK if op in ("eq", "ne", *_ORDERS, *_TESTS) else element
            head = f"{spelling} {names(values)}{flags}"
            [made] = self._results(head, f": {values[0].type}", [(shape, result)], name)
        else:
            made = self._composed(op, values, name)
        given = any(value._given for value in values)
        return replace(made, _natural=natural and op in _KEEPING_NATURAL, _given=given)

    def _composed(self, op: str, values: list[BuiltValue], name: str | None) -> Computed:
        """As in Python, a quotient is rounded down and a remainder has the divisor's sign."""
        a, b = values[0], values[-1]
        if op == "neg":
            return self.apply("sub", 0, a, name=name)
        if op == "not":
            least, most = extremes(a.element)
            return self.apply("xor", a, -1 if least else most, name=name)
        if op == "clamp":
            return self.apply("min", self.apply("max", a, values[1]), b, name=name)
        if op == "floordiv" and a.element in FLOATS:
            return self.apply("floor", a / b, name=name)
        if op == "ceildiv" and a._natural and b._natural and a.element == "index":
            return self.apply("floordiv", replace(a + b - 1, _natural=True), b, name=name)
        rest = self.apply("rem", a, b)
        # MLIR's own `div` and `rem` round towards zero.
        if op == "ceildiv":
            quotient, short = self.apply("div", a, b), (rest != 0) & ((rest < 0) == (b < 0))
            return self.select(short, quotient + 1, quotient, name=name)
        over = (rest != 0) & ((rest < 0) ^ (b < 0))
        if op == "mod":
            return self.select(over, rest + b, rest, name=name)
        quotient = self.apply("div", a, b)
        return self.select(over, quotient - 1, quotient, name=name)

    @call
    def select(
        self, mask: BuiltValue, a: Operand, b: Operand, *, name: str | None = None
    ) -> Computed:
        """`a` where `mask` is true, and `b` elsewhere."""
        shape = self._common_shape("`select`", (mask, a, b))
        element = self._common_element("`select`", (a, b))
        test = self._fitted("`select`", mask, shape, MASK)
        arms = [self._fitted("`select`", arm, shape, element) for arm in (a, b)]
        tail = f": {test.type}," if shape else ":"
        return self._emit(f"arith.select {names([test, *arms])}", tail, shape, element, name)

    maximum = partialmethod(apply, "max")
    minimum = partialmethod(apply, "min")
    clamp = partialmethod(apply, "clamp")
    ceildiv = partialmethod(apply, "ceildiv")
    fma = partialmethod(apply, "fma")
    exp = partialmethod(apply, "exp")
    exp2 = partialmethod(apply, "exp2")
    log = partialmethod(apply, "log")
    log2 = partialmethod(apply, "log2")
    sqrt = partialmethod(apply, "sqrt")
    rsqrt = partialmethod(apply, "rsqrt")
    sin = partialmethod(apply, "sin")
    cos = partialmethod(apply, "cos")
    tanh = partialmethod(apply, "tanh")
    erf = partialmethod(apply, "erf")


def _spelling(op: str, element: str) -> str:
    row = ELEMENTWISE[op]
    if is_narrow_float(element):
        spelling, advice = None, 'it is for storage, so widen it with `.astype("f16")`'
    elif element in FLOATS:
        spelling, advice = row.floats, "for its bits, write `bitcast`"
    elif element == MASK:
        spelling, advice = row.masks, 'masks have `& | ^ ~`; to count, write `.astype("i32")`'
    else:
        spelling = row.unsigned if element in UNSIGNED else row.signed
        advice = 'convert it with `.astype("f32")`' + (", or write `//`" if op == "truediv" else "")
    if spelling is None:
        raise InputError(f"`{op}` does not apply to {element}; {advice}")
    return spelling


def _require_defined(op: str, right: Operand, element: str) -> None:
    """MLIR leaves these undefined, and its passes may then drop the code around them."""
    if element in FLOATS or not is_number(right):
        return
    if op in _DIVISIONS and element == "index" and right < 1:
        raise InputError("an index can be divided only by a positive number")
    if op in _DIVISIONS and right == 0:
        raise InputError("an integer cannot be divided by zero")
    bits = bits_of(element)
    if op in ("shl", "shr") and not 0 <= right < bits:
        raise InputError(f"an {element} can be shifted by 0 to {bits - 1} bits, not by {right}")
