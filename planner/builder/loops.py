"""Counted loops, and the tiles that they carry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.planner.builder.draft import Draft, Index, Line, Scope, Tile, is_integer


class Loop:
    """In the body: `index` and `carried`, then `next`. After it: `results`."""

    def __init__(self, draft: Draft, carry: Sequence[Tile], end: Line) -> None:
        self._draft, self._body = draft, Scope(draft)

        def tiles(scope: Scope) -> tuple[Tile, ...]:
            # A carried tile and its result have one layout, written after the body.
            return tuple(
                Tile(draft.fresh(), scope, tile.shape, end, f"layout_result_{n}", tile.element)
                for n, tile in enumerate(carry)
            )

        self._results = tiles(draft.scope())
        self.index = Index(draft.fresh(), self._body)
        self.carried = tiles(self._body)

    def next(self, *tiles: Tile) -> None:
        """End the body, with the values that `carried` takes in the next iteration."""
        if self._draft.scope() is not self._body:
            raise InputError("`next` belongs in the body of its own loop")
        self._draft.require(Tile, *tiles)
        given, wanted = _types(tiles), _types(self.carried)
        if given != wanted:
            raise InputError(f"the loop carries ({wanted}), not ({given})")
        if tiles:
            self._draft.add(f"scf.yield {_names(tiles)} : {given}")
        self._body.yielded = True

    @property
    def results(self) -> tuple[Tile, ...]:
        if self._body in self._draft.scopes:
            raise InputError("a loop has `results` only after its body; inside, use `carried`")
        return self._results


def _names(tiles: Sequence[Tile]) -> str:
    return ", ".join(tile.name for tile in tiles)


def _types(tiles: Sequence[Tile]) -> str:
    return ", ".join(tile.type for tile in tiles)


@contextmanager
def counted_loop(
    draft: Draft, start: Index | int, stop: Index | int, step: int, carry: Sequence[Tile]
) -> Iterator[Loop]:
    if not is_integer(step) or step < 1:
        raise InputError(f"a loop's step must be a positive integer, not {step!r}")
    if not isinstance(carry, tuple | list):
        raise InputError(f"`carry` must be a list of tiles, not {carry!r}")
    if len(draft.scopes) > limits.NESTING // 2:
        raise InputError(f"loops nest at most {limits.NESTING // 2} deep")
    draft.require(Tile, *carry)
    bounds = f"{draft.index(start)} to {draft.index(stop)} step {draft.index(step)}"
    end = Line("")
    loop, first = Loop(draft, carry, end), len(draft.lines)
    head = f"scf.for {loop.index.name} = {bounds}"
    if carry:
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(loop.carried, carry, strict=True))
        head = f"{_names(loop._results)} = {head} iter_args({pairs}) -> ({_types(carry)})"
    draft.add(f"{head} {{")
    draft.scopes.append(loop._body)
    try:
        yield loop
        if carry and not loop._body.yielded:
            raise InputError("a loop that carries tiles must end with `next`")
    except BaseException:
        # Half a loop is not MLIR, and the caller may go on building.
        del draft.lines[first:]
        raise
    finally:
        draft.scopes.pop()
    end.head = "  " * (len(draft.scopes) + 1) + "}"
    draft.lines.append(end)
