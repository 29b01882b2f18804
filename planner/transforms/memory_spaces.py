"""Write a kernel's own buffers in SLM in the one way that LLVM 24 lowers.

%s = memref.alloc() : memref<64xf32, #gpu.address_space<workgroup>>
    =>
%s = memref.alloca() : memref<64xf32, 3>

What is passed in, or shared with other functions, has to keep its type.
"""

from __future__ import annotations

from dataclasses import replace

from xeplan.models.kernel import Kernel
from xeplan.models.types import Type
from xeplan.planner.mlir.copies import copy_text
from xeplan.planner.transforms.retyping import retype
from xeplan.planner.transforms.rewriter import Rewriter

_SLM = "#gpu.address_space<workgroup>"
_FIXED = ("memref.get_global", "gpu.dynamic_shared_memory", "func.call", "memref.memory_space_cast")


def with_numbered_slm(kernel: Kernel) -> Kernel:
    named = [value for value in kernel.values if _is_named(value.type)]
    passed = len(kernel.body.arguments) - kernel.function.attrs.get("attributions", 0)
    fixed = {*kernel.body.arguments[:passed]}
    fixed.update(v for op in kernel.ops if op.name in _FIXED for v in (*op.operands, *op.results))
    if not named or not fixed.isdisjoint(named):
        return kernel
    rewriter = Rewriter(kernel)
    retype(rewriter, "memref", lambda kind: _numbered(kind) if _is_named(kind) else None)
    message = f"`{_SLM}` is now written as 3, which is the only spelling that the compiler lowers"
    rewriter.note(named[0].op or kernel.function, message, "memory_space")
    return rewriter.finish()


def with_static_slm(kernel: Kernel) -> Kernel:
    """`memref.alloc` becomes a call of `malloc`, whatever the space."""
    rewriter = Rewriter(kernel)
    for op in kernel.ops:
        if op.name == "memref.alloc" and any(value.type.in_slm for value in op.results):
            text = copy_text(op, [value.name for value in op.operands])
            rewriter.replace(op, text.replace("memref.alloc", "memref.alloca", 1))
            message = f"`{op.results[0]}` is now a `memref.alloca`, as `malloc` gives no SLM"
            rewriter.note(op, message, "memory_space")
        elif op.name == "memref.dealloc" and any(value.type.in_slm for value in op.operands):
            rewriter.erase(op)
    return rewriter.finish()


def _is_named(kind: Type) -> bool:
    return kind.in_slm and kind.space.startswith("#gpu.")


def _numbered(kind: Type) -> Type:
    """The space is a memref's last parameter."""
    return replace(kind, space="3", written=f"{kind.written.rpartition(',')[0]}, 3>")
