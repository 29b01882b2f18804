"""Emitted lane code is valid MLIR, and delivers every element to every lane that owns it."""

import random
import re
import subprocess
from collections import Counter
from itertools import product

import pytest

from benchmarks import lockstep
from benchmarks.lane_pairs import ALL, HALVES, lanes, owned, pairs
from tests.support import needs
from xeplan.models.layout import Slice
from xeplan.models.types import vector
from xeplan.planner.converting.lane_code import emit
from xeplan.solvers.donor import solve_donor
from xeplan.solvers.schedule import schedule

RARE_ELEMENTS = ["tf32", "si8", "ui16", "ui32", "i2", "i3", "f6E2M3FN", "i24", "i48", "f80", "i128"]
SCALAR = Slice(parent=lanes(16), dims=(0,))
EDGES = [
    *((vector((12, 4), e), lanes(3, 4), lanes(4, 1, data=(3, 2))) for e in RARE_ELEMENTS),
    (vector((), "f32"), SCALAR, Slice(parent=lanes(4), dims=(0,))),
    (vector((8, 2), "f8E8M0FNU"), HALVES, lanes(8, 1)),
    (vector((32, 32), "bf16"), lanes(1, 16, data=(2, 1)), lanes(16, 1, data=(1, 2))),
    (vector((7, 11), "i8"), lanes(7, 1), lanes(1, 11)),
    (vector((2,) * 6, "f16"), lanes(2, 2, 2, 2, 1, 1), lanes(1, 1, 2, 2, 2, 2)),
]


@pytest.fixture(scope="module")
def scheduled():
    return [
        (
            tile,
            source,
            target,
            emit(tile, source, target),
            schedule(tile.shape, tile.bits, source, target),
        )
        for tile, source, target in (*pairs(seed=1, count=1000), *EDGES)
    ]


@pytest.fixture(scope="module")
def emitted(scheduled):
    return [case[:-1] for case in scheduled]


def delivers(tile, source, target, text):
    """Run on random bits, with enough runs to tell narrow elements apart."""
    rng = random.Random(0)
    given = [owned(source, tile.shape, lane) for lane in range(16)]
    expected = [owned(target, tile.shape, lane) for lane in range(16)]
    elements = list(product(*map(range, tile.shape)))
    runs = max(-(-(len(elements) - 1).bit_length() // tile.bits), 1)
    # Distinct low bits make every mix-up show in some run; random high bits fill the width.
    low = (len(elements) - 1).bit_length()
    labels = [rng.getrandbits(runs * tile.bits) >> low << low | n for n in range(len(elements))]
    rng.shuffle(labels)
    for run in range(runs):
        digits = (label >> run * tile.bits & 2**tile.bits - 1 for label in labels)
        data = dict(zip(elements, digits, strict=True))
        result = lockstep.run(text, [[data[e] for e in fragment] for fragment in given])
        if result != [tuple(data[e] for e in fragment) for fragment in expected]:
            return False
    return True


def test_every_lane_gets_its_elements(emitted):
    assert [case[-1] for case in emitted if not delivers(*case)] == []


def test_mlir_opt_verifies_all_of_it(emitted):
    done = subprocess.run(
        [needs.mlir_opt(), "--split-input-file"],
        input="// -----\n".join(text for *_, text in emitted),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr[:2000]) == (0, "")
    assert done.stdout.count("func.func @convert") == len(emitted)


def test_the_sample_has_hard_cases(emitted):
    outcomes = Counter(solve_donor(t.shape, t.bits, a, b).declined for t, a, b, _ in emitted)
    assert len(outcomes) == 7  # Accepted, and every reason that legal layouts can give.
    for op in ("gpu.shuffle", "arith.select", "arith.shli", "arith.xori", "%table"):
        assert sum(op in text for *_, text in emitted) >= 50, op


def test_the_code_has_the_counts_of_its_schedule(scheduled):
    for *_, text, plan in scheduled:
        assert text.count("gpu.shuffle") == plan.shuffles
        assert text.count("arith.select") == plan.selects
        assert text.count("vector.insert") == plan.inserts
        assert len(re.findall(r"%element\d+ = vector.extract", text)) == plan.extracts


@pytest.mark.parametrize("fault", [("arith.xori", "arith.ori"), ("arith.shli", "arith.shrui")])
def test_the_interpreter_notices_wrong_code(fault):
    case = vector((16, 32), "f16"), lanes(1, 16), lanes(16, 1)
    text = emit(*case)
    assert delivers(*case, text)
    assert not delivers(*case, text.replace(*fault, 1))


def test_affine_indices_are_arithmetic_and_others_are_looked_up():
    affine = emit(vector((8, 2), "f32"), ALL, lanes(8, 1))
    assert "arith.remui" in affine
    assert "%table" not in affine
    assert "%table" in emit(vector((4, 4), "f32"), ALL, lanes(4, 4, order=(0, 1)))


def test_equal_fragments_need_no_code():
    text = emit(vector((4, 32), "f16"), lanes(1, 16), lanes(1, 16, data=(2, 1)))
    assert "@convert(%source: vector<4x2xf16>) -> vector<4x2xf16> {\n    return %source" in text
