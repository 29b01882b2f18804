"""What numpy and Triton call the builder's ops, for operators and for advice."""

from difflib import get_close_matches

from xeplan.models.errors import InputError

# From numpy's ufuncs to the ops of `apply`, where the names differ.
UFUNCS = {
    **{"subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"},
    **{"remainder": "mod", "fmod": "rem", "power": "pow", "negative": "neg", "absolute": "abs"},
    **{"maximum": "max", "minimum": "min", "fmax": "maxnum", "fmin": "minnum", "rint": "roundeven"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not"},
    **{"left_shift": "shl", "right_shift": "shr", "equal": "eq", "not_equal": "ne"},
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{f"arc{op}": f"a{op}" for op in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
_WAYS = {
    "arange": "k.step(count)",
    "where": "k.select(mask, a, b)",
    "program_id": 'k.block_id("x")',
    "sum": 'k.reduce("add", tile, dim)',
    "mean": "tile.sum(dim) / count",
    "any": 'k.reduce("or", mask, dim)',
    "all": 'k.reduce("and", mask, dim)',
    "cumsum": 'k.scan("add", tile, dim)',
    "clip": "k.clamp(x, low, high)",
    "to": "x.astype(element)",
    "dtype": "x.element",
    **dict.fromkeys(("dot", "matmul"), "k.dpas(a, b, acc)"),
    **dict.fromkeys(("zeros", "ones", "full"), "k.constant(value, shape, element)"),
}


class NoSuchMethod(InputError, AttributeError):
    """It is an AttributeError too, for `hasattr`."""


def no_such_method(owner: str, name: str, builder: type, ops: tuple[str, ...] = ()) -> NoSuchMethod:
    methods = [each for each in dir(builder) if not each.startswith("_")]
    advice = f"the builder has {', '.join(methods)}"
    if name in _WAYS:
        advice = f"write `{_WAYS[name]}`"
    elif name in ops:
        advice = f'write `k.apply("{name}", ...)`'
    elif close := get_close_matches(name, methods, 1):
        advice = f"write `k.{close[0]}(...)`"
    return NoSuchMethod(f"{owner} has no `{name}`; {advice}")
