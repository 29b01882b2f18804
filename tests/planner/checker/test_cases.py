"""`check` beside a real compiler: reference cases, and seeded edits of plans."""

import pytest

from benchmarks.edits import refusal_of, trials
from tests.support import needs


@pytest.mark.parametrize(
    ("name", "llvm", "cause"),
    [
        ("order_without_grid", "22", "has an `order`, which parses only beside"),
        ("transpose_order", "22", "the layout of `%v6` spells out `order`"),
        ("race_next_trip", "22", "race on `%A`"),
        ("race_next_trip", "24", "race on `%A`"),
        ("race_next_trip", "main", "race on `%A`"),
    ],
)
def test_reference_cases_are_refused_until_they_are_mended(name, llvm, cause):
    text = (needs.shared() / "cases" / "check" / f"{name}.mlir").read_text()
    assert cause in refusal_of(text, llvm=llvm, long_vectors=True)
    old, new = {
        "order_without_grid": (", order = [0, 1]", ""),
        "transpose_order": ("[16, 8]>", "[16, 8], order = [0, 1]>"),
        "race_next_trip": ("      %x =", "      gpu.barrier\n      %x ="),
    }[name]
    assert not refusal_of(text.replace(old, new), llvm=llvm, long_vectors=True)


def test_edits_that_pass_are_right():
    needs.llvm()
    found = [trial for seed in (0, 3, 8, 18) for trial in trials(seed, 4)]
    assert [(trial.name, trial.detail) for trial in found if trial.missed] == []
    assert {bool(trial.refusal) for trial in found} == {True, False}
