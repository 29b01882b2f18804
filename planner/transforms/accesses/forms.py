"""The forms in which each access of a kernel can be written, from its address and its shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from math import prod

from xeplan.models.chips import BlockMessage
from xeplan.models.kernel import VECTOR_ACCESSES, Kernel, Op
from xeplan.models.layout import LANES, Shape, dimensions
from xeplan.models.lazy import cached_property
from xeplan.models.request import Setting
from xeplan.planner.analysis.addresses import Addresses, MemoryTile, addresses_of
from xeplan.planner.analysis.descriptors import descriptor_of, families
from xeplan.planner.analysis.surfaces import Quantity, SurfaceFault, block_faults
from xeplan.planner.analysis.symbolic.index import ZERO
from xeplan.planner.transforms.accesses import blocks
from xeplan.planner.transforms.accesses.access import (
    Access,
    block_access,
    is_backed,
    scattered_access,
    unmasked,
    vector_access,
)
from xeplan.planner.transforms.accesses.blocks import Window
from xeplan.planner.transforms.accesses.slices import slices_of
from xeplan.planner.transforms.accesses.slm import is_matrix
from xeplan.planner.transforms.fallbacks import has_fallback


class Form(Enum):
    WRITTEN = "as the user wrote it"
    LINE = "1-D block messages"
    BLOCK = "2-D block messages"
    MATRIX = "a matrix access of SLM"
    SCATTERED = "a gather or a scatter"
    REMOVED = "no op, for a prefetch"
    FALLBACK = "other ops, for one that is no access"


_FAULTS = {
    Quantity.STRIDE: "its columns are not adjacent",
    Quantity.BASE: "its surface does not start on an aligned address",
    Quantity.WIDTH: "no block message takes the width of its surface",
    Quantity.HEIGHT: "no block message takes the height of its surface",
    Quantity.PITCH: "no block message takes its pitch",
    Quantity.PADDING: "its rows overlap",
    Quantity.COLUMN: "its rows do not start on an aligned column",
    Quantity.ADDRESS: "it does not start on an aligned address",
    Quantity.BEFORE: "a 1-D block message is not cut short at the memref's start",
    Quantity.AFTER: "a 1-D block message is not cut short at the memref's end",
}


@dataclass(eq=False)
class Choice:
    """An op that moves a tile, a slice that a load could stand for, or one with a fallback."""

    op: Op
    access: Access | None
    setting: Setting
    addresses: Addresses
    # Why the op cannot stay as it is, if that is known without solving.
    obstacle: str = ""
    # What its author has promised, by writing a block access, of numbers known at run time.
    promised: set[object] = field(default_factory=set)
    # For a slice: the ops between the load and it.
    path: tuple[Op, ...] = ()

    @property
    def first(self) -> Form:
        return self.forms[0] if self.obstacle and self.forms else Form.WRITTEN

    @cached_property
    def forms(self) -> list[Form]:
        """The user's first, then from the widest messages to the narrowest."""
        access, found = self.access, [] if self.obstacle else [Form.WRITTEN]
        if access is None and has_fallback(self.op, self.setting):
            return [*found, Form.FALLBACK]
        found += self.windows
        if self.op.name.startswith("xegpu.prefetch"):
            return [*found, Form.REMOVED]
        if access and is_matrix(access):
            found.append(Form.MATRIX)
        if access and access.kind.bits % 8 == 0:
            found.append(Form.SCATTERED)
        return [form for form in found if self.obstacle or form is not self.written_form]

    @property
    def written_form(self) -> Form | None:
        if descriptor := descriptor_of(self.op):
            rank = len(descriptor.type.shape)
            if rank <= 2 or self.setting.compiler.batched_blocks:
                return Form.LINE if rank == 1 else Form.BLOCK
        return Form.SCATTERED if self.op.name in ("xegpu.load", "xegpu.store") else None

    @cached_property
    def block_access(self) -> Access:
        assert self.access
        return unmasked(self.access, self.addresses)

    @cached_property
    def windows(self) -> dict[Form, Window]:
        """The plainest legal descriptor of each rank, where there is one."""
        access = self.access
        if not access or access.memory.type.in_slm or access.offsets:
            return {}
        if access.mask and (access.stored or not is_backed(access.memory, self.addresses, self.op)):
            return {}
        access, limits = self.block_access, self.setting.chip.surface
        found = {
            Form.LINE: self._legal(blocks.lines(access)),
            Form.BLOCK: self._legal(blocks.surfaces(access, limits)),
        }
        return {form: window for form, window in found.items() if window}

    def _legal(self, windows: Iterable[Window]) -> Window | None:
        access, limits = self.block_access, self.setting.chip.surface
        for window in windows:
            if not self.fits(window.shape):
                return None
            tile, writes = window.tile(access), bool(access.stored)
            faults = block_faults(self.addresses, tile, limits, access.op, writes=writes)
            if all(map(self._is_promised, faults)):
                return window
            odd_pitch = any(f.illegal and f.quantity is Quantity.PITCH for f in faults)
            if odd_pitch and window.shape[0] > 1:
                return None  # all windows of several rows have this pitch
        return None

    @property
    def unproved(self) -> Quantity | None:
        """What may keep its plainest block access from being legal, where nothing is sure to."""
        access, limits = self.access, self.setting.chip.surface
        if not access or access.memory.type.in_slm or access.offsets or self.windows:
            return None
        access = self.block_access
        window = next(blocks.surfaces(access, limits), None)
        if access.mask or window is None or not self.fits(window.shape):
            return None
        tile, writes = window.tile(access), bool(access.stored)
        faults = block_faults(self.addresses, tile, limits, access.op, writes=writes)
        if not faults or any(fault.illegal for fault in faults):
            return None
        quantities = [fault.quantity for fault in faults]
        return Quantity.PITCH if Quantity.PITCH in quantities else quantities[0]

    def _is_promised(self, fault: SurfaceFault) -> bool:
        # Only a tile that is said to lie in bounds is offered as a line.
        in_bounds = fault.quantity in (Quantity.BEFORE, Quantity.AFTER)
        return not fault.illegal and (in_bounds or _promise(fault) in self.promised)

    @property
    def table(self) -> list[BlockMessage]:
        assert self.access
        chip, access = self.setting.chip, self.access
        table = chip.stores if access.stored else chip.loads
        table = chip.prefetches if access.is_prefetch else table
        return [block for block in table if block.bits == access.kind.bits]

    def fits(self, shape: Shape) -> bool:
        """Whether block messages can cover the shape."""
        assert self.access
        if len(shape) == 1:
            whole = self.access.kind.bits % 8 == 0 and not self.access.is_prefetch
            return whole and any(shape[0] % (LANES * run) == 0 for run in self.setting.chip.runs)
        return any(
            shape[-1] % block.width == 0 and any(shape[-2] % rows == 0 for rows in block.heights)
            for block in self.table
        )

    @cached_property
    def size(self) -> int:
        """The elements that it moves."""
        assert self.access
        return prod(self.access.shape(self.access.moved))


