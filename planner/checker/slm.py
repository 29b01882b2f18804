"""Shared local memory: the kernel's own buffers and the compiler's fit together."""

from xeplan.models.kernel import Op
from xeplan.models.types import DYNAMIC
from xeplan.planner.checker.context import Context


def _own_buffers(cx: Context) -> list[tuple[Op, int]]:
    sizes: dict[object, tuple[Op, int]] = {}
    for value in cx.kernel.values:
        kind, op = value.type, value.op or cx.kernel.function
        if not (kind.in_slm or kind.kind == "mem_desc") or DYNAMIC in kind.shape:
            continue
        size = kind.size * kind.bits // 8
        if op.name == "memref.get_global":
            sizes.setdefault(op.attrs.get("name"), (op, size))
        elif op is cx.kernel.function or op.name in ("memref.alloc", "memref.alloca"):
            sizes[value] = op, size
    return list(sizes.values())


def check_slm(cx: Context) -> None:
    function = cx.kernel.function
    if cx.compiler.propagates_layouts and function.attrs.get("attributions"):
        message = f"{cx.compiler.title} takes attributions for arguments; use memref.alloca"
        cx.error(function, message)
    own = _own_buffers(cx)
    users = own + [(op, x.size) for op, x in cx.slm.items() if cx.compiler.converts_through_slm]
    total, limit, used = sum(size for _, size in users), cx.setting.slm_bytes, 0
    for op, size in users:
        used += size
        if used > limit:
            mine = sum(size for _, size in own)
            cx.error(
                op,
                f"the kernel needs {total} bytes of SLM and has {limit}: {mine} for its own "
                f"buffers, {total - mine} for conversions and reductions",
            )
            return
