"""`xegpu.dpas` and `xegpu.dpas_mx`. The result's layout decides the operands'."""

from collections.abc import Sequence
from typing import Literal

from xeplan.models.chips import Dpas
from xeplan.models.claims import Plain, all_of, has_lanes, one_of, single_round
from xeplan.models.layout import LANES
from xeplan.models.relations import Factor
from xeplan.models.tiling import Tiling, instructions, per_lane
from xeplan.models.types import Type
from xeplan.models.wording import either
from xeplan.planner.rules.base import Rule, Site, Work, rule_for

# Elements along K that share one scale.
_SCALE_BLOCK = 32
_NAMES = {"a": "A", "b": "B", "a_scale": "the A scale", "b_scale": "the B scale"}


@rule_for("xegpu.dpas", "xegpu.dpas_mx")
def dpas(site: Site) -> Rule:
    chip, result = site.mode.setting.chip, site.results[0]
    roles = site.attr("roles")
    types: dict[str, Type] = dict(zip(roles, site.operands, strict=True))
    table = chip.dpas if site.name == "xegpu.dpas" else chip.dpas_mx
    elements = {types["a"].element, types["b"].element}
    found = [
        row for row in table if elements <= set(row.operands) and result.element in row.results
    ]
    unit = found[0] if found else Dpas(operands=(), results=(), bits=16)
    rule = Rule([result.shape], results={0: 0}, attributes={"layout_cd": 0})
    for operand, role in enumerate(roles):
        if role == "acc":
            rule.operands[operand] = 0
        elif types[role].is_vector:
            rule.operands[operand] = rule.attributes[f"layout_{role}"] = len(rule.shapes)
            _operand(rule, role, types[role], unit)
    depth = types["a"].shape[-1]

    def work(ports: Sequence[Tiling]) -> Work:
        products = instructions(ports[0], result.shape) * (depth // unit.depth)
        if not site.attr("computed_b"):
            return {"mma": products}
        # A load packs the rows of B as it reads them. Computed elements take a move each.
        b = rule.operands[1]
        return {"mma": products, "arithmetic": per_lane(ports[b], rule.shapes[b])}

    rule.work = work
    if not table:
        rule.refuse(
            "dpas.chip",
            f"{chip.name} has no {{op}}; it needs `--chip cri`",
            advice="widen both factors to bf16, multiply them by their scales, and use xegpu.dpas",
        )
    elif not found:
        offered = "; ".join(f"{either(row.operands)} into {either(row.results)}" for row in table)
        rule.refuse(
            "dpas.types",
            f"{chip.name} has no {{op}} of {' and '.join(sorted(elements))} into "
            f"{result.element}, only {offered}",
            advice="convert the operands to one of these types; a narrower one, as from "
            "arith.truncf, loses precision",
        )
    if site.name == "xegpu.dpas_mx":
        scales = [(types.get("a_scale"), -1), (types.get("b_scale"), -2)]
        if not all(s and s.is_vector and s.shape[k] * _SCALE_BLOCK == depth for s, k in scales):
            rule.refuse(
                "dpas.scales",
                f"{{op}} needs both scales as vectors, with one per {_SCALE_BLOCK} elements of K",
                advice="give a factor that has no scale a vector of ones",
            )
    _result(site, rule, unit)
    return rule


def _result(site: Site, rule: Rule, unit: Dpas) -> None:
    shape, chip = rule.shapes[0], site.mode.setting.chip.name
    batch = range(len(shape) - 2)
    rule.require(
        "dpas.rows",
        f"one {{op}} on {chip} computes {either(unit.heights)} rows",
        one_of("inst", -2, *unit.heights),
    )
    padding = f"pad B to a multiple of {LANES} columns, or write the product as a vector.contract"
    rule.require(
        "dpas.columns",
        f"one {{op}} on {chip} computes {LANES} columns",
        one_of("inst", -1, LANES),
        advice=padding if shape[-1] % LANES else "",
    )
    rule.require(
        "dpas.lanes",
        f"the result of {{op}} has lane_layout [1, {LANES}] with lane_data [1, 1]",
        has_lanes((1, LANES), (1, 1)),
    )
    if batch:
        rule.require(
            "dpas.batch",
            "on batch dimensions {op} has inst_data 1, and each subgroup takes one block",
            all_of(one_of("inst", batch, 1), single_round(shape, batch)),
        )
    if site.mode.workgroup:
        plain = (Plain(port=port, shape=shape) for port, shape in enumerate(rule.shapes))
        rule.require("dpas.plain_layout", "{op} takes plain layouts, never slices", all_of(*plain))


def _operand(rule: Rule, role: str, kind: Type, unit: Dpas) -> None:
    side: Literal["a", "b"] = "a" if role.startswith("a") else "b"
    port, k, scale = len(rule.shapes), -1 if side == "a" else -2, role.endswith("scale")
    depth = unit.depth // _SCALE_BLOCK if scale else unit.depth
    lanes = (max(unit.heights), 1) if role == "a_scale" else (1, LANES)
    data = (1, 1) if scale else unit.a_lane_data if side == "a" else unit.b_lane_data
    rule.shapes.append(kind.shape)
    rule.relate(
        f"dpas.{role}_follows_result",
        f"for its {'rows' if side == 'a' else 'columns'} of {{0}}, a subgroup needs the same ones "
        f"of {{{port}}}, in the same tiles, and all {kind.shape[k]} along K",
        Factor(
            port=port,
            side=side,
            depth=kind.shape[k],
            tile_depth=max(depth, 1),
            lane_layout=lanes,
            lane_data=data,
        ),
    )
    padding = f"pad both factors with zeros along K, to a multiple of {unit.depth}"
    rule.require(
        "dpas.depth",
        f"one {{op}} of {unit.bits}-bit elements takes {depth} of {_NAMES[role]} along K",
        one_of("inst", k, max(depth, 1), port=port),
        advice=padding if kind.shape[k] % max(depth, 1) else "",
    )
    rule.require(
        "dpas.lanes",
        f"{{op}} takes {_NAMES[role]} with lane_layout {list(lanes)} and lane_data {list(data)}",
        has_lanes(lanes, data, port),
    )
