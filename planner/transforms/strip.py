"""Take every layout and conversion out of a kernel, for `--replan`.

%a = xegpu.load_nd %t[0, 0] <{layout = #wide}> : ...       %a = xegpu.load_nd %t[0, 0] : ...
%b = xegpu.convert_layout %a <{...}> : ...            =>
%c = math.exp %b {layout_result_0 = #narrow} : ...         %c = math.exp %a : ...
"""

from dataclasses import replace

from xeplan.models.kernel import Kernel
from xeplan.planner.transforms.rewriter import Rewriter


def without_layouts(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in (kernel.function, *kernel.ops):
        if op.name == "xegpu.convert_layout":
            rewriter.erase(op, op.operands[0])
        for name in op.layouts():
            rewriter.drop(op, name)
    for value in kernel.values:
        if value.type.layout:
            rewriter.retype(value, replace(value.type, layout=None))
    return rewriter.finish()


def as_given(kernel: Kernel, replan: bool) -> Kernel:
    """The kernel with the layouts that a plan has to keep."""
    return kernel.analysis(without_layouts) if replan else kernel
