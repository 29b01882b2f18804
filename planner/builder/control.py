"""Loops and branches, and the values that they carry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn, Self

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.planner.builder.core import Core, described, handle, names, types
from xeplan.planner.builder.draft import DraftScope, Line
from xeplan.planner.builder.elements import MASK, is_integer, is_number, listed
from xeplan.planner.builder.values import BuiltValue, Computed, Operand, Position, Scalar, Tile

Carry = Sequence[BuiltValue | int] | BuiltValue


class _Body:
    """An op with a region, for a `with` block: `next` ends the block, and `results` follows it."""

    _kind = "loop"

    def __init__(self, core: Core, carry: Carry) -> None:
        self._core, self._draft = core, core._draft
        self._carry = [core._as_index(each) if is_integer(each) else each for each in listed(carry)]
        if any(map(is_number, self._carry)):
            raise InputError("a carried float needs a type; write `constant(number, (), element)`")
        core._require(BuiltValue, *self._carry)
        # A carried tile and its result have one layout, written after the body.
        self._end = Line("")
        self._outer, self._scope = self._draft.scope(), DraftScope(self._draft, self._kind)
        self._results = self._handles(self._outer)
        self._first: int | None = None
        self._closed = False

    @property
    def results(self) -> tuple[Computed, ...]:
        if not self._closed:
            raise InputError(f"a {self._kind} has `results` only after its `with` block")
        return self._results

    def __enter__(self) -> Self:
        draft = self._draft
        if self._first is not None or draft.scope() is not self._outer:
            raise InputError(f"a {self._kind} is entered once, in the block where it was made")
        if len(draft.scopes) > limits.NESTING // 2:
            raise InputError(f"loops and branches nest at most {limits.NESTING // 2} deep")
        self._first = len(draft.lines)
        results = f"{names(self._results)} = " if self._results else ""
        draft.add(f"{results}{self._head()} {{")
        draft.scopes.append(self._scope)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        draft = self._draft
        draft.scopes.pop()
        if error or not self._is_complete():
            # Half an op is not MLIR, and the caller may go on building.
            del draft.lines[self._first :]
            if error:
                return
            raise InputError(f"this {self._kind} must end with `next`")
        self._end.head = draft.indented("}")
        draft.lines += [*(Line(draft.indented(text)) for text in self._rest()), self._end]
        self._closed = True

    def __iter__(self) -> NoReturn:
        raise InputError("write `with k.loop(...) as loop:`, and use `loop.index` in it")

    def next(self, *tiles: Operand) -> None:
        """End the block, with the new value of each that is carried."""
        with self._draft.atomic():
            self._yield(self._next(tiles))

    def _yield(self, values: Sequence[BuiltValue]) -> None:
        if values:
            self._draft.add(f"scf.yield {names(values)} : {types(values)}")
        self._scope.yielded = True

    def _head(self) -> str:
        raise NotImplementedError

    def _rest(self) -> list[str]:
        """The lines between the block and the last brace."""
        return []

    def _is_complete(self) -> bool:
        return self._scope.yielded or not self._carry

    def _handles(self, scope: DraftScope) -> tuple[Computed, ...]:
        return tuple(
            handle(self._draft.fresh(), scope, x.shape, x.element, self._end, f"layout_result_{n}")
            for n, x in enumerate(self._carry)
        )

    def _next(self, operands: Sequence[Operand]) -> list[BuiltValue]:
        if self._draft.scope() is not self._scope:
            raise InputError(f"`next` belongs in the `with` block of its own {self._kind}")
        if len(operands) != len(self._carry):
            raise InputError(
                f"the {self._kind} carries ({', '.join(map(described, self._carry))}), and `next` "
                f"has {len(operands)}; give each its first value in `carry=[...]`"
            )
        pairs = zip(operands, self._carry, strict=True)
        return [self._core._fitted("`next`", new, old.shape, old.element) for new, old in pairs]

    def _condition(self, value: Scalar) -> Computed:
        if isinstance(value, Tile):
            raise InputError("a condition is a scalar; for a tile, write `select` or `reduce`")
        return self._core._fitted("a condition", value, (), MASK)


class Loop(_Body):
    """A counted loop. Its block has `index` and `carried`."""

    def __init__(
        self, core: Core, start: Position, stop: Position, step: Position, carry: Carry
    ) -> None:
        if is_number(step) and step < 1:
            raise InputError(
                f"a loop's step must be a positive integer, not {step!r}; to count down, write "
                "`last - loop.index`"
            )
        super().__init__(core, carry)
        first, _, stride = self._bounds = [core._as_index(x) for x in (start, stop, step)]
        index = handle(self._draft.fresh(), self._scope, (), "index")
        self.index = replace(index, _natural=first._natural, _given=first._given or stride._given)
        self.carried = self._handles(self._scope)

    def _head(self) -> str:
        start, stop, step = (bound.name for bound in self._bounds)
        head = f"scf.for {self.index.name} = {start} to {stop} step {step}"
        if not self._carry:
            return head
        return f"{head} iter_args({_pairs(self.carried, self._carry)}) -> ({types(self._carry)})"


class Repeat(_Body):
    """A loop that runs once, and again for as long as `next` says so. Its block has `carried`.

    LLVM lowers `scf.while` only if its first region hands tiles on unchanged. So the block is the
    second region, and the condition is carried too.
    """

    def __init__(self, core: Core, carry: Carry) -> None:
        super().__init__(core, carry)
        self.carried = self._handles(self._scope)
        self._tested = self._handles(self._scope)
        self._first_flag, self._flag = core.constant(True, (), MASK), self._draft.fresh()

    def __enter__(self) -> Self:
        super().__enter__()
        draft, passed = self._draft, ""
        if self._tested:
            passed = f" {names(self._tested)} : {types(self._tested)}"
        draft.add(f"scf.condition({self._flag}){passed}")
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self.carried)
        draft.lines.append(Line(draft.indented(f"}} do {{ ^again({arguments}):")[2:]))
        return self

    def next(self, *tiles: Operand, again: Scalar | None = None) -> None:
        if again is None:
            raise InputError("write `next(..., again=condition)`")
        with self._draft.atomic():
            self._yield([*self._next(tiles), self._condition(again)])

    def _handles(self, scope: DraftScope) -> tuple[Computed, ...]:
        made = super()._handles(scope)
        return tuple(replace(x, _line=None) if isinstance(x, Tile) else x for x in made)

    def _head(self) -> str:
        flag = f"{self._flag} = {self._first_flag.name}"
        pairs = ", ".join(filter(None, (_pairs(self._tested, self._carry), flag)))
        given = types([*self._carry, self._first_flag])
        return f"scf.while ({pairs}) : ({given}) -> ({types(self._carry)})"

    def _is_complete(self) -> bool:
        return self._scope.yielded


class Branch(_Body):
    """A block that runs if its condition holds. If not, `results` are `carry` as it was."""

    _kind = "branch"

    def __init__(self, core: Core, condition: Scalar, carry: Carry) -> None:
        super().__init__(core, carry)
        self._test = self._condition(condition)
        self._has_otherwise = False

    @contextmanager
    def otherwise(self) -> Iterator[Branch]:
        """The block that runs if the condition does not hold."""
        draft, lines = self._draft, self._draft.lines
        if self._has_otherwise or lines[-1:] != [self._end]:
            raise InputError("`otherwise` comes once, directly after the block of its branch")
        cut = len(lines) - len(self._rest()) - 1
        ending, pending = lines[cut:], {value.name for value in self._results}
        lines[cut:] = [Line(draft.indented("} else {"))]
        self._scope = DraftScope(draft, self._kind)
        draft.scopes.append(self._scope)
        draft.pending |= pending
        try:
            yield self
            if not self._is_complete():
                raise InputError("this branch must end with `next`")
        except BaseException:
            lines[cut:] = ending
            raise
        finally:
            draft.scopes.pop()
            draft.pending -= pending
        lines.append(self._end)
        self._has_otherwise = True

    def _head(self) -> str:
        return f"scf.if {self._test.name}" + (f" -> ({types(self._carry)})" if self._carry else "")

    def _rest(self) -> list[str]:
        if not self._carry:
            return []
        return ["} else {", f"  scf.yield {names(self._carry)} : {types(self._carry)}"]


def _pairs(arguments: Sequence[BuiltValue], firsts: Sequence[BuiltValue]) -> str:
    return ", ".join(f"{a.name} = {b.name}" for a, b in zip(arguments, firsts, strict=True))
