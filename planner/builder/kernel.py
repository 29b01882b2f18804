"""`KernelBuilder`: the kernel as a whole. Its ops come from the classes that it inherits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from xeplan.models import limits
from xeplan.models.chips import CHIPS
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES
from xeplan.models.report import Result
from xeplan.models.request import Request
from xeplan.planner.api import commands
from xeplan.planner.builder.accesses import Accesses
from xeplan.planner.builder.arithmetic import ELEMENTWISE
from xeplan.planner.builder.control import Branch, Carry, Loop, Repeat
from xeplan.planner.builder.core import counting
from xeplan.planner.builder.draft import call, symbol
from xeplan.planner.builder.elements import is_integer
from xeplan.planner.builder.synonyms import no_such_method
from xeplan.planner.builder.values import Index, Pinnable, Position, Scalar
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.mlir.program import Program, parse

Axis = Literal["x", "y", "z"]


class KernelBuilder(Accesses):
    """One kernel. Each call adds its ops, or raises InputError and adds none.

    `name=` gives a value the name by which reports and requests know it.
    """

    def __init__(self, name: str, *, subgroups: int, chip: str = "bmg") -> None:
        if not isinstance(name, str) or not name:
            raise InputError("a kernel needs a name")
        if not is_integer(subgroups) or not 1 <= subgroups <= limits.SUBGROUPS:
            raise InputError(f"a workgroup has between 1 and {limits.SUBGROUPS} subgroups")
        if not isinstance(chip, str) or chip not in CHIPS:
            raise InputError(f"`chip` is one of {', '.join(CHIPS)}; pass any other to `plan`")
        super().__init__()
        self._name, self._subgroups, self._chip = name, subgroups, CHIPS[chip]

    @call
    def block_id(self, axis: Axis) -> Index:
        return self._id(f"gpu.block_id {_axis(axis)}")

    @call
    def grid_dim(self, axis: Axis) -> Index:
        """How many workgroups there are along `axis`."""
        return self._id(f"gpu.grid_dim {_axis(axis)}")

    @call
    def subgroup_id(self) -> Index:
        """An offset that depends on this puts the kernel at subgroup level."""
        return self._id("gpu.subgroup_id : index")

    @call
    def barrier(self) -> None:
        """For kernels at subgroup level. At workgroup level, the plan adds those that it needs."""
        self._draft.add("gpu.barrier")

    @call
    def loop(
        self, start: Position, stop: Position, step: Position = 1, *, carry: Carry = ()
    ) -> Loop:
        """A counted loop, for a `with` block. `carry` gives the first values of `Loop.carried`."""
        return Loop(self, start, stop, step, carry)

    @call
    def repeat(self, *, carry: Carry = ()) -> Repeat:
        """A loop whose `with` block ends with `next(..., again=condition)`."""
        return Repeat(self, carry)

    @call
    def branch(self, condition: Scalar, *, carry: Carry = ()) -> Branch:
        """A `with` block that runs if `condition` holds, and can give `carry` new values."""
        return Branch(self, condition, carry)

    @call
    def pin(
        self, target: Pinnable, layout: str, *, operand: Literal["a", "b", "cd"] | None = None
    ) -> None:
        """Keep the fields of `layout` at a tile, store or prefetch, or at an operand of a dpas."""
        self._require(Pinnable, target, in_scope=False)
        if target._line is None:
            raise InputError(
                f"`{target.name}` takes no layout, as the plan chooses its op; pin a tile that is "
                "computed next to it, or for a block access declare the buffer with `aligned=True`"
            )
        if operand and (target._attribute != "layout_cd" or operand not in ("a", "b", "cd")):
            raise InputError("`operand` is `a`, `b` or `cd`, and only a dpas has these")
        pinned = parse_layout(str(layout), "<pin>")
        if pinned.rank != len(target.shape):
            raise InputError(f"`{target.name}` has rank {len(target.shape)}, unlike {pinned}")
        attribute = f"layout_{operand}" if operand else target._attribute
        if target._line.pins.setdefault(attribute, pinned) != pinned:
            raise InputError(f"`{target.name}` is already pinned; write its fields in one layout")

    def mlir(self) -> str:
        """The kernel as it stands, with its pins and no other layout."""
        draft, name = self._draft, symbol(self._name)
        if len(draft.scopes) > 1:
            raise InputError(f"a {draft.scopes[-1].kind} is still open")
        lines = [
            f'gpu.module {name} [#xevm.target<chip = "{self._chip.name}">] {{',
            f"  gpu.func {name}({', '.join(draft.arguments)}) kernel",
            "      attributes "
            f"{{known_block_size = array<i32: {self._subgroups * LANES}, 1, 1>}} {{",
            *(f"    {result} = {text}" for result, text in draft.prologue.items()),
            *map(str, draft.lines),
            "    gpu.return",
            "  }",
            "}",
        ]
        return "\n".join(lines) + "\n"

    def program(self) -> Program:
        """The kernel as `plan`, `explain` and `explore` take it. Lines are those of `mlir()`."""
        return parse(self.mlir(), "<builder>")

    def plan(self, request: Request | None = None, **options: Any) -> Result:
        return commands.plan(self.program(), request, **options)

    def _id(self, op: str) -> Index:
        index: Index = counting(self._scalar(op, "", "index"))
        return index

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise no_such_method("the builder", name, type(self), tuple(ELEMENTWISE))


def _axis(axis: Axis) -> str:
    if not isinstance(axis, str) or axis not in ("x", "y", "z"):
        raise InputError(f"the axis is `x`, `y` or `z`, not {axis!r}")
    return axis
