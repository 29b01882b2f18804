"""Descriptors as LLVM 24 takes them: never carried, and with the offsets at each access.

%t = scf.if %c -> !xegpu.tensor_desc<...> {           %t = scf.if %c -> memref<64x64xf32> {
  scf.yield %of_A ...                           =>      scf.yield %A ...
}                                                     }
                                                      %t_tile = xegpu.create_nd_tdesc %t : ...
%x = xegpu.load_nd %t[0, 0] : ...                     %x = xegpu.load_nd %t_tile[0, 0] : ...
"""

import re

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.analysis.descriptors import Family, descriptor_of, families
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.carried_memrefs import retype_written
from xeplan.planner.transforms.metadata import listed
from xeplan.planner.transforms.rewriter import Rewriter


def without_carried_descriptors(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for family in families(kernel):
        if family.is_stuck and len({_recipe(maker) for maker in family.makers}) == 1:
            _carry_sources(rewriter, family)
    return rewriter.finish()


def _recipe(maker: Op) -> object:
    """All but its source. Values that all makers use are in scope wherever the results are."""
    numbers = tuple(maker.attrs[name] for name in ("offsets", "sizes", "strides"))
    return type_text(maker.operands[0].type), numbers


def _carry_sources(rewriter: Rewriter, family: Family) -> None:
    kernel, [first, *_] = rewriter.kernel, family.makers
    source = first.operands[0].type
    made = {maker.results[0]: maker.operands[0] for maker in family.makers}
    carried = [value for value in family.values if value not in made]
    for value in carried:
        rewriter.retype(value, source)
    for op in (op for op in kernel.ops if op.name.startswith("scf.")):
        for at, value in enumerate(op.operands):
            if value in made:
                rewriter.set_operand(op, at, made[value])
        retype_written(rewriter, op, family.values, type_text(source))
    for op in family.accesses:
        descriptor = descriptor_of(op)
        if descriptor and descriptor not in made:
            text = copy_text(first, [value.name for value in (descriptor, *first.operands[1:])])
            fresh = rewriter.before(op).value(text, descriptor, "tile")
            rewriter.retype(fresh, descriptor.type)
            rewriter.set_operand(op, op.operands.index(descriptor), fresh)
    for maker in family.makers:
        if all(user.name.startswith("scf.") for user, _ in kernel.uses(*maker.results)):
            rewriter.erase(maker)
    message = f"`{carried[0]}` is now the source of a descriptor, as no carried descriptor lowers"
    rewriter.note(carried[0].op or first, message, "carried")


def with_offsets_at_accesses(kernel: Kernel) -> Kernel:
    """Older builds take them where the descriptor is made, and read none as zeros."""
    rewriter = Rewriter(kernel)
    for family in families(kernel):
        bare = [op for op in family.accesses if not op.attrs["offsets"]]
        offsets = family.maker.attrs["offsets"] if family.maker else ()
        if any(syntax_of(op).statement.generic for op in (*bare, *family.makers)):
            continue
        placed = any(maker.attrs["offsets"] for maker in family.makers)
        if placed and not (offsets and bare == family.accesses):
            continue
        if family.maker and offsets:
            maker = family.maker
            text = copy_text(maker, [value.name for value in maker.operands])
            made = rewriter.replace(maker, re.sub(r"\s*\[[^\]]*\]", "", text, count=1))
            rewriter.retype(made.results[0], maker.results[0].type)
        for op in bare:
            end = syntax_of(op).operands[-1].end
            zeros = (0,) * len(op.operands[-1].type.shape)
            rewriter.extend(op, [Edit(end, end, listed(offsets or zeros))])
            rewriter.note(op, f"`{op.name}` now has its offsets, as the compiler needs them here")
    return rewriter.finish()
