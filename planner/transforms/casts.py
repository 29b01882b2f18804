"""Remove or join the shape casts that LLVM 24 folds wrongly. Each function shows its rewrite."""

from collections.abc import Iterator

from xeplan.models.kernel import Kernel, Value, is_elementwise
from xeplan.models.layout import Shape
from xeplan.models.request import Setting
from xeplan.planner.analysis.effects import READS
from xeplan.planner.transforms.expansion import (
    Expansion,
    has_arithmetic,
)
from xeplan.planner.transforms.loop_arguments import exact_copy
from xeplan.planner.transforms.rewriter import Rewriter


def without_idle_casts(kernel: Kernel, setting: Setting) -> Kernel:
    """vector.shape_cast (vector.broadcast %x) : 16 to 16  =>  vector.broadcast %x"""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name != "vector.shape_cast" or op.operands[0].type != op.results[0].type:
            continue
        if not _follows_a_reshape(op.operands[0]):
            continue
        why = f"{setting.compiler.title} can crash on a `vector.shape_cast` that changes nothing"
        if not kernel.is_pinned(op):
            rewriter.erase(op, op.operands[0])
            rewriter.note(op, f"{why}, so this one is removed", "unused")
        elif has_arithmetic(op.results[0].type.element):
            ops = Expansion(rewriter, op)
            ops.finish(
                exact_copy(ops, op.operands[0]), f"{why}, so a copy takes its pin", "shape_cast"
            )
    return rewriter.finish()


def without_cast_chains(kernel: Kernel, setting: Setting) -> Kernel:
    """shape_cast 32 to 1x32; shape_cast 1x32 to 32x1  =>  shape_cast 32 to 32x1"""
    rewriter = Rewriter(kernel)
    for op in kernel.ops if setting.level == "workgroup" else ():
        if op.name != "vector.shape_cast" or kernel.is_pinned(op):
            continue
        kind = op.results[0].type
        if _only_adds_units(op.operands[0].type.shape, kind.shape):
            continue
        earlier = (x for x in _same_elements(kernel, op.operands[0]) if x.type != kind)
        sources = [x for x in earlier if _only_adds_units(x.type.shape, kind.shape)]
        for source in sources[-1:]:
            rewriter.replace(op, f"{op.name} {source} : {source.type} to {kind}")
            message = (
                f"{setting.compiler.title} would join this `vector.shape_cast` to the one before "
                "it and keep a wrong layout, so it is joined here"
            )
            rewriter.note(op, message, "shape_cast")
    return rewriter.finish()


def _same_elements(kernel: Kernel, value: Value) -> Iterator[Value]:
    """Back through the casts, and the transposes that move only unit dimensions."""
    while (op := value.op) and not kernel.is_pinned(op):
        if op.name == "vector.transpose":
            wide = [d for d in op.attrs["permutation"] if op.operands[0].type.shape[d] > 1]
            if wide != sorted(wide):
                return
        elif op.name != "vector.shape_cast":
            return
        value = op.operands[0]
        yield value


def _only_adds_units(source: Shape, result: Shape) -> bool:
    later = iter(result)
    return all(extent in later for extent in source)


def _follows_a_reshape(value: Value) -> bool:
    """Whether it may. Loads, constants and elementwise ops take any layout that a cast asks for."""
    pending, seen = [value], {value}
    while pending:
        op = pending.pop().op
        if op and is_elementwise(op.name):
            pending += {x for x in op.operands if x.type.is_vector} - seen
            seen.update(op.operands)
        elif op and op.name not in (*READS, "arith.constant", "vector.step"):
            return True
    return False
