"""`vector.contract` and `vector.outerproduct`, judged by a real compiler and the simulator."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, messages, right
from xeplan.planner import plan


def contract(formula, sizes, types, kind="add", factors=("%a", "%w")):
    """The op, and the tiles of its operands. `formula` is as for einsum."""
    maps = formula.replace("->", ",").split(",")
    dims = list(dict.fromkeys("".join(maps)))
    listed = ", ".join(f"affine_map<({', '.join(dims)}) -> ({', '.join(m)})>" for m in maps)
    loops = ", ".join('"parallel"' if d in maps[2] else '"reduction"' for d in dims)
    a, w, s = (
        "x".join([*(str(sizes[d]) for d in used), element])
        for used, element in zip(maps, types.split(), strict=True)
    )
    trait = f"indexing_maps = [{listed}], iterator_types = [{loops}], kind = #vector.kind<{kind}>"
    text = f"vector.contract {{{trait}}} {', '.join(factors)}, %s"
    return f"{text} : vector<{a}>, vector<{w}> into vector<{s}>", {"%a": a, "%w": w, "%s": s}


def contracting(formula, sizes, types, kind="add", **launch):
    text, tiles = contract(formula, sizes, types, kind)
    return computing(tiles, f"%x = {text}", tiles["%s"], **launch)


SIZES = {"b": 2, "m": 16, "n": 32, "k": 32, "l": 2}


@pytest.mark.parametrize(
    ("formula", "types"),
    [
        ("mk,kn->mn", "f16 f16 f32"),
        ("mk,nk->mn", "bf16 bf16 f32"),
        ("km,kn->mn", "f16 f16 f32"),
        ("mk,kn->nm", "f16 f16 f32"),
        ("mk,kn->mn", "f16 f16 f16"),
        ("bmk,bkn->bmn", "f16 f16 f32"),
        ("bmk,kn->bmn", "f16 f16 f32"),
        ("mlk,lkn->mn", "f16 f16 f32"),
        ("k,kn->n", "f16 f16 f32"),
        ("mk,kn->mn", "i8 i8 i32"),
        ("mk,kn->mn", "f8E5M2 f8E5M2 f32"),
    ],
)
def test_a_product_that_the_chip_has_is_a_dpas(formula, types):
    result = right(contracting(formula, SIZES, types))
    assert "contract" in kinds(result)
    assert messages(result).mma > 0


@pytest.mark.parametrize(
    ("formula", "sizes", "types", "kind"),
    [
        ("mk,kn->mn", {"m": 4, "n": 16, "k": 4}, "f32 f32 f32", "add"),
        ("mk,kn->mn", {"m": 4, "n": 16, "k": 4}, "f16 f16 f32", "add"),
        ("mk,kn->mn", {"m": 4, "n": 16, "k": 4}, "f32 f32 f32", "maxnumf"),
        ("mk,kn->mn", {"m": 4, "n": 16, "k": 4}, "i32 i32 i32", "add"),
        ("bmk,bnk->bmn", {"b": 2, "m": 3, "n": 49, "k": 16}, "f16 f16 f32", "add"),
        ("mk,k->m", {"m": 8, "k": 32}, "f16 f16 f32", "add"),
        ("mk,k->m", {"m": 8, "k": 40}, "f32 f32 f32", "add"),
        ("mk,mk->m", {"m": 8, "k": 32}, "f32 f32 f32", "add"),
        ("mk,kn->mn", {"m": 32, "n": 32, "k": 20}, "f32 f32 f32", "add"),
    ],
)
def test_any_other_becomes_multiplies(formula, sizes, types, kind):
    result = right(contracting(formula, sizes, types, kind))
    assert "contract" in kinds(result)
    assert messages(result).mma == 0


def test_products_too_many_for_the_registers_are_made_in_a_loop():
    result = right(contracting("mk,nk->mn", {"m": 32, "n": 32, "k": 12}, "f32 f32 f32"))
    assert "scf.for" in result.text
    assert not any("spill" in note.message for note in result.report.kernels[0].diagnostics)


def test_widened_factors_go_to_dpas_as_they_were():
    text, tiles = contract("mk,kn->mn", SIZES, "f32 f32 f32", factors=("%wide_a", "%wide_w"))
    narrow = {name: tiles[name].replace("f32", "f16") for name in ("%a", "%w")}
    casts = "".join(
        f"%wide_{name[1]} = arith.extf {name} : vector<{tile}> to vector<{tiles[name]}>\n"
        for name, tile in narrow.items()
    )
    result = right(computing(tiles | narrow, f"{casts}%x = {text}", tiles["%s"]))
    assert messages(result).mma > 0
    assert "arith.extf" not in result.text


@pytest.mark.parametrize("start", ["", ", %s"])
def test_an_outer_product(start):
    body = f"%x = vector.outerproduct %a, %w{start} : vector<8xf32>, vector<32xf32>"
    tiles = {"%a": "8xf32", "%w": "32xf32"} | ({"%s": "8x32xf32"} if start else {})
    assert "contract" in kinds(right(computing(tiles, body, "8x32xf32")))


def test_a_vector_from_a_block_load_can_be_a_factor():
    maps = ", ".join(f"affine_map<(m, k) -> ({dims})>" for dims in ("m, k", "k", "m"))
    body = f"""%zero = arith.constant dense<0.0> : vector<64xf32>
        %x = vector.contract {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "reduction"]}}
          %a, %w, %zero : vector<64x256xf16>, vector<256xf16> into vector<64xf32>"""
    result = right(computing({"%a": "64x256xf16", "%w": "256xf16"}, body, "64xf32", subgroups=4))
    assert "xegpu.dpas" in result.text


@pytest.mark.parametrize(("element", "advised"), [("f16", True), ("f32", False)])
def test_padding_is_advised_where_it_gives_a_dpas(element, advised):
    ragged, padded = (
        plan(contracting("mk,kn->mn", {"m": 4, "n": 16, "k": k}, f"{element} {element} f32"))
        for k in (8, 16)
    )
    assert ("pad its depth" in ragged.summary) == (messages(padded).mma > 0) == advised
