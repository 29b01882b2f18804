"""A few of the mutants of benchmarks/fuzz.py: each ends in a result or a located message."""

import pytest

from benchmarks.mutations import mutated, originals, reads, verdicts
from tests.support import needs


@pytest.fixture(scope="module")
def mutants():
    texts = originals(needs.mlir_opt(), ["branch", "slm_exchange", "gather_scatter"])
    return [text for seed in range(600) if (text := mutated(texts, seed)) not in texts]


def test_mutants(mutants):
    read = [text for text in mutants if reads(text)]
    assert 20 < len(read) < len(mutants) / 2
    statuses = {s for seed, text in enumerate(read[:16]) for s in verdicts(text, seed, 2)}
    assert "optimal" in statuses
