"""Give the descriptor of a dynamic memref its shape and strides, for compilers that need them.

%t = xegpu.create_nd_tdesc %X : memref<?x64xf32> -> ...
    =>
%X_base, %X_offset, %X_sizes:2, %X_strides:2 = memref.extract_strided_metadata %X : ...
%t = xegpu.create_nd_tdesc %X, shape: [%X_sizes#0, 64], strides: [64, 1] : memref<?x64xf32> -> ...
"""

from xeplan.models.kernel import Kernel, Op
from xeplan.models.types import DYNAMIC
from xeplan.planner.mlir.printing import type_text
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.metadata import listed, metadata
from xeplan.planner.transforms.rewriter import Rewriter


def with_shapes(kernel: Kernel) -> Kernel:
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if (
            op.name == "xegpu.create_nd_tdesc"
            and not op.attrs["sizes"]
            and kernel.uses(*op.results)
        ):
            kind = op.operands[0].type
            if kind.kind == "memref" and DYNAMIC in (*kind.shape, *(kind.strides or ())):
                _add_shape(rewriter, op)
    return rewriter.finish()


def _add_shape(rewriter: Rewriter, op: Op) -> None:
    source, syntax = op.operands[0], syntax_of(op)
    found = metadata(rewriter.before(op), source)
    offsets = listed(op.attrs["offsets"]) if op.attrs["offsets"] else ""
    attributes = f" {syntax.text.of([syntax.dictionary])}" if syntax.dictionary else ""
    new = rewriter.replace(
        op,
        f"xegpu.create_nd_tdesc {source}{offsets}, shape: {listed(found.sizes)}, "
        f"strides: {listed(found.strides)}{attributes} "
        f": {type_text(source.type)} -> {type_text(op.results[0].type)}",
    )
    rewriter.retype(new.results[0], op.results[0].type)
    rewriter.note(
        op,
        f"the compiler crashes on a descriptor of a dynamic memref, so `{op.results[0]}` "
        "is given `shape:` and `strides:`",
    )
