"""A buffer that is held page by page reads as the whole one would."""

import numpy as np
import pytest

from tests.support import needs

needs.package("ml_dtypes")

from xeplan.planner.toolchain.simulator.contents import Content  # noqa: E402


@pytest.mark.parametrize("size", [100_001, (5 << 30) + 3])
def test_bytes_repeat_the_pattern_in_whatever_order_they_are_reached(size):
    random = np.random.default_rng(size)
    pattern = random.integers(0, 256, 10_007, "u1")
    content, reached = Content("%m", size, pattern), np.array([size - 1])
    for _ in range(20):
        reached = np.concatenate([random.integers(0, size, 50), reached])
        places = content.places(reached)
        assert (content.octets[places] == pattern[reached % len(pattern)]).all()
    assert len(content.octets) < 5 << 20
    for bits in (4, 8, 32):
        cells = reached * 8 // bits + (bits == 4)
        assert (content.cells(content.element_places(cells, bits), bits) == cells).all()
