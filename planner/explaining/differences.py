"""How one plan differs from another, in words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from xeplan.models.layout import AnyLayout, Layout
from xeplan.models.report import Alternative, KernelReport

Plan = KernelReport | Alternative
_FIELD = re.compile(r"(\w+) = (\[[^\]]*\])")


def short(layout: AnyLayout | str) -> str:
    return str(layout).replace("#xegpu.", "")


def contrast(before: AnyLayout, after: AnyLayout) -> tuple[str, str]:
    """The fields in which two layouts differ. A slice's fields say little without the rest."""
    if not isinstance(before, Layout) or not isinstance(after, Layout):
        return short(before), short(after)
    old, new = (dict(_FIELD.findall(str(layout))) for layout in (before, after))
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    first, second = (", ".join(f"{k} {x.get(k, 'default')}" for k in keys) for x in (old, new))
    return first, second


def changes(best: Plan, other: Plan) -> Iterator[str]:
    """The counts that differ."""
    for (kind, before), (_, after) in zip(best.messages, other.messages, strict=True):
        if before != after:
            yield f"{kind} {before:,} -> {after:,}"
    kinds = [Counter(c.kind for c in plan.conversions) for plan in (best, other)]
    for name in ("lane", "slm"):
        if kinds[0][name] != kinds[1][name]:
            yield f"{name} conversions {kinds[0][name]} -> {kinds[1][name]}"
    for label, before, after in (
        ("register bytes", best.register_bytes, other.register_bytes),
        ("SLM bytes", best.slm_bytes, other.slm_bytes),
    ):
        if before != after:
            yield f"{label} {before:,} -> {after:,}"


def anchor_changes(best: Plan, other: Plan) -> Iterator[str]:
    """For each anchor that differs, the fields that it has instead."""
    known = {(a.line, a.op, a.value): a for a in reversed(best.anchors)}
    for anchor in other.anchors:
        before = known[anchor.line, anchor.op, anchor.value].layouts
        name = "layout_cd" if "layout_cd" in before else "layout"
        old, new = (dict(_FIELD.findall(layouts[name])) for layouts in (before, anchor.layouts))
        fields = [
            f"{key} {new.get(key, 'default')}" for key in old | new if old.get(key) != new.get(key)
        ]
        if fields:
            op = anchor.op.removeprefix("xegpu.")
            yield f"line {anchor.line}, {op} `{anchor.value}`: {', '.join(fields)}"