def _promise(fault: SurfaceFault) -> object:
    multiple = fault.limit.multiple
    return (
        fault.quantity,
        fault.limit,
        fault.index.split(multiple)[1] if multiple > 1 else fault.index,
    )


def choices_of(kernel: Kernel, setting: Setting, pinned: Callable[[Op], bool]) -> list[Choice]:
    """In the order of the text, each load followed by its slices."""
    addresses, found = addresses_of(kernel, setting), []
    makers = {op: family.maker for family in families(kernel) for op in family.accesses}
    for op in kernel.ops:
        if not op.name.startswith(("xegpu.", "vector.", "arith.constant")) or pinned(op):
            continue
        choice = Choice(op, None, setting, addresses)
        if op.name in VECTOR_ACCESSES:
            choice.access = vector_access(op, addresses)
            choice.obstacle = "no LLVM distributes it"
        elif op.name in ("xegpu.load", "xegpu.store"):
            choice.access = scattered_access(op, addresses)
        elif op.name == "xegpu.prefetch":
            choice.obstacle = "no LLVM distributes it"
        elif maker := makers.get(op):
            choice.access = block_access(op, maker, addresses)
            _judge(choice)
        elif op.name != "xegpu.prefetch_nd" and not has_fallback(op, setting):
            continue
        found += [choice, *_slices(kernel, choice, pinned)]
    return found


def _judge(choice: Choice) -> None:
    """Find what stands against a block access as it is written."""
    op, access, compiler = choice.op, choice.access, choice.setting.compiler
    if access is None:
        return
    tile, shape = choice.addresses.tile_of(op), access.kind.shape
    tile = tile.row() if len(shape) == 1 < len(tile.shape) else tile
    limits = choice.setting.chip.surface
    faults = block_faults(choice.addresses, tile, limits, op, writes=bool(access.stored))
    vouched = faults
    if len(tile.shape) > 2:  # the author answers for where the memref starts, not for each plane
        first = MemoryTile(tile.view, (ZERO,) * len(tile.shape), (1,) * len(tile.shape))
        vouched = [fault for fault in faults if fault.quantity is not Quantity.BASE]
        vouched += block_faults(choice.addresses, first, limits, op)
    choice.promised = {_promise(fault) for fault in vouched if not fault.illegal}
    illegal = next((fault for fault in faults if fault.illegal), None)
    moved = any(axis.start.value != 0 for axis in access.axes)
    if illegal:
        choice.obstacle = _FAULTS[illegal.quantity]
    elif not choice.fits(shape):
        choice.obstacle = f"no block message fits {dimensions(shape)}x{access.kind.element}"
    elif len(shape) > 2 and moved and not compiler.batched_blocks:
        choice.obstacle = f"{compiler.title} moves a tile of rank {len(shape)} from the wrong place"


def _slices(kernel: Kernel, load: Choice, pinned: Callable[[Op], bool]) -> Iterator[Choice]:
    if load.access and load.op.results:
        shared = load.setting.level == "workgroup"
        obstacle = "no LLVM distributes a slice over subgroups" if shared else ""
        for op, part, path in slices_of(kernel, load.access, pinned):
            # The cast itself is no obstacle, but would undo the one that the new load ends in.
            why = load.obstacle if op.name == "vector.shape_cast" else obstacle
            if why or op.name != "vector.shape_cast":
                yield Choice(op, part, load.setting, load.addresses, why, load.promised, path)
