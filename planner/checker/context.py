"""What the checks share while they look at one kernel."""

from dataclasses import dataclass, field
from typing import NamedTuple

from xeplan.models.compilers import Compiler
from xeplan.models.errors import Diagnostic, Severity
from xeplan.models.kernel import Kernel, Op, Value, is_elementwise
from xeplan.models.layout import AnyLayout, Layout, Slice
from xeplan.models.lazy import cached_property
from xeplan.models.request import Setting
from xeplan.planner.checker.forms import UNKNOWN, LayoutForm, form_of

_SEEDS = ("arith.constant", "vector.step", "vector.create_mask", "vector.constant_mask")
_RESHAPES = ("vector.broadcast", "vector.transpose", "vector.shape_cast")


def descriptor_of(op: Op) -> Value | None:
    return next((v for v in op.operands if v.type.kind in ("tensor_desc", "mem_desc")), None)


def written(op: Op, key: str) -> AnyLayout | None:
    """The layout that an op carries under `key`. A block access may leave it to its descriptor."""
    layout = op.attrs.get(key)
    if isinstance(layout, Layout | Slice):
        return layout
    descriptor = descriptor_of(op) if key == "layout" else None
    return descriptor.type.layout if descriptor else None


def tile_value(op: Op) -> Value:
    """The vector that a memory op moves, or for a prefetch what addresses it."""
    if op.results:
        return op.results[0]
    return op.operands[op.name == "xegpu.prefetch"]


def is_splat(value: Value) -> bool:
    return value.op is not None and bool(value.op.attrs.get("splat"))


def id_range(op: Op) -> range | None:
    """The subgroups that the nearest `sg_id_range` around an op names."""
    while op.parent:
        op = op.parent
        if op.name == "scf.if" and "sg_id_range" in op.attrs:
            return range(*op.attrs["sg_id_range"])
    return None


class SlmExchange(NamedTuple):
    # A clause that says what goes through SLM.
    what: str
    size: int


@dataclass(eq=False)
class Context:
    kernel: Kernel
    setting: Setting
    diagnostics: dict[Diagnostic, None] = field(default_factory=dict)
    # The valid layouts that ops carry, by attribute name.
    forms: dict[tuple[Op, str], LayoutForm] = field(default_factory=dict)
    # How each vector is held, and how each op wants its operands.
    held: dict[Value, LayoutForm] = field(default_factory=dict)
    needs: dict[Op, dict[int, LayoutForm]] = field(default_factory=dict)
    # The conversions and reductions that go through SLM.
    slm: dict[Op, SlmExchange] = field(default_factory=dict)
    # The ops for which the compiler adds such a conversion by itself, with the vector's name.
    unasked: list[tuple[Op, str]] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(found.severity == "error" for found in self.diagnostics)

    @cached_property
    def compiler(self) -> Compiler:
        return self.setting.compiler

    @cached_property
    def workgroup(self) -> bool:
        return self.setting.level == "workgroup"

    @cached_property
    def has_inst_data(self) -> bool:
        layouts = [x for op in self.kernel.ops for x in op.layouts().values()]
        layouts += [v.type.layout for v in self.kernel.values if v.type.layout]
        return any(form_of(layout).inst for layout in layouts)

    @cached_property
    def blocked(self) -> bool:
        """Whether the compiler cuts tiles into instructions."""
        return self.workgroup or self.has_inst_data

    def chooses_tile(self, form: LayoutForm) -> bool:
        """Whether the compiler picks the inst_data. LLVM 22 cannot mix its own with the user's."""
        return (
            not form.inst
            and self.blocked
            and (self.compiler.propagates_layouts or not self.has_inst_data)
        )

    @cached_property
    def free(self) -> set[Value]:
        """Vectors that any owner can compute for itself, and vector arguments."""
        found = {value for value in self.kernel.body.arguments if value.type.is_vector}
        for op in self.kernel.ops:
            cheap = op.name in _SEEDS or op.name in _RESHAPES or is_elementwise(op.name)
            if cheap and all(v in found or not v.type.is_vector for v in op.operands):
                found.update(v for v in op.results if v.type.is_vector)
        return found

    def ids(self, op: Op) -> range:
        """The subgroups that run an op."""
        count = min(self.setting.subgroups, 64)
        span = id_range(op) or range(count)
        return range(span.start, min(span.stop, count)) or range(count)

    def form(self, op: Op, key: str = "layout") -> LayoutForm:
        return self.forms.get((op, key), UNKNOWN)

    def of(self, value: Value) -> LayoutForm:
        return self.held.get(value, UNKNOWN)

    def report(self, op: Op, severity: Severity, message: str) -> None:
        self.diagnostics[op.diagnostic(severity, message)] = None

    def error(self, op: Op, message: str) -> None:
        self.report(op, "error", message)

    def warn(self, op: Op, message: str) -> None:
        self.report(op, "warning", message)

    def exchange(self, op: Op, what: str, size: int) -> None:
        """Record that the compiler moves `size` bytes through SLM at an op."""
        first = self.slm.get(op, SlmExchange(what, 0))
        self.slm[op] = first._replace(size=first.size + size)
