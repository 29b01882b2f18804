"""How far a sum may move when its terms are added in another order."""

from __future__ import annotations

from math import sqrt

import numpy as np

from xeplan.planner.toolchain.simulator.elements import Array, Dtype, epsilon

# A wide sum has digits to spare. More noise shows which later roundings are close to a tie.
_WIDE_MARGIN = 8


class Noise:
    """Two runs with one seed and opposite signs move each sum both ways."""

    def __init__(self, seed: int, sign: int) -> None:
        self._random, self._sign = np.random.default_rng(seed), sign
        # Whether the kernel has any sum to shake.
        self.used = False

    def shaken(self, total: Array, squares: Array, roundings: int, dtype: Dtype) -> Array:
        """`squares` is the sum of the squared terms, and `dtype` what partial sums are held in.

        Rounding errors add up as a random walk. The step is about twice the standard deviation
        of the worst order, which is to add the terms one by one.
        """
        self.used = True
        size = np.maximum(np.sqrt(squares), np.abs(total))
        step = epsilon(dtype) * (sqrt(roundings) + 2) / 4
        if dtype.itemsize >= 4:
            step *= _WIDE_MARGIN
        draws = self._random.uniform(-0.5, 0.5, size.shape)
        moves = self._sign * step * size * (draws + np.copysign(0.5, draws))
        return np.where(np.isfinite(moves), total + moves, total).astype(total.dtype)
