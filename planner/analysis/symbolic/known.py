"""A range and a congruence: what is known of an integer without knowing its value."""

from __future__ import annotations

from math import gcd, inf
from typing import NamedTuple

# A bound beyond any machine integer says nothing, and would only grow in products.
_FAR = 2**72


class Known(NamedTuple):
    """`low <= x <= high`, and `x = residue + k * modulus`. A constant has the modulus 0."""

    low: float = -inf
    high: float = inf
    modulus: int = 1
    residue: int = 0

    def tightened(self) -> Known:
        """With each bound moved in to the nearest value that has the residue."""
        low, high, modulus, residue = self
        if modulus == 0:
            return exactly(residue)
        low = low + (residue - low) % modulus if abs(low) < _FAR else -inf
        high = high - (high - residue) % modulus if abs(high) < _FAR else inf
        return exactly(int(low)) if low == high else Known(low, high, modulus, residue % modulus)

    def times(self, other: Known) -> Known:
        ends = [a * b if a and b else 0 for a in self[:2] for b in other[:2]]
        m, r, n, s = *self[2:], *other[2:]
        return Known(min(ends), max(ends), gcd(m * n, m * s, n * r), r * s)

    def joined(self, other: Known) -> Known:
        """What is known of an integer that is one or the other."""
        modulus = gcd(self.modulus, other.modulus, self.residue - other.residue)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Known(low, high, modulus, self.residue).tightened()

    def remainder(self, divisor: int) -> int | None:
        """The remainder, if it is always the same."""
        return None if self.modulus % divisor else self.residue % divisor

    def never_multiple(self, divisor: int) -> bool:
        if self.residue % gcd(self.modulus, divisor):
            return True
        bounded = self.low > -inf and self.high < inf
        return bounded and self.high // divisor * divisor < self.low


def exactly(number: int) -> Known:
    return Known(number, number, 0, number)
