"""How one plan differs from another, in words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from xeplan.models.layout import AnyLayout, Layout
from xeplan.models.report import Alternative, KernelReport

_Reported = KernelReport | Alternative
_FIELD = re.compile(r"(\w+) = (\[[^\]]*\])")


def short(layout: AnyLayout | str) -> str:
    return str(layout).replace("#xegpu.", "")


def _fields(layout: str) -> dict[str, str]:
    return dict(_FIELD.findall(layout))


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [key for key in old | new if old.get(key) != new.get(key)]


def contrast(before: AnyLayout, after: AnyLayout) -> tuple[str, str]:
    """The fields in which two layouts differ. A slice's fields say little without the rest."""
    if not isinstance(before, Layout) or not isinstance(after, Layout):
        return short(before), short(after)
    old, new = _fields(str(before)), _fields(str(after))
    keys = _differing(old, new)
    first, second = (", ".join(f"{k} {x.get(k, 'default')}" for k in keys) for x in (old, new))
    return first, second


def changes(best: _Reported, other: _Reported) -> Iterator[str]:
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


def anchor_changes(best: _Reported, other: _Reported) -> Iterator[str]:
    """For each anchor that differs, the fields that it has instead."""
    # A repeated load is listed once for each copy.
    known: dict[tuple[int, str, str], list[dict[str, str]]] = {}
    for anchor in best.anchors:
        known.setdefault((anchor.line, anchor.op, anchor.value), []).append(anchor.layouts)
    for anchor in other.anchors:
        copies = known[anchor.line, anchor.op, anchor.value]
        if anchor.layouts in copies:
            continue
        name = "layout_cd" if "layout_cd" in anchor.layouts else "layout"
        old, new = _fields(copies[0][name]), _fields(anchor.layouts[name])
        fields = [f"{key} {new.get(key, 'default')}" for key in _differing(old, new)]
        if fields:
            op = anchor.op.removeprefix("xegpu.")
            yield f"line {anchor.line}, {op} `{anchor.value}`: {', '.join(fields)}"
