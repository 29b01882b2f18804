"""Block messages whose result the hardware leaves undefined, or whose address is lowered wrongly.

What is illegal in some workgroup or trip is an error. What is known only at run time is legal.
"""

from collections.abc import Callable, Iterator
from math import gcd, inf
from typing import Any

import numpy as np

from xeplan.models.kernel import Op, Value
from xeplan.models.types import DYNAMIC
from xeplan.planner.checker.context import Context, descriptor_of
from xeplan.planner.checker.polynomials import ONE, ZERO, Atom, Kind, Numbers, Poly
from xeplan.planner.checker.runs import describe, holding, samples
from xeplan.planner.checker.scalars import Scalars
from xeplan.planner.checker.scattered import access_form
from xeplan.planner.checker.views import CheckedView, Views, name_of

_RUNS = 4096


def check_addresses(cx: Context, views: Views) -> None:
    reported: set[tuple[Value, str]] = set()
    for op in cx.kernel.ops:
        descriptor = descriptor_of(op) if op.name.endswith("_nd") else None
        if op.name == "xegpu.create_nd_tdesc" and _lacks_shape(cx, op):
            cx.error(
                op,
                f"{cx.compiler.title} needs `shape:` and `strides:` on a descriptor of "
                f"`{op.operands[0].name}`, whose type leaves a size or a stride open",
            )
        if descriptor is None or not descriptor.type.shape:
            continue
        for view in views.of(descriptor):
            access = _Access(cx, views.scalars, op, descriptor, view)
            fault = next(access.faults(), None) if view.sizes else None
            if fault and (descriptor, fault) not in reported:
                reported.add((descriptor, fault))
                verb = op.name.removeprefix("xegpu.").removesuffix("_nd")
                cx.error(op, f"no block message can {verb} `{name_of(view.buffer)}` here: {fault}")


def _lacks_shape(cx: Context, maker: Op) -> bool:
    kind = maker.operands[0].type
    dynamic = kind.kind == "memref" and DYNAMIC in (*kind.shape, *(kind.strides or ()))
    used = any(map(cx.kernel.uses, maker.results))
    return dynamic and used and not (maker.attrs.get("sizes") or cx.compiler.dynamic_descriptors)


def _is_endless(atom: Atom) -> bool:
    return atom.is_known and any(variable.bounds[1] == inf for variable in atom.variables)


