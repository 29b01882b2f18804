"""Make a live module equal to its planned copy, while keeping every op that both have.

The bindings hash an op by its content, so no op is looked up once the changes have begun.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xeplan.planner.api.modules.bindings import Operation, blocks_of, ops_of, places_of, walk
from xeplan.planner.api.modules.printed import PLANNED_FILE, TAG_FILE, Position


def merge(live: Operation, planned: Operation, tags: Mapping[Operation, Position]) -> None:
    """`tags` has the ops of `live` that were tagged in the text. `planned` is used up."""
    merger = _Merger(tags)
    merger.pair(live, planned)
    removed = [op for op in walk(live) if op in merger.removed]
    merger.apply()
    planned.erase()
    for op in reversed(removed):  # users first
        op.erase()


class _Merger:
    def __init__(self, tags: Mapping[Operation, Position]) -> None:
        self._tags = tags
        self._origins = {tag: op for op, tag in tags.items()}
        # Each pair has the live one first.
        self._ops: list[tuple[Operation, Operation]] = []
        # Host code's attributes never change, and their text may have left data out.
        self._kernel_ops: list[tuple[Operation, Operation]] = []
        self._values: list[tuple[Any, Any]] = []
        # The blocks that gain, lose or reorder ops, with all that each is to hold.
        self._blocks: list[tuple[Any, list[Operation]]] = []
        self._added: list[Operation] = []
        self.removed: set[Operation] = set()

    def pair(self, old: Operation, new: Operation) -> None:
        self._ops.append((old, new))
        if old in self._tags:
            self._kernel_ops.append((old, new))
        self._values += zip(old.results, new.results, strict=True)
        for old_block, new_block in zip(blocks_of(old), blocks_of(new), strict=True):
            self._values += zip(old_block.arguments, new_block.arguments, strict=True)
            self._pair_ops(old_block, new_block)

    def _pair_ops(self, old_block: Any, new_block: Any) -> None:
        """Tagged ops are known by their tags. The others, such as host code, keep their order."""
        before, after = ops_of(old_block), []
        unpaired = dict.fromkeys(before)
        untagged = [op for op in reversed(before) if op not in self._tags]
        for new in ops_of(new_block):
            old = self._origin(new)
            if old is None and untagged and _alike(untagged[-1], new):
                old = untagged.pop()
            if old in unpaired and _alike(old, new):
                del unpaired[old]
                after.append(old)
                self.pair(old, new)
            else:
                after.append(new)
                self._added.append(new)
        if after != before:
            self._blocks.append((old_block, after))
        self.removed.update(unpaired)

    def _origin(self, new: Operation) -> Operation | None:
        tags = [(line, column) for file, line, column in places_of(new) if file == TAG_FILE]
        return self._origins[tags[0]] if tags else None

    def apply(self) -> None:
        for old, new in self._values:
            if old.type != new.type:
                old.set_type(new.type)
            new.replace_all_uses_with(old)
        for old, new in self._ops:
            for at, operand in enumerate(new.operands):
                if old.operands[at] != operand:
                    old.operands[at] = operand
        for old, new in self._kernel_ops:
            _copy_attributes(new, old)
        for block, ops in self._blocks:
            for op in ops:
                block.append(op)
        self._locate([op for added in self._added for op in walk(added)])

    def _locate(self, added: list[Operation]) -> None:
        """An op that stands for none, such as a conversion, goes with a neighbour that does."""
        origins = [self._origin(op) for op in added]
        for op, origin in zip(added, origins, strict=True):
            if origin is not None:
                _set_location(op, origin.location)
        for op, origin in zip(added, origins, strict=True):
            if origin is None:
                placed = (other for other in _neighbours(op) if not _in_planned_text(other))
                _set_location(op, next(placed, op.parent).location)


def _in_planned_text(op: Operation) -> bool:
    return any(place.file == PLANNED_FILE for place in places_of(op))


def _set_location(op: Operation, location: Any) -> None:
    op.location = location
    for block in blocks_of(op):
        for argument in block.arguments:
            argument.set_location(location)


def _neighbours(op: Operation) -> list[Operation]:
    """A conversion stands after the op whose result it takes; all else before what needs it."""
    ops = ops_of(op.block)
    at = ops.index(op)
    return ops[:at][::-1] if op.name == "xegpu.convert_layout" else ops[at + 1 :]


def _alike(old: Operation, new: Operation) -> bool:
    """Whether one can become the other, given that the bindings cannot resize an op."""

    def outline(op: Operation) -> tuple[object, ...]:
        regions = [[len(block.arguments) for block in region.blocks] for region in op.regions]
        return op.name, len(op.operands), len(op.results), regions

    return outline(old) == outline(new)


def _copy_attributes(source: Operation, target: Operation) -> None:
    wanted, had = _attributes(source), _attributes(target)
    for name in had.keys() - wanted.keys():
        del target.attributes[name]
    for name, attribute in wanted.items():
        if name in had and had[name] == attribute:
            continue
        # The data of a resource stays with the live attribute: the text has only its key.
        if not str(attribute).startswith("dense_resource<"):
            target.attributes[name] = attribute


def _attributes(op: Operation) -> dict[str, Any]:
    entries = (op.attributes[at] for at in range(len(op.attributes)))
    return {entry.name: entry.attr for entry in entries}
