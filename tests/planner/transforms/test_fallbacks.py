"""Tables and reductions take a second form only where the first has no plan."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, right


@pytest.mark.parametrize("as_blob", [False, True])
def test_a_hadamard_matrix_is_a_factor(as_blob):
    signs = [[(-1.0) ** (i & j).bit_count() for i in range(16)] for j in range(16)]
    blob = "".join("003C" if sign > 0 else "00BC" for row in signs for sign in row)
    numbers = f'"0x{blob}"' if as_blob else signs
    body = f"""%h = arith.constant dense<{numbers}> : vector<16x16xf16>
        %x = xegpu.dpas %a, %h : vector<16x16xf16>, vector<16x16xf16> -> vector<16x16xf32>"""
    assert "constant" in kinds(right(computing({"%a": "16x16xf16"}, body, "16x16xf32")))


@pytest.mark.parametrize("kind", ["minui", "maxsi", "add"])
def test_indices_are_reduced_as_integers(kind):
    body = f"""%places = arith.index_cast %a : vector<8x64xi32> to vector<8x64xindex>
        %start = arith.constant dense<5> : vector<8xindex>
        %r = vector.multi_reduction <{kind}>, %places, %start [1]
          : vector<8x64xindex> to vector<8xindex>
        %x = arith.index_cast %r : vector<8xindex> to vector<8xi32>"""
    assert "reduction" in kinds(right(computing({"%a": "8x64xi32"}, body, "8xi32")))


@pytest.mark.parametrize("kind", ["xor", "or", "maxsi"])
def test_flags_are_reduced_across_subgroups(kind):
    body = f"""%flags = arith.cmpf ogt, %a, %w : vector<64xf32>
        %flag = vector.reduction <{kind}>, %flags : vector<64xi1> into i1
        %x = arith.select %flag, %a, %w : vector<64xf32>"""
    assert "reduction" in kinds(right(computing({"%a": "64xf32", "%w": "64xf32"}, body, "64xf32")))
