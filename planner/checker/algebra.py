"""MLIR's integer operations on polynomials. Equal expressions get the same atom."""

import operator
from collections.abc import Callable, Hashable, Iterable
from math import inf
from typing import Any

import numpy as np

from xeplan.models.kernel import Op
from xeplan.models.layout import Shape
from xeplan.planner.checker.polynomials import ONE, ZERO, Atom, Bounds, Kind, Poly, poly_of

# Beyond these an expression is taken as known only at run time, or as one atom.
_DEPTH, _TERMS, _DEGREE = 48, 24, 6


def _unsigned(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(a.astype(np.uint64), b.astype(np.uint64)).astype(np.int64)


_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_TESTS: dict[str, Callable[..., Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    **{f"s{name}": test for name, test in _ORDERS.items()},
    **{f"u{name}": _unsigned(test) for name, test in _ORDERS.items()},
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_TESTS,
    "floordiv": np.floor_divide,
    "ceildiv": lambda a, b: -(-a // b),
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "mod": np.mod,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "same": lambda a: a,
    "udiv": _unsigned(np.floor_divide),
    "uceildiv": _unsigned(lambda a, b: a // b + (a % b != 0)),
    "urem": _unsigned(np.mod),
    "umin": _unsigned(np.minimum),
    "umax": _unsigned(np.maximum),
    "ushr": _unsigned(np.right_shift),
}


class Algebra:
    def __init__(self) -> None:
        self._atoms: dict[Hashable, Atom] = {}

    def variable(
        self,
        key: Hashable,
        kind: Kind,
        name: str,
        bounds: Bounds = (-inf, inf),
        loop: Op | None = None,
        is_vector: bool = False,
    ) -> Poly:
        if key not in self._atoms:
            atom = self._atoms[key] = Atom(len(self._atoms), kind, name, bounds, is_vector, loop)
            atom.variables = frozenset((atom,))
        return poly_of(self._atoms[key])

    def _derived(
        self,
        key: Hashable,
        function: Callable[..., Any],
        operands: tuple[Poly, ...],
        bounds: Bounds,
        is_vector: bool = False,
    ) -> Poly:
        if (key, operands) not in self._atoms:
            inner = [atom for operand in operands for atom in operand.atoms]
            is_vector = is_vector or any(atom.is_vector for atom in inner)
            depth = 1 + max((atom.depth for atom in inner), default=0)
            variables = frozenset().union(*(atom.variables for atom in inner))
            if depth > _DEPTH or len(variables) > _TERMS:
                loop = innermost(variables)
                return self.variable((key, operands), Kind.UNKNOWN, "", bounds, loop, is_vector)
            fields = bounds, is_vector, None, function, operands, variables, depth
            self._atoms[key, operands] = Atom(len(self._atoms), Kind.DERIVED, str(key), *fields)
        return poly_of(self._atoms[key, operands])

    def apply(self, name: str, *operands: Poly) -> Poly:
        """One of `FUNCTIONS`, or `add`, `sub` or `mul`."""
        a, b = operands[0], operands[-1]
        if name == "shl" and not b.terms and 0 <= b.constant < 63:
            name, b = "mul", Poly(1 << b.constant)
        if name in ("add", "sub", "mul"):
            found = a.times(b) if name == "mul" else a.plus(b, 1 if name == "add" else -1)
            long = len(found.terms) > _TERMS or any(len(m) > _DEGREE for m, _ in found.terms)
            return self.apply("same", found) if long else found
        if not (a.terms or b.terms):
            with np.errstate(all="ignore"):
                return Poly(int(FUNCTIONS[name](*(x.value({}) for x in operands))))
        if name in ("floordiv", "ceildiv", "div", "mod", "rem") and not b.terms and b.constant > 0:
            size = b.constant
            if all(n % size == 0 for _, n in (((), a.constant), *a.terms)):
                whole = Poly(a.constant // size, tuple((m, n // size) for m, n in a.terms))
                return ZERO if name in ("mod", "rem") else whole
        return self._derived(name, FUNCTIONS[name], operands, _bounds(name, a.bounds, b.bounds))

    def unsigned(self, name: str, a: Poly, b: Poly, bits: int) -> Poly:
        """`div`, `ceildiv`, `rem`, `min`, `max` or `shr` of operands that have no sign."""
        a, b = self.zero_extended(a, bits), self.zero_extended(b, bits)
        # A power of two divides 2**64, so the sign does not change that remainder.
        any_sign = name == "rem" and not b.terms and b.constant > 0 == 2**64 % b.constant
        if not any_sign and (_may_be_negative(a) or _may_be_negative(b)):
            return self.apply(f"u{name}", a, b)
        return self.apply("mod" if name == "rem" else name, a, b)

    def zero_extended(self, value: Poly, bits: int) -> Poly:
        if 1 < bits < 64 and _may_be_negative(value):
            return self.apply("mod", value, Poly(2**bits))
        return value

    def truncated(self, value: Poly, bits: int) -> Poly:
        """An `i1` is 0 or 1, and all else has a sign. From 32 bits on, nothing unbounded wraps."""
        least, (low, high) = -(2 ** (bits - 1)) if bits > 1 else 0, value.bounds
        fits = least <= low and high < least + 2**bits
        if fits or bits >= 64 or (bits >= 32 and high - low == inf):
            return value
        return self.apply("mod", value.plus(ONE, -least), Poly(2**bits)).plus(ONE, least)

    def select(self, condition: Poly, one: Poly, other: Poly) -> Poly:
        return self.apply("add", other, self.apply("mul", condition, one.plus(other, -1)))

    def negated(self, condition: Poly) -> Poly:
        return ONE.plus(condition, -1)

    def step(self, shape: Shape, dim: int) -> Poly:
        """Each element's coordinate along a dimension."""
        count, ones = shape[dim], (1,) * (len(shape) - 1 - dim)
        if count == 1:
            return ZERO
        key, bounds = ("step", count, ones), (0, count - 1)
        return self._derived(key, lambda: np.arange(count).reshape(-1, *ones), (), bounds, True)

    def table(self, elements: tuple[int, ...], shape: Shape) -> Poly:
        """A constant. One with even strides becomes a sum of steps, and so equals its likes."""
        numbers = np.array([n % 2**64 for n in elements], np.uint64).astype(np.int64).reshape(shape)
        found = Poly(int(numbers.flat[0]))
        for d in range(len(shape)):
            strides = np.diff(numbers, axis=d)
            if strides.size and (strides != strides.flat[0]).any():
                bounds = int(numbers.min()), int(numbers.max())
                return self._derived((elements, shape), lambda: numbers, (), bounds, True)
            found = found.plus(self.step(shape, d), int(strides.flat[0]) if strides.size else 0)
        return found

    def rearranged(self, value: Poly, shape: Shape, target: Shape, permutation: Shape) -> Poly:
        """After a `transpose` by `permutation`, or else a `shape_cast` to `target`."""
        sizes = [[d for d, n in enumerate(s) if n > 1] for s in (shape, target)]
        if permutation:
            moves = {d: permutation.index(d) for d in sizes[0]}
        elif [shape[d] for d in sizes[0]] == [target[d] for d in sizes[1]]:
            moves = dict(zip(*sizes, strict=True))
        else:
            moves = {}
        steps = {self.step(shape, d): self.step(target, e) for d, e in moves.items()}

        def move(numbers: Any) -> Any:
            whole = np.broadcast_to(numbers, shape)
            return whole.transpose(permutation) if permutation else whole.reshape(target)

        found = Poly(value.constant)
        for monomial, factor in value.terms:
            product = Poly(factor)
            for atom in monomial:
                part = poly_of(atom)
                if part in steps:
                    part = steps[part]
                elif atom.is_vector:
                    part = self._derived((shape, target, permutation), move, (part,), atom.bounds)
                product = product.times(part)
            found = found.plus(product)
        return found


def _may_be_negative(value: Poly) -> bool:
    """A number that only run time bounds is taken for a size or an offset, which is not."""
    low = value.bounds[0]
    return low < 0 and (low > -inf or value.is_known)


def innermost(variables: Iterable[Atom]) -> Op | None:
    """The innermost loop that changes one of them."""
    loops = [variable.loop for variable in variables if variable.loop]
    return max(loops, key=lambda op: (op.line, op.column), default=None)


def conjuncts(condition: Poly) -> list[Poly]:
    """The conditions that must all hold."""
    found: list[Poly] = []
    pending = [condition]
    while pending and len(found) < _TERMS:
        part = pending.pop()
        atoms = part.atoms
        if len(atoms) == 1 and atoms[0].name == "and" and part == poly_of(atoms[0]):
            pending += atoms[0].operands
        elif part != ONE:
            found.append(part)
    return found


def _bounds(name: str, a: Bounds, b: Bounds) -> Bounds:
    if name in _TESTS:
        return 0, 1
    if name in ("min", "max", "same"):
        pick = min if name == "min" else max
        return pick(a[0], b[0]), pick(a[1], b[1])
    if name in ("mod", "urem") and b[0] > 0:
        return 0, b[1] - 1
    if name == "rem" and b[0] > 0:
        return (0 if a[0] >= 0 else 1 - b[1]), b[1] - 1
    if name in ("and", "umin") and max(a[0], b[0]) >= 0:
        return 0, min(x[1] for x in (a, b) if x[0] >= 0)
    if name in ("or", "xor") and min(a[0], b[0]) >= 0:
        return 0, 1 if max(a[1], b[1]) <= 1 else a[1] + b[1]
    if name in ("floordiv", "ceildiv", "div") and a[0] >= 0 and b[0] > 0:
        return 0, a[1] if a[1] == inf else -(-a[1] // b[0])
    return (0, a[1]) if name == "shr" and a[0] >= 0 else (-inf, inf)
