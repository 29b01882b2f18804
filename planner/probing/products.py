"""Probes of `dpas`, `dpas_mx` and the casts that feed them."""

from __future__ import annotations

from xeplan.models.types import vector
from xeplan.planner.probing.probes import probe
from xeplan.planner.probing.sample import Sample, SampleTile, layout

_RESULT = layout([8, 16])
_BYTES_OF_A = layout([8, 32], data=[1, 2])


def _product(
    k: Sample,
    op: str,
    operands: list[SampleTile],
    element: str,
    more: str = "",
    generic: bool = True,
) -> Sample:
    names, types = (", ".join(str(one[n]) for one in operands) for n in (0, 1))
    layouts = f"layout_a = {operands[0].layout}, layout_b = {operands[1].layout}"
    attributes, kind = f"{{{layouts}, layout_cd = {_RESULT}{more}}}", vector((8, 16), element)
    if generic:
        text = f'"{op}"({names}) {attributes} : ({types}) -> {kind}'
    else:
        text = f"{op} {names} {attributes} : {types} -> {kind}"
    k.store(k.op(text, kind, _RESULT))
    return k


def _floats(case: str, chip: str = "bmg") -> Sample:
    k = Sample(chip=chip)
    a = k.load(vector((8, 16), "f16"), layout([8, 16]))
    b = k.load(vector((16, 16), "f16"), layout([16, 16], data=[2, 1]))
    start = [] if case == "no accumulator" else [k.load(vector((8, 16), "f32"), _RESULT)]
    return _product(k, "xegpu.dpas", [a, b, *start], "f32", generic=case != "custom")


def _factor_b(k: Sample, element: str) -> SampleTile:
    return k.load(vector((32, 16), element), layout([32, 16], data=[4, 1]))


def _integers(multiplies: bool) -> Sample:
    if not multiplies:
        return _floats("generic")
    k = Sample()
    # A comes as pairs of bytes, so that `checks_arrays` does not matter.
    pairs = k.load(vector((8, 16), "i16"), layout([8, 16]))
    a = k.cast("vector.bitcast", pairs, vector((8, 32), "i8"), _BYTES_OF_A)
    start = k.load(vector((8, 16), "i32"), _RESULT)
    return _product(k, "xegpu.dpas", [a, _factor_b(k, "i8"), start], "i32")


def _scaled(multiplies: bool) -> Sample:
    if not multiplies:
        return _floats("generic", "cri")
    k = Sample(chip="cri")
    scales = [
        k.constant(2.0, vector((8, 1), "f8E8M0FNU"), layout([8, 1], lanes=[8, 1])),
        k.gather(vector((1, 16), "f8E8M0FNU"), layout([1, 16])),
    ]
    a = k.constant(1.5, vector((8, 32), "f8E5M2"), _BYTES_OF_A)
    operands = [a, _factor_b(k, "f8E5M2"), k.load(vector((8, 16), "f32"), _RESULT), *scales]
    more = (
        f", layout_a_scale = {scales[0].layout}, layout_b_scale = {scales[1].layout}, "
        "operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>"
    )
    return _product(k, "xegpu.dpas_mx", operands, "f32", more)


def _narrow_cast(case: tuple[str, int]) -> Sample:
    (op, rows), k = case, Sample(chip="cri")
    held, single = layout([rows, 16]), layout([1, 16])
    before, after = ("f8E5M2", "f16") if op == "arith.extf" else ("f16", "f8E5M2")
    tile = k.convert(k.gather(vector((rows, 16), before), single), held)
    k.scatter(k.convert(k.cast(op, tile, vector((rows, 16), after)), single))
    return k


PROBES = (
    probe("generic_forms", _floats, ["generic"], control="custom"),
    probe("needs_accumulator", _floats, ["no accumulator"], control="generic", means=False),
    probe("integer_dpas", _integers, [True], control=False),
    probe("dpas_mx", _scaled, [True], control=False),
    probe(
        "narrow_casts_of_any_length",
        _narrow_cast,
        [(op, rows) for op in ("arith.truncf", "arith.extf") for rows in (8, 1, 32)],
        control=("arith.truncf", 16),
    ),
)
