"""What the price of an op depends on besides its layouts: how slow it is, and where it reads."""

import re
from collections.abc import Iterator

from xeplan.models.kernel import ANCHORS, Kernel, Op, Value, is_elementwise
from xeplan.models.layout import LANES
from xeplan.models.request import Setting
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.control import LOOPS, carried

# Instructions for each element, exact and then with `afn`, as `benchmarks.machine.operations`
# measures them. The exact ones are long routines, of which both arms of each branch count.
_MATH = {"exp": (13, 2), "log": (32, 2), "log2": (32, 1), "sin": (239, 1), "cos": (239, 1)}
_MATH |= {"tanh": (156, 156)}
# IGC's route from LLVM has no routine for these, so each is priced as a logarithm.
_UNMEASURED = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cosh", "erf", "erfc"),
    *("expm1", "fpowi", "ipowi", "log10", "log1p", "powf", "sincos", "sinh", "tan"),
)
_MATH |= dict.fromkeys(_UNMEASURED, (32, 32))
# An exact `exp` is straight code. From a logarithm on, they branch.
_ROUTINE = 32
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
# The operand of each that has the offsets.
GATHERS = {"xegpu.load": 1, "xegpu.store": 2}
_CONVERT = "xegpu.convert_layout"
_DPAS_ROWS, _DPAS_DEPTH_BITS = 8, 256


def price_facts(op: Op, kernel: Kernel, setting: Setting) -> dict[str, object]:
    """Attributes for the op's site."""
    if is_elementwise(op.name):
        return {"instructions": _for_each_element(op)}
    if op.name.startswith("xegpu.dpas"):
        maker = op.operands[1].unconverted.op
        return {"computed_b": True} if maker and is_elementwise(maker.name) else {}
    if op.name not in ANCHORS and not op.name.endswith("reduction"):
        return {}
    facts: dict[str, object] = {"in_loop": any(outer.name in LOOPS for outer in op.ancestors())}
    if op.name == "xegpu.load_nd" and (tile := _carried_factor(op.results[0], kernel)):
        facts["carried_factor"] = tile
    if op.name in GATHERS and (offsets := op.operands[GATHERS[op.name]]).type.is_vector:
        # The distance between the elements of a row, if it is a known one.
        step = addresses_of(kernel, setting).offsets(offsets).steps[-1]
        if step is not None and step.value is not None:
            facts["step"] = abs(step.value)
    return facts


def final_uses(value: Value, kernel: Kernel) -> Iterator[tuple[Op, int]]:
    """Its uses, and those of its conversions in their place."""
    pending = [value]
    while pending:
        for user, at in kernel.uses(pending.pop()):
            if user.name == _CONVERT:
                pending += user.results
            else:
                yield user, at


def _carried_factor(value: Value, kernel: Kernel) -> tuple[int, int] | None:
    """If a loop hands this narrow matrix to a product, the largest tile that the product takes."""
    if value.type.bits >= 32 or len(value.type.shape) < 2:
        return None
    depth = _DPAS_DEPTH_BITS // value.type.bits
    for use in final_uses(value, kernel):
        loop = use[0].parent if use[0].name == "scf.yield" else use[0]
        for feeds, names in carried(loop) if loop and loop.name in LOOPS else ():
            for user, at in final_uses(names[0], kernel) if use in feeds else ():
                if user.name == "xegpu.dpas" and at < 2:
                    return (depth, LANES) if at else (_DPAS_ROWS, depth)
    return None


def is_routine(op: Op) -> bool:
    """Whether each element takes a routine with branches."""
    if not op.name.startswith("math.") or not op.results[0].type.is_vector:
        return False
    return _for_each_element(op) >= _ROUTINE


def _for_each_element(op: Op) -> int:
    name, kind = op.name.partition(".")[2], op.results[0].type
    flags = set(re.findall(r"\w+", str(op.attrs.get("fastmath", ""))))
    if name in _MATH:
        exact, fast = _MATH[name]
        return fast if flags & {"fast", "afn"} else exact
    if name in ("divf", "remf"):
        return 2 if flags & {"fast", "arcp"} else 24 if kind.bits >= 32 else 5
    if name in _DIVISIONS:
        divisor = _splat(op.operands[1])
        if divisor is None:
            return 38
        return 1 if divisor.bit_count() == 1 else 4
    if name == "muli":
        shifts = any((_splat(value) or 3).bit_count() == 1 for value in op.operands)
        return 1 if shifts else 2
    if name == "extf" and op.operands[0].type.bits == 8:  # a move on either side of the conversion
        return 3
    if name in ("addf", "subf", "mulf") and kind.element == "bf16":
        return 3
    return 1


def _splat(value: Value) -> int | None:
    """The integer in all elements of a vector, if it is known."""
    if value.op and value.op.name == "vector.broadcast":
        return _splat(value.op.operands[0])
    return value.op.attrs.get("splat_value", value.constant) if value.op else None
