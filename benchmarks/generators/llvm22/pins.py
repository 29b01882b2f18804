"""Seeded pins of the kinds that users write, made by bending a kernel's own best plan."""

import random
import re
from typing import Any

from benchmarks.generators.builder import Generated
from xeplan.planner import plan

KINDS = ("grid", "rounds", "tiles", "anchors")
_FIELD = re.compile(r"(\w+) = \[([\d, ]+)\]")


def pins_for(kernel: Generated, kind: str, **options: Any) -> dict[str, str]:
    """Pins on the results of anchors. They need not be satisfiable."""
    rng = random.Random(f"{kernel.name} {kind}")
    report = plan(kernel.text, llvm="22", level=kernel.level, **options).report.kernels[0]
    anchors = [v for v in report.values if v.op.startswith("xegpu.") and "slice" not in v.layout]
    fields = {
        value.name: {
            k: list(map(int, sizes.split(","))) for k, sizes in _FIELD.findall(value.layout)
        }
        for value in anchors
        if value.type.count("x") == len(_FIELD.findall(value.layout)[0][1].split(","))
    }
    if not fields:
        return {}
    if kind == "anchors":
        dropped = rng.choice(("", "lane", "inst", "sg_data"))

        def kept(key: str) -> bool:
            return not (dropped and key.startswith(dropped))

        return {name: _spell({k: v for k, v in f.items() if kept(k)}) for name, f in fields.items()}
    name = rng.choice(sorted(fields))
    best = fields[name]
    if kind == "tiles" and "inst_data" in best:
        rows, *rest = best["inst_data"]
        return {name: _spell({"inst_data": [max(rows // rng.choice((2, 4, 8)), 1), *rest]})}
    if "sg_layout" not in best:
        return {}
    if kind == "grid":
        counts = [rng.choice([d for d in range(1, n + 1) if n % d == 0]) for n in best["sg_layout"]]
        order = rng.sample(range(len(counts)), len(counts))
        return {name: _spell({"sg_layout": counts, "order": order})}
    blocks = [size // rng.choice((1, 2)) or 1 for size in best["sg_data"]]
    return {name: _spell({"sg_layout": best["sg_layout"], "sg_data": blocks})}


def _spell(fields: dict[str, list[int]]) -> str:
    return f"#xegpu.layout<{', '.join(f'{key} = {sizes}' for key, sizes in fields.items())}>"