class _Access:
    def __init__(
        self, cx: Context, scalars: Scalars, op: Op, descriptor: Value, view: CheckedView
    ) -> None:
        self.cx, self.scalars, self.op, self.view = cx, scalars, op, view
        self.descriptor, self.bits = descriptor, descriptor.type.bits
        self.shape = descriptor.type.shape
        self.corner = (ZERO,) * len(self.shape) + scalars.all_of(op.attrs["offsets"])
        self.corner = self.corner[-len(self.shape) :]

    def faults(self) -> Iterator[str]:
        view = self.view
        if len(view.sizes) < len(self.shape):
            return
        if found := self._find(view.strides[-1], lambda stride: stride != 1):
            yield f"neighbouring elements lie {found[0]} apart{found[1]}, and must lie 1 apart"
        yield from self._run_faults() if len(self.shape) == 1 else self._surface_faults()
        if len(self.shape) > 2 and not self.cx.compiler.batched_blocks:
            yield from self._batch_faults()
        if self.cx.compiler.propagates_layouts and self.op.results and len(self.shape) == 2:
            yield from self._repacking_faults()

    def _run_faults(self) -> Iterator[str]:
        limits, view = self.cx.setting.chip.surface, self.view
        multiple = limits.read_alignment if self.op.results else limits.write_alignment
        if len(view.sizes) > 1:
            yield "a 1-D descriptor lowers only on a 1-D memref or a pointer"
        start = view.offset.plus(self.corner[0], self.bits)
        if not self.descriptor.type.in_slm and (found := self._misaligned(start, multiple)):
            yield f"it starts at byte {found}, and must start at a multiple of {multiple}"
        # How far a launch or a loop of unknown length goes is known only at run time.
        left = view.sizes[-1].plus(self.corner[0], -1)
        left = left.only(lambda monomial: not any(map(_is_endless, monomial)), left.constant)
        if short := self._find(left, lambda count: count < self.shape[0]):
            yield (
                f"it moves {self.shape[0]} elements where {max(short[0], 0)} are left{short[1]}, "
                "and a 1-D message does not stop at the end"
            )

    def _surface_faults(self) -> Iterator[str]:
        limits, view, chip = self.cx.setting.chip.surface, self.view, self.cx.setting.chip.name
        base = view.offset
        for start, stride in zip(self.corner[-3::-1], view.strides[-3::-1], strict=False):
            base = base.plus(start.times(stride), self.bits)
        planes = zip(self.shape[-3::-1], view.strides[-3::-1], strict=False)
        multiple = limits.base_alignment
        for start in (base, *(base.plus(stride, self.bits) for n, stride in planes if n > 1)):
            if found := self._misaligned(start, multiple):
                yield f"its base is at byte {found}, and {chip} needs a multiple of {multiple}"
        width, pitch = view.sizes[-1].times(self.bits), view.strides[-2].times(self.bits)
        for name, size, least, multiple in (
            ("width", width, limits.least_width, limits.width_multiple),
            ("pitch", pitch, limits.least_pitch, limits.pitch_multiple),
        ):
            if found := self._misaligned(size, multiple, " bytes"):
                yield f"it has a {name} of {found}, and {chip} needs a multiple of {multiple}"
            if outside := self._outside(size, 8 * least, 8 * limits.most_extent):
                yield (
                    f"it has a {name} of {outside[0] // 8} bytes{outside[1]}, and {chip} needs "
                    f"{least} to {limits.most_extent}"
                )
        if short := self._find(width.plus(pitch, -1), lambda excess: excess > 0):
            yield f"its pitch is {short[0] // 8} bytes less than its width{short[1]}"
        most = limits.most_extent
        if outside := self._outside(view.sizes[-2], 1, most):
            yield f"it has {outside[0]} rows{outside[1]}, and {chip} needs 1 to {most}"
        multiple = limits.column_alignment
        if found := self._misaligned(self.corner[-1].times(self.bits), multiple):
            yield f"its first column is at byte {found}, and {chip} needs a multiple of {multiple}"

    def _batch_faults(self) -> Iterator[str]:
        """Blocking takes each plane from the origin, and only as much of it as the block has."""
        cx, lead = self.cx, f"{self.cx.compiler.title} lowers a block of rank {len(self.shape)}"
        for d, start in enumerate(self.corner if cx.blocked else self.corner[:-2]):
            if start != ZERO and (not start.is_known or self._find(start, lambda at: at != 0)):
                yield f"{lead} only at offset 0 of dimension {d}; use a 2-D descriptor of one plane"
        if cx.form(self.op).block(self.shape) != self.shape:
            yield f"{lead} only if each subgroup has all of it; use a 2-D descriptor of one plane"
        if cx.blocked and any(
            not size.terms and size.constant < n
            for size, n in zip(self.view.sizes[::-1], self.shape[::-1], strict=False)
        ):
            yield f"{lead} only inside its memref; use a 2-D descriptor of one plane"

    def _repacking_faults(self) -> Iterator[str]:
        """The peephole pass redoes a packed transposed load on 32 bits, from the bare pointer."""
        lane, maker = access_form(self.cx, self.op).lane, self.descriptor.op
        if lane is None or lane.counts[0] == 1 or lane.data[-1] == 1 or self.bits >= 32:
            return
        source = maker.operands[0].type if maker and maker.name == "xegpu.create_nd_tdesc" else None
        lead = f"a transposed load with lane_data {list(lane.data)}"
        if self.view.strides[-1] != ONE:
            yield f"{lead} needs a constant inner stride; lane_data [1, 1] does not"
        if self.cx.compiler.transposes_views:
            return
        if source and source.kind == "memref" and DYNAMIC in source.shape:
            if not self.cx.compiler.dynamic_descriptors:
                yield f"{lead} does not lower on a dynamic memref; lane_data [1, 1] does"
        elif source and source.kind == "memref" and self.view.offset != ZERO:
            yield f"{lead} loses the offset of a view; lane_data [1, 1] does not"

    def _outside(self, value: Poly, least: int, most: int) -> tuple[int, str] | None:
        return self._find(value, lambda size: (size < least) | (size > most))

    def _misaligned(self, bits: Poly, multiple: int, unit: str = "") -> str | None:
        """The value in bytes at which it is no multiple, whatever its unknown part is."""
        modulus = 8 * multiple
        if all(n % modulus == 0 for _, n in (((), bits.constant), *bits.terms)):
            return None
        known = bits.only(lambda m: all(atom.is_known for atom in m), bits.constant)
        rest = bits.plus(known, -1)
        fixed = gcd(modulus, *(factor for _, factor in rest.terms))
        found = self._find(known, lambda number: number % fixed != 0)
        # An argument cannot make up for a remainder that changes as the kernel runs.
        steady = all(v.kind in (Kind.ARGUMENT, Kind.EXTENT) for v in rest.variables)
        if not found and steady:
            found = self._find(known, lambda number: (number - number[:1]) % modulus != 0)
        more = " plus a run-time amount" if rest.terms else ""
        return found and f"{found[0] / 8:.15g}{unit}{more}{found[1]}"

    def _find(self, value: Poly, wrong: Callable[[Numbers], Any]) -> tuple[int, str] | None:
        """A wrong value that it takes when the op runs, and a phrase that says when."""
        if not (value.is_known if value.terms else wrong(np.array([value.constant]))[0]):
            return None
        guards = [guard for guard in self.scalars.guards(self.op) if guard.is_known]
        variables = sorted(value.variables.union(*(guard.variables for guard in guards)))
        rows = samples(variables, _RUNS)
        values = dict(zip(variables, rows.T, strict=True))
        running = np.broadcast_to(holding(guards, values), len(rows))
        numbers = np.broadcast_to(value.value(values), len(rows))[running]
        faulty = np.flatnonzero(wrong(numbers))
        if not len(faulty):
            return None
        run = zip(variables, rows[running][faulty[0]].tolist(), strict=True)
        return int(numbers[faulty[0]]), describe({v: n for v, n in run if v in value.variables})
