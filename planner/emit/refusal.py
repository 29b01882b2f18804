"""Word a minimal conflict for the report."""

from __future__ import annotations

from xeplan.models.errors import Diagnostic
from xeplan.models.families import RuleFamily
from xeplan.models.kernel import Kernel
from xeplan.models.layout import Shape, dimensions
from xeplan.models.report import Cause
from xeplan.models.request import Setting
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.targets import target_of


def causes(conflict: list[Fact]) -> list[Cause]:
    # A way round a conversion is no help where an op's own rule knows why it is needed.
    specific = any(fact.advice and not fact.use for fact in conflict)
    return [
        Cause(
            rule=fact.rule,
            line=fact.op.line,
            column=fact.op.column,
            message=fact.message,
            advice="" if specific and fact.use else fact.advice,
        )
        for fact in conflict
    ]


def headline(conflict: list[Fact], kernel: Kernel, setting: Setting) -> Diagnostic:
    """One line that stands alone: the op at fault, and the rule that it runs into."""
    fact = min(reversed(conflict), key=lambda fact: fact.family.rank)
    pins = [other for other in conflict if other.family is RuleFamily.PIN and other is not fact]
    placed = pins[-1] if pins else fact
    op, node = placed.op, placed.node
    if op is kernel.function:
        return op.diagnostic("error", f"no plan for `{kernel.symbol}`: {fact.message}")
    what = f"`{op.name}`"
    if node and node.op is op and not node.scalar:
        what += f" of {_size(node.rule.shapes[0])}"
    if pins:
        what += " as pinned"
    reason = fact.message
    if fact.family is RuleFamily.CONVERSION and fact.use:
        compiler = setting.compiler
        reason = (
            f"no conversion of `{fact.use.value.name}` that {compiler.title} lowers will do; "
            f"there, {target_of(compiler).converts(compiler)}"
        )
    return op.diagnostic("error", f"no layout for {what}: {reason}")


def _size(shape: Shape) -> str:
    return f"{shape[0]} elements" if len(shape) == 1 else dimensions(shape)
