"""A kernel as a graph of ops and values, the same for MLIR's custom and generic forms.

Operands are in the order of MLIR's op definitions. Besides the attributes written on an op
(layouts, integers, tuples of integers, True for a unit attribute, else the text), `attrs` has:

    *_nd, *_matrix            offsets: tuple[int | Value, ...]
    dpas, dpas_mx             roles: one of a, b, acc, a_scale, b_scale for each operand
    convert_layout            input_layout (absent where it is not written), target_layout
    arith.constant (vector)   splat: bool; for integers, splat_value or else elements (row-major),
                              where readable; literal or else literals: the same as text
    vector.constant_mask      mask_dim_sizes
    vector.transpose          permutation
    vector.*reduction         kind; reduction_dims
    vector.contract           kind; indexing_maps: for lhs, rhs and result, the dimensions listed
    vector.outerproduct       kind
    vector.scan               kind; inclusive: bool; reduction_dim
    VECTOR_ACCESSES           for each dimension of the vector: dims, the memref's (None where it is
                              broadcast), and in_bounds
    vector.*_strided_slice    offsets, strides, and for extract sizes; all padded to full rank
    vector.extract, insert    position: tuple[int | Value, ...]
    memref.get_global         name
    scf.for                   trip_count: int, or None if the bounds are not constants
    gpu.barrier               fences: if not all, which of "global" and "workgroup" memory it orders
                              among all subgroups
    scf.if                    sg_id_range: (first, end), if written

The ops that compute addresses have these. `Mixed` is a tuple of integers and values.

    create_nd_tdesc           offsets, sizes (its `shape:`), strides: Mixed, () where not written
    memref.subview            offsets, sizes, strides: Mixed, one for each dimension of the source
    memref.reinterpret_cast   offsets (just one), sizes, strides: Mixed
    memref.collapse_shape     reassociation: tuple[tuple[int, ...], ...]
    memref.expand_shape       reassociation; sizes: Mixed, its `output_shape`, () if not written
    memref.transpose          permutation: for each dimension of the result, that of the source
    memref.view               none: its operands are the source, the shift in bytes, dynamic sizes
    memref.alloc, alloca,
      assume_alignment        alignment: int, in bytes, if written
    affine.apply, min, max    map: tuple[AffineExpr, ...], or None if it cannot be read
    gpu.block_id, grid_dim,
      thread_id, global_id,
      block_dim               dimension: 0, 1 or 2; upper_bound: int, if written
    arith.cmpi, index.cmp     predicate: eq, ne, slt, sle, sgt, sge, ult, ule, ugt or uge

The reader does not hold `memref` ops to their types: a list may have the wrong length.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import networkx as nx

from xeplan.models.errors import Diagnostic, Severity
from xeplan.models.layout import AnyLayout, Layout, Slice
from xeplan.models.lazy import cached_property
from xeplan.models.types import Type

Result = TypeVar("Result")
_QUALIFIED = re.compile(r"(@.+?)(?:::|[:/ ]) *(%.*|line:\d.*)")

# The attributes through which each anchor op carries its layouts.
ANCHORS: dict[str, tuple[str, ...]] = {
    **{
        f"xegpu.{name}": ("layout",)
        for name in (
            *("load_nd", "store_nd", "prefetch_nd", "load", "store", "prefetch"),
            *("load_matrix", "store_matrix", "atomic_rmw"),
        )
    },
    "xegpu.dpas": ("layout_a", "layout_b", "layout_cd"),
    "xegpu.dpas_mx": ("layout_a", "layout_b", "layout_cd", "layout_a_scale", "layout_b_scale"),
}


_VECTOR_STORES = ("vector.transfer_write", "vector.store", "vector.maskedstore", "vector.scatter")
VECTOR_ACCESSES = (
    *("vector.transfer_read", "vector.load", "vector.maskedload", "vector.gather"),
    *_VECTOR_STORES,
)
# Ops on whole tiles that no compiler distributes. A plan writes them with other ops.
UNDISTRIBUTED = (
    *tuple(f"vector.{name}" for name in ("contract", "mask", "outerproduct", "scan", "splat")),
    *VECTOR_ACCESSES,
    *("vector.from_elements", "vector.to_elements", "vector.shuffle"),
    "ub.poison",
)


def symbol_of(module: str | None, function: str) -> str:
    return f"@{module}::@{function}" if module else f"@{function}"


def is_named(symbol: str, name: str) -> bool:
    """Whether `name` is this `@module::@func`, or its `@func`. The `@` may be left out."""
    whole, asked = (text.replace("@", "").replace('"', "").strip() for text in (symbol, name))
    return asked in (whole, whole.partition("::")[2]) and bool(asked)


def split_name(name: str) -> tuple[str | None, str]:
    """The kernel that `@module::@func::%value` names, if any, and the name within the kernel."""
    found = _QUALIFIED.fullmatch(name.strip())
    return (found[1], found[2]) if found else (None, name.strip())


def is_elementwise(name: str) -> bool:
    dialect = name.partition(".")[0]
    return name == "vector.fma" or (dialect in ("arith", "math") and name != "arith.constant")


@dataclass(eq=False, slots=True)
class Value:
    name: str
    type: Type
    # The op that has it as a result or as a block argument; None for a kernel argument.
    op: Op | None = None
    index: int = 0
    # The block whose argument it is, if it is one.
    block: Block | None = None
    constant: int | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def unconverted(self) -> Value:
        """The value that any conversions before it start from."""
        value = self
        while value.op and value.op.name == "xegpu.convert_layout":
            value = value.op.operands[0]
        return value


Mixed = tuple[int | Value, ...]


@dataclass(frozen=True, slots=True)
class Operand:
    """A dimension or symbol of an affine map, by the position of the operand that gives it."""

    position: int


@dataclass(frozen=True, slots=True)
class Affine:
    """A node of an affine expression. `a - b` is held as `a + b * -1`."""

    operator: Literal["+", "*", "floordiv", "ceildiv", "mod"]
    left: AffineExpr
    right: AffineExpr


AffineExpr = int | Operand | Affine


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)

    @property
    def yielded(self) -> list[Value]:
        """What `scf.yield` or `scf.condition` hands on."""
        last = self.ops[-1] if self.ops else None
        if last is None or last.name not in ("scf.yield", "scf.condition"):
            return []
        return last.operands[last.name == "scf.condition" :]

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.regions:
                yield from block.walk()


@dataclass(eq=False, slots=True)
class Op:
    name: str
    line: int
    column: int
    parent: Op | None = None
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    regions: list[Block] = field(default_factory=list)
    # A transform added it, for the op of the user's that stands at its line and column.
    inserted: bool = False
    # Where its parts stand in its text. Only `planner.mlir` looks inside.
    syntax: object = None

    def __repr__(self) -> str:
        return f"{self.name}@{self.line}:{self.column}"

    def layouts(self) -> dict[str, AnyLayout]:
        return {key: x for key, x in self.attrs.items() if type(x) in (Layout, Slice)}

    def ancestors(self) -> Iterator[Op]:
        """The ops whose regions hold this one, innermost first."""
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def diagnostic(self, severity: Severity, message: str) -> Diagnostic:
        return Diagnostic(severity=severity, line=self.line, column=self.column, message=message)


@dataclass(frozen=True)
class Change:
    """What a transform did at one of the user's ops."""

    note: Diagnostic
    # The kind of rewrite, as the report names it; None if every op is still of its kind.
    kind: str | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    """Nothing changes a kernel once it is read. A transform makes another."""

    name: str
    file: str
    # The `gpu.func` or `func.func`. Its one region is the body.
    function: Op
    # The chip that the module's `#xevm.target` names, with that attribute's line and column.
    chip: tuple[str, int, int] | None = None
    # Work-items per workgroup, from `known_block_size` or else from the host's launch.
    threads: int | None = None
    # Workgroups along x, y and z, from `known_grid_size` or else from the host's launches.
    grid: tuple[int | None, ...] = (None, None, None)
    # The name of the `gpu.module` that holds it.
    module: str | None = None
    # Work-items along x, y and z, from `known_block_size` or else from the host's launches.
    block: tuple[int | None, ...] = (None, None, None)
    # After transforms: the kernel as the file has it, and what was done to that.
    source: Kernel | None = None
    changes: tuple[Change, ...] = ()
    # The line and column of each op that the request pins.
    pinned: frozenset[tuple[int, int]] = frozenset()

    def is_pinned(self, op: Op) -> bool:
        return bool(op.layouts()) or (not op.inserted and (op.line, op.column) in self.pinned)

    @property
    def as_read(self) -> Kernel:
        return self.source or self

    def noted(self, changes: Iterable[Change]) -> Kernel:
        """The same ops, so that what is known of them stands."""
        noted = replace(self, source=self.as_read, changes=(*self.changes, *changes))
        noted._analyses.update(x for x in self._analyses.items() if not isinstance(x[1], Kernel))
        return noted

    def analysis(self, analyse: Callable[[Kernel], Result]) -> Result:
        """`analyse(self)`, which runs once for each kernel."""
        if analyse not in self._analyses:
            self._analyses[analyse] = analyse(self)
        result: Result = self._analyses[analyse]
        return result

    @cached_property
    def _analyses(self) -> dict[object, Any]:
        return {}

    @property
    def symbol(self) -> str:
        return symbol_of(self.module, self.name)

    @property
    def body(self) -> Block:
        return self.function.regions[0]

    @cached_property
    def ops(self) -> list[Op]:
        """Every op, in the order of the text."""
        return list(self.body.walk())

    @cached_property
    def graph(self) -> nx.MultiDiGraph[Op]:
        """Ops as nodes, and an edge for each use, with its `value` and `operand` number.

        Arguments flow from the function or loop that has them. A yield has an edge without a
        value back to its loop or branch, so loops are the cycles. Treat it as read-only.
        """
        graph: nx.MultiDiGraph[Op] = nx.MultiDiGraph()
        graph.add_nodes_from([self.function, *self.ops])
        for op in self.ops:
            for operand, value in enumerate(op.operands):
                graph.add_edge(value.op or self.function, op, value=value, operand=operand)
            if op.parent and op.name in ("scf.yield", "scf.condition"):
                graph.add_edge(op, op.parent, value=None, operand=None)
        return graph

    def uses(self, value: Value) -> list[tuple[Op, int]]:
        """Each op that reads `value`, with the operand number, in the order of the text."""
        return self._uses.get(value, [])

    @cached_property
    def _uses(self) -> dict[Value, list[tuple[Op, int]]]:
        uses: dict[Value, list[tuple[Op, int]]] = {}
        for op in self.ops:
            for operand, value in enumerate(op.operands):
                uses.setdefault(value, []).append((op, operand))
        return uses

    @cached_property
    def values(self) -> list[Value]:
        """Arguments, block arguments and results, in the order of the text."""
        found = list(self.body.arguments)
        for op in self.ops:
            found += op.results
            found += (argument for block in op.regions for argument in block.arguments)
        return found
