"""Pins: the layouts in the file and in the request, and the constraints that keep them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import gcd
from operator import gt

from xeplan.models.claims import NEVER, Claim, Constraint, Matches, all_of, one_of
from xeplan.models.errors import InputError
from xeplan.models.kernel import ANCHORS, VECTOR_ACCESSES, Kernel, Op, Value, is_named, split_name
from xeplan.models.layout import LANES, AnyLayout, Grid, Shape, Slice, dimensions
from xeplan.models.request import Request
from xeplan.planner.analysis.descriptors import descriptor_of
from xeplan.planner.mlir.attributes import Scope, parse_layout
from xeplan.planner.network.network import Pin

_ROLES = ("a", "b", "cd", "a_scale", "b_scale", "input", "target")
# The endings of the ops that take no slice.
_PLAIN_ONLY = ("_nd", ".dpas", ".dpas_mx")
_LINE = re.compile(r"(?:line:|@)(\d{1,9})(?::(\d{1,9}))?")


# A value; or an op with one of its layout attributes, where "" stands for all of them.
Place = Value | tuple[Op, str]


def attribute_name(op: Op, attribute: str, by_line: bool = False) -> str:
    """How a request names one layout attribute of an op."""
    role = attribute.removeprefix("layout").removesuffix("layout").strip("_")
    suffix = f".{role}" if role in _ROLES else ""
    named = op.results and not by_line
    return (op.results[0].name if named else f"line:{op.line}") + suffix


class Requested:
    """The part of a request that names something in one kernel."""

    def __init__(self, kernel: Kernel, request: Request, scope: Scope | None) -> None:
        self.pins: dict[Place, list[Pin]] = {}
        # Places whose layouts in the file are not to be kept.
        self.dropped = {place for name in request.unpin for place in places_named(kernel, name)}
        # Values that may not move between lanes or subgroups. Only `explain` asks for that.
        self.unmoved: set[Value] = set()
        # Cheap ops whose users must take them as pinned, and get no copy in their own layout.
        self.uncopied: set[Op] = set()
        # Find the places for exchanges: any value may go through one shared buffer in SLM.
        self.exchanging = False
        for name, text in request.pins.items():
            for place in places_named(kernel, name):
                self.pins.setdefault(place, []).append(
                    Pin(_layout(name, text, scope), "request", name)
                )

    def holds(self, op: Op) -> bool:
        """Whether the op is pinned, and so may not be rewritten.

        A request's pin on an access in the vector dialect goes to the op that stands for it.
        """
        places: list[Place] = [(op, "layout"), *op.results]
        if op.name not in VECTOR_ACCESSES and not self.pins.keys().isdisjoint(places):
            return True
        descriptor = descriptor_of(op)
        written = op.layouts() or (descriptor and descriptor.type.layout)
        return bool(written) and self.dropped.isdisjoint(places)

    @property
    def layouts(self) -> list[AnyLayout]:
        return [pin.layout for pins in self.pins.values() for pin in pins]


def _layout(name: str, text: str, scope: Scope | None) -> AnyLayout:
    try:
        return parse_layout(text, "pin", scope)
    except InputError as error:
        raise InputError(f"in the pin on `{name}`: {error.diagnostic.message}") from None


def places_named(kernel: Kernel, name: str) -> list[Place]:
    """What `%value`, `%value.a`, `line:12` or `line:12.a` stands for in a kernel."""
    owner, name = split_name(name)
    if owner and not is_named(kernel.symbol, owner):
        return []
    stem, _, role = name.rpartition(".")
    values = [value for value in kernel.values if name in (value.name, value.name.split("#")[0])]
    if values or role not in _ROLES:
        stem, role = name, ""
    values = values or [value for value in kernel.values if value.name == stem]
    ops = [value.op for value in values if value.op and value.block is None]
    if at := _LINE.fullmatch(stem):
        ops = [
            op
            for op in kernel.ops
            if op.line == int(at[1]) and int(at[2] or op.column) == op.column
        ]
        ops = [op for op in ops if not op.inserted]
        values = [value for op in ops for value in op.results]
    if role:
        attribute = f"{role}_layout" if role in ("input", "target") else f"layout_{role}"
        converts = ("input_layout", "target_layout")
        return [
            (op, attribute)
            for op in ops
            if attribute
            in (converts if op.name == "xegpu.convert_layout" else ANCHORS.get(op.name, ()))
        ]
    places: list[Place] = [value for value in values if value.type.is_vector]
    stores = (op for op in ops if op.name in (*ANCHORS, *VECTOR_ACCESSES) and not op.results)
    places += [(op, "layout") for op in stores]
    return places + [(op, "layout") for op in kernel.ops if descriptor_of(op) in values]


def keep(pin: Pin, op: str, port: int, shape: Shape, subgroups: int | None) -> Constraint:
    """The constraint that a pin puts on a port of `op`. `subgroups` is None at subgroup level."""
    layout, root = pin.layout, pin.layout.flatten()[0]
    place = f"{{{port}}}" if pin.origin == "file" else f"`{pin.name}`"
    message = f"the {pin.origin} pins {place} to {layout}".replace("#xegpu.", "")
    claim: Claim = Matches(port=port, pin=layout, shape=shape)
    if layout.rank != len(shape):
        fault = f"has rank {layout.rank}, but the value is {dimensions(shape)}"
    elif isinstance(layout, Slice) and op.endswith(_PLAIN_ONLY):
        fault = f"is a slice, but `{op}` takes only a plain layout"
    elif subgroups is None and (root.sg_layout or root.sg_data):
        fault = "is for a workgroup, but the kernel is planned at subgroup level"
    elif subgroups is not None and root.owners("sg") > subgroups:
        fault = f"needs {root.owners('sg')} subgroups, but only {subgroups} run here"
    elif pin.origin == "request" and any(map(gt, layout.effective("inst_data") or (), shape)):
        fault = f"has a tile larger than the value's {dimensions(shape)}"
    elif root.owners("lane") > LANES:
        fault = f"needs {root.owners('lane')} lanes, but a subgroup has {LANES}"
    else:
        claim = all_of(claim, *_lanes_spread(layout, port, shape))
        return Constraint(rule="pin", message=message, claim=claim)
    return Constraint(rule="pin", message=f"{message}, which {fault}", claim=NEVER)


def _lanes_spread(pin: AnyLayout, port: int, shape: Shape) -> Iterator[Claim]:
    """A tile small enough to wrap the pinned lanes around would keep the pin only in name."""
    counts, ones = pin.effective("lane_layout"), (1,) * len(shape)
    if counts is None or pin.effective("inst_data"):
        return
    runs, grid = pin.effective("lane_data") or ones, pin.effective("sg_layout") or ones
    blocks = pin.effective("sg_data") or [e // gcd(e, n) for e, n in zip(shape, grid, strict=True)]
    for d, count in enumerate(counts):
        if count > 1 and min(blocks[d], shape[d]) % (count * runs[d]) == 0:
            yield one_of("lane_count", d, count, port=port)


def parent_grid(pin: AnyLayout, shape: Shape, dims: Shape) -> Claim | None:
    """What a slice over exactly the reduced dimensions says of a reduction's source."""
    if not isinstance(pin, Slice) or sorted(pin.dims) != sorted(dims):
        return None
    parent, claims = pin.parent, []
    if parent.rank != len(shape):
        return None
    grid: Grid
    for grid in ("sg", "lane"):
        counts, blocks = parent.effective(f"{grid}_layout"), parent.effective(f"{grid}_data")
        if not counts:
            continue
        for d in dims:
            whole = blocks is not None and blocks[d] >= shape[d]
            if shape[d] % counts[d] == 0:
                number = 1 if whole else counts[d]
                claims.append(one_of("sg_count" if grid == "sg" else "lane_count", d, number))
    return all_of(*claims) if claims else None
