"""Array lengths that are written out: the load is restacked, and every slice of it remapped."""

from __future__ import annotations

from xeplan.models.kernel import Kernel
from xeplan.models.types import Type, vector
from xeplan.planner.analysis.descriptors import parts_read
from xeplan.planner.mlir.drafts import OpDraft
from xeplan.planner.network.plan import Placed


def array_length(placed: Placed) -> int:
    """How many blocks lie side by side in one of an anchor's messages."""
    descriptor, columns = placed.node.descriptor, placed.tilings[0][-1]
    if descriptor is None or len(descriptor.type.shape) < 2:
        return 1
    rounds: int = columns.lane_rounds if columns.lane_count > 1 else 1
    return descriptor.type.array_length * rounds


def restacked_type(placed: Placed, stacked: bool) -> Type | None:
    """The type that the target gives an `array_length` load, if the file has another."""
    op, count = placed.node.op, array_length(placed)
    if op.name != "xegpu.load_nd" or count == 1 or placed.node.site.mode.blocked:
        return None
    tile = op.operands[0].type
    height, width = tile.shape[0], tile.shape[-1] * tile.array_length // count
    kind = vector((count * height, width) if stacked else (count, height, width), tile.element)
    return kind if kind != op.results[0].type else None


def restack(
    draft: OpDraft, kernel: Kernel, source: str, kind: Type, spare: str, attributes: dict[str, str]
) -> None:
    """Rewrite a user of a load to read its part of `source`, which now has the type `kind`."""
    op = draft.op
    load, result = op.operands[0].op, op.results[0]
    assert load
    part = (parts_read(kernel, load, kind.shape[-1]) or {})[op]
    more = ", ".join(f"{name} = {text}" for name, text in attributes.items())
    rows, sizes = load.operands[0].type.shape[0], list(result.type.shape)
    if len(kind.shape) == 2:
        where = f"offsets = [{part.block * rows + part.row}, 0], sizes = {sizes}, strides = [1, 1]"
        draft.replacement = (
            f'{result.name} = "vector.extract_strided_slice"({source}) <{{{where}}}> : '
            f"({kind}) -> {result.type}"
        )
        return
    block = vector(kind.shape[1:], kind.element)
    extract = f"vector.extract {source}[{part.block}]" + (f" {{{more}}}" if more else "")
    extract += f" : {block} from {kind}"
    if block == result.type:
        draft.replacement = f"{result.name} = {extract}"
        return
    where = f"offsets = [{part.row}, 0], sizes = {sizes}, strides = [1, 1]"
    if more:
        where += f", {more}"
    draft.before.append(f"{spare} = {extract}")
    draft.replacement = (
        f"{result.name} = vector.extract_strided_slice {spare} {{{where}}} : {block} to "
        f"{result.type}"
    )
