"""Allocate a kernel's attributions in its body, for compilers that propagate layouts.

gpu.func @k() workgroup(%s: memref<64xf32, 3>) {    =>    gpu.func @k() {
                                                            %s = memref.alloca() : memref<64xf32, 3>

Propagation makes every argument of the body one of the function. With a workgroup
attribution that fails to verify, and with a private one it no longer fits its launch.
"""

from itertools import pairwise

from xeplan.models.kernel import Kernel
from xeplan.planner.mlir.edits import Edit
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.syntax import Syntax, syntax_of
from xeplan.planner.mlir.tokens import split
from xeplan.planner.transforms.rewriter import Rewriter


def without_attributions(kernel: Kernel) -> Kernel:
    function, count = kernel.function, kernel.function.attrs.get("attributions", 0)
    if not count:
        return kernel
    rewriter, [body], syntax = Rewriter(kernel), function.regions, syntax_of(function)
    cursor = rewriter.before(body.ops[0])
    for value in body.arguments[-count:]:
        allocation = cursor.op(f"{value} = memref.alloca() : {type_text(value.type)}")
        rewriter.forwarded[value] = allocation.results[0]
        message = f"`{value}` is now a `memref.alloca`, or it would be taken for an argument"
        rewriter.note(function, message)
    generic = syntax.statement.generic
    rewriter.edit(function, *(_in_generic_form(syntax, count) if generic else _lists(syntax)))
    kernel = rewriter.finish()
    del kernel.function.regions[0].arguments[-count:], kernel.function.attrs["attributions"]
    return kernel


def _lists(syntax: Syntax) -> list[Edit]:
    return [
        Edit(before.end, group.end, "")
        for (before, word), (_, group) in pairwise(pairwise(syntax.statement.body))
        if word.text in ("workgroup", "private") and group.kind == "("
    ]


def _in_generic_form(syntax: Syntax, count: int) -> list[Edit]:
    label = syntax.statement.regions()[0].items[1]
    declared = split(label.items)
    start = declared[-count - 1][-1].end if count < len(declared) else declared[0][0].start
    edits = [Edit(start, declared[-1][-1].end, "")]
    if stated := syntax.scope.entries(syntax.statement).get("workgroup_attributions"):
        edits.append(Edit(stated[0].start, stated[0].end, "0"))
    return edits
