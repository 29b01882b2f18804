"""What is known of a kernel's addresses. Ask here, of an access that exists or of one to be made.

    addresses = addresses_of(kernel, setting)
    tile = addresses.tile(memref, offsets, shape)      # or `tile_of(op)`, for a block or matrix op
    addresses.surely_at_least(index, 0, at=op)         # proved, wherever `op` runs?
    addresses.keeps(index, Limit(multiple=2), at=op)   # legal, illegal, or known only at run time
    block_faults(addresses, tile, surface, at=op)      # see `surfaces`
    addresses.offsets(vector).steps                    # are a gather's offsets evenly spaced?

`at` is the op in whose place the question is asked: its loops and branches say which trips and
workgroups count. Numbers are `Index`es (`symbolic.index`), with `value` for a constant and `known`
for the range and the congruence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xeplan.models.kernel import Kernel, Op, Value
from xeplan.models.layout import Shape
from xeplan.models.lazy import cached_property
from xeplan.models.request import Setting
from xeplan.planner.analysis.symbolic.evaluation import Numbers, elements
from xeplan.planner.analysis.symbolic.index import ONE, ZERO, Index, Symbol, as_index, coordinates
from xeplan.planner.analysis.symbolic.proofs import Limit, LimitAnswer, Verdict, decide
from xeplan.planner.analysis.values import Values
from xeplan.planner.analysis.views import View


@dataclass(frozen=True)
class MemoryTile:
    """A box in a view. `offsets` and `shape` have an entry for each of the view's dimensions."""

    view: View
    offsets: tuple[Index, ...]
    shape: Shape

    def row(self) -> MemoryTile:
        """Its first row, as a tile of one dimension."""
        view, outer = self.view, zip(self.offsets[:-1], self.view.strides, strict=False)
        offset = sum((start * stride for start, stride in outer), view.offset)
        line = View(view.pointer, offset, view.sizes[-1:], view.strides[-1:], view.bits)
        return MemoryTile(line, self.offsets[-1:], self.shape[-1:])


@dataclass(frozen=True)
class Offsets:
    """A vector of integers, as a scalar `start` and a part that changes from element to element."""

    shape: Shape
    start: Index
    spread: Index

    @cached_property
    def steps(self) -> tuple[Index | None, ...]:
        """For each dimension, the distance between neighbours; None if it is not always the same.

        A dimension of extent 1 has the step 0. Rows that a table chooses have (None, 1).
        """
        found = []
        for d, place in enumerate(coordinates(self.shape)):
            step, rest = self.spread.split(place) if place.terms else (ZERO, ZERO)
            even = not step.depends_on("coordinate") and not rest.depends_on("coordinate", d)
            found.append(step if even else None)
        return tuple(found)

    @cached_property
    def pattern(self) -> Numbers | None:
        """Each element less `start`, if that is the same in every workgroup and trip."""
        return elements(self.spread, self.shape)


def _spreads(symbol: Symbol) -> bool:
    return symbol.kind == "coordinate" or any(x.depends_on("coordinate") for x in symbol.operands)


def offsets_of(index: Index, shape: Shape) -> Offsets:
    moving = {
        monomial: coefficient
        for monomial, coefficient in index.terms.items()
        if any(map(_spreads, monomial))
    }
    return Offsets(shape, index - Index(0, moving), Index(0, moving))


class Addresses:
    """`subgroups` is None where the size of the workgroup is not known."""

    def __init__(self, kernel: Kernel, subgroups: int | None) -> None:
        self.values = Values(kernel, subgroups)
        self._answers: dict[object, LimitAnswer] = {}

    def index(self, value: int | Value | Index) -> Index:
        """An integer. For a vector, its element at the `coordinates` of its shape."""
        return value if isinstance(value, Index) else self.values.index(value)

    def offsets(self, vector: Value) -> Offsets:
        """Of a gather, a scatter or a mask. Vectors that feed no address are left unknown."""
        return offsets_of(self.index(vector), vector.type.shape)

    def view(self, memory: Value) -> View:
        """Of a memref or a descriptor. A pointer has no dimensions."""
        return self.values.view(memory)

    def buffers(self, memory: Value) -> list[Value]:
        """The arguments, globals and allocations that it may point into."""
        return self.values.buffers.roots(memory)

    def tile(
        self, memory: Value, offsets: Sequence[int | Value | Index], shape: Shape
    ) -> MemoryTile:
        """Leading dimensions that `offsets` or `shape` leave out have offset 0 and extent 1."""
        view = self.view(memory)
        rank = len(view.sizes)
        starts = (*[ZERO] * rank, *map(self.index, offsets))[len(offsets) :]
        return MemoryTile(view, starts, (*[1] * rank, *shape)[len(shape) :])

    def tile_of(self, op: Op) -> MemoryTile:
        """All that a block access, a prefetch or a matrix access covers."""
        memory = op.operands[op.name.startswith("xegpu.store")]
        if memory.type.kind == "mem_desc":
            shape = (op.results or op.operands)[0].type.shape
        else:
            *outer, width = memory.type.shape
            shape = (*outer, width * memory.type.array_length)
        return self.tile(memory, op.attrs["offsets"], shape)

    def conditions(self, at: Op) -> tuple[Index, ...]:
        """What holds wherever the op runs, innermost first."""
        found = (self.values.conditions[self.values.blocks[op]] for op in (at, *at.ancestors()))
        return tuple(condition for condition in found if condition != ONE)

    def keeps(self, index: Index, limit: Limit, at: Op, given: Sequence[Index] = ()) -> LimitAnswer:
        """Whether the index is within the limit, wherever `at` runs and `given` hold."""
        if index.value is not None and not limit.broken_by(index):
            return LimitAnswer(Verdict.LEGAL)
        key = (index, limit, (*given, *self.conditions(at)))
        if key not in self._answers:
            self._answers[key] = decide(*key)
        return self._answers[key]

    def surely_at_least(self, index: Index, least: int | Index, at: Op) -> bool:
        """Whether that is proved. Unlike `keeps`, it looks for no counterexample."""
        rest = index - as_index(least)
        if rest.known.low >= 0:
            return True
        return decide(rest, Limit(least=0), self.conditions(at), refute=False).legal


def addresses_of(kernel: Kernel, setting: Setting) -> Addresses:
    # A subgroup's kernel that names no size is planned as one subgroup, and may be run by any.
    assumed = setting.level == "subgroup" and setting.subgroups == 1 and kernel.threads is None
    return addresses_among(kernel, None if assumed else setting.subgroups)


def addresses_among(kernel: Kernel, subgroups: int | None) -> Addresses:
    made = kernel.analysis(_by_subgroups)
    if subgroups not in made:
        made[subgroups] = Addresses(kernel, subgroups)
    return made[subgroups]


def _by_subgroups(kernel: Kernel) -> dict[int | None, Addresses]:
    return {}
