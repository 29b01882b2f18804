"""Let loops and branches carry what a descriptor is made from, as LLVM 24 lowers no other.

%t = scf.if %c -> !xegpu.tensor_desc<...> {           %t = scf.if %c -> memref<64x64xf32> {
  scf.yield %of_A ...                           =>      scf.yield %A ...
}                                                     }
                                                      %t_tile = xegpu.create_nd_tdesc %t : ...
%x = xegpu.load_nd %t[0, 0] : ...                     %x = xegpu.load_nd %t_tile[0, 0] : ...
"""

from xeplan.models.kernel import Kernel, Op
from xeplan.planner.analysis.descriptors import Family, descriptor_of, families
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.syntax import syntax_of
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
        for tokens, value in syntax_of(op).descriptors:
            if value in family.values:
                rewriter.edit(op, Edit(tokens[0].start, tokens[-1].end, type_text(source)))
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
    rewriter.note(carried[0].op or first, message, "descriptor")
