"""Remove the vector ops that their author left unread.

%a = math.exp %x
%b = math.absf %a        =>    xegpu.store_nd %x, ...
xegpu.store_nd %x, ...

A layout reaches an op from its users. LLVM 24 stops at an op that has none, unless a pass has
dropped it first, and each run of CSE drops only the last op of a dead chain.
"""

from xeplan.models.kernel import ANCHORS, Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.analysis.effects import is_pure, is_removable
from xeplan.planner.transforms.rewriter import Rewriter

# The runs of CSE before the first propagation.
_CLEANINGS = {"workgroup": 1, "subgroup": 0}


def without_dead_code(kernel: Kernel, setting: Setting) -> Kernel:
    """It stays as written unless the compiler would stop at it."""
    depths = _dead(kernel) if setting.compiler.propagates_layouts else {}
    if not any(
        depth >= _CLEANINGS[setting.level] and op.name not in ANCHORS and _reads_vectors(op)
        for op, depth in depths.items()
    ):
        return kernel
    rewriter = Rewriter(kernel)
    for op, depth in depths.items():
        rewriter.erase(op)
        if depth == 0:
            message = (
                f"nothing reads `{op.results[0]}`, and {setting.compiler.title} stops at such a "
                "value, so it is removed with the ops that serve only it"
            )
            rewriter.note(op, message, "unused")
    return rewriter.finish()


def _dead(kernel: Kernel) -> dict[Op, int]:
    """Ops on vectors, or on their results, that only such ops read.

    The last comes first, and each has the length of the chain below it. A pinned op stays if it
    depends on an anchor, as the plan then gives it a layout.
    """
    tiled: set[Op | None] = set()
    anchored: set[Op | None] = {None}
    for op in kernel.ops:
        sources = {value.op for value in op.operands if value.type.is_vector}
        if not is_pure(op) or op.name in ANCHORS or not anchored.isdisjoint(sources):
            anchored.add(op)
        if any(value.type.is_vector or value.op in tiled for value in (*op.operands, *op.results)):
            tiled.add(op)
    depths: dict[Op, int] = {}
    for op in reversed(kernel.ops):
        stays = op in anchored and kernel.is_pinned(op)
        if op in tiled and op.results and is_removable(op) and not stays:
            users = _users(kernel, op)
            if all(user in depths for user in users):
                depths[op] = max((depths[user] + 1 for user in users), default=0)
    return depths


def _users(kernel: Kernel, op: Op) -> list[Op]:
    return [user for value in op.results for user, _ in kernel.uses(value)]


def _reads_vectors(op: Op) -> bool:
    return any(value.type.is_vector for value in op.operands)
