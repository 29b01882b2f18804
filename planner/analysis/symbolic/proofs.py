"""Whether an index keeps a limit wherever an op runs: a proof, a counterexample, or neither."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from math import inf, prod
from typing import NamedTuple

import numpy as np

from xeplan.planner.analysis.symbolic.evaluation import evaluate, substitute
from xeplan.planner.analysis.symbolic.index import COUNTERS, ONE, ZERO, Index, Symbol
from xeplan.planner.analysis.symbolic.operators import is_condition, negated

# How many points are tried for a counterexample: in numbers, and with run-time symbols left in.
_POINTS, _SYMBOLIC_POINTS = 4096, 32
Point = dict[Symbol, int]


class Verdict(Enum):
    LEGAL = "legal"
    # In some workgroup, subgroup or trip, whatever the kernel's arguments and data are.
    ILLEGAL = "illegal"
    RUN_TIME = "known only at run time"


class Limit(NamedTuple):
    least: float = -inf
    most: float = inf
    multiple: int = 1

    def broken_by(self, index: Index) -> bool:
        known = index.known
        outside = known.high < self.least or known.low > self.most
        return outside or known.never_multiple(self.multiple)


class LimitAnswer(NamedTuple):
    verdict: Verdict
    # If illegal: the counters at which it is. With two points, it is at one or the other.
    points: tuple[Point, ...] = ()

    @property
    def legal(self) -> bool:
        return self.verdict is Verdict.LEGAL


def at_point(index: Index, point: Point) -> Index:
    mapping = {symbol: Index(number) for symbol, number in point.items()}
    for symbol, number in point.items():
        if symbol.kind == "nonnegative" and (opposite := negated(Index.of(symbol)).symbol):
            mapping[opposite] = Index(1 - number)
    return substitute(index, mapping)


def facts_of(conditions: Iterable[Index]) -> Iterator[Index]:
    """Indices that are not negative where all the conditions hold."""
    for condition in conditions:
        symbol = condition.symbol
        if symbol and symbol.kind == "nonnegative":
            [fact] = symbol.operands
            yield fact - fact.known.residue
        elif symbol and symbol.kind == "min":
            yield from facts_of(symbol.operands)


def _implied(goal: Index) -> Iterator[Index]:
    """Facts that its symbols bring with them."""
    for symbol in (monomial[0] for monomial in goal.terms if len(monomial) == 1):
        own, operands = Index.of(symbol), symbol.operands
        if symbol.kind in ("min", "max"):
            yield from (x - own if symbol.kind == "min" else own - x for x in operands)
        elif symbol.kind == "floordiv" and (operands[1].value or 0) > 0:
            rest = operands[0] - own * operands[1]
            yield from (rest, operands[1] - rest - 1)
        elif symbol.kind == "mod" and operands[1].terms and operands[1].known.low >= 0:
            yield operands[1] - own - 1


def never_negative(goal: Index, facts: Sequence[Index], depth: int = 3) -> bool:
    """By cancelling terms of the goal against up to `depth` facts (Fourier-Motzkin)."""
    if goal.known.low >= 0 or depth == 0:
        return goal.known.low >= 0
    for fact in (*facts, *_implied(goal)):
        pairs = ((goal.terms.get(m, 0), c) for m, c in fact.terms.items())
        for ours, theirs in {(abs(g), abs(c)) for g, c in pairs if g * c > 0}:
            others = [other for other in facts if other is not fact]
            if never_negative(goal * theirs - fact * ours, others, depth - 1):
                return True
    return False


def decide(
    index: Index, limit: Limit, conditions: Sequence[Index] = (), refute: bool = True
) -> LimitAnswer:
    """Whether the index keeps the limit wherever all the conditions hold.

    Without `refute`, no time goes into a counterexample, and what is not proved is `RUN_TIME`.
    """
    if ZERO in conditions or _proved(index, limit, list(facts_of(conditions))):
        return LimitAnswer(Verdict.LEGAL)
    if limit.least == -inf and limit.most == inf:
        index = index.split(limit.multiple)[1]
    own = _counters([index])
    conditions = [c for c in conditions if c != ONE and _matters(c, own)]
    counters = _counters([index, *conditions])
    if not refute and prod(symbol.known.high + 1 for symbol in counters) > _POINTS:
        return LimitAnswer(Verdict.RUN_TIME)
    points, all_of_them = _points(counters)
    numbers = dict(zip(counters, points.T, strict=True))
    wanted = np.ones(len(points), bool)
    for condition in conditions:
        if (holds := evaluate(condition, numbers)) is not None:
            wanted &= holds != 0
    if (values := evaluate(index, numbers)) is not None:
        wanted &= (values < limit.least) | (values > limit.most) | (values % limit.multiple != 0)
    if all_of_them and not wanted.any():
        return LimitAnswer(Verdict.LEGAL)
    if not refute:
        return LimitAnswer(Verdict.RUN_TIME)
    tried = [dict(zip(counters, row, strict=True)) for row in points[wanted][:_SYMBOLIC_POINTS]]
    return _counterexample(index, limit, conditions, tried)


def _proved(index: Index, limit: Limit, facts: list[Index]) -> bool:
    return (
        index.known.remainder(limit.multiple) == 0
        and (limit.least == -inf or never_negative(index - int(limit.least), facts))
        and (limit.most == inf or never_negative(-index + int(limit.most), facts))
    )


def _counterexample(
    index: Index, limit: Limit, conditions: list[Index], points: list[Point]
) -> LimitAnswer:
    reached: list[tuple[Point, Index]] = []
    for point in points:
        if all(at_point(condition, point) != ZERO for condition in conditions):
            reached.append((point, at_point(index, point)))
            if limit.broken_by(reached[-1][1]):
                return LimitAnswer(Verdict.ILLEGAL, (point,))
    # `%start + trip` is odd in one trip or the next, whatever `%start` is.
    if limit.multiple > 1 and not any(_tests_remainder(c) for c in conditions):
        for point, value in reached[1:]:
            flags = all(reached[0][0][s] == n for s, n in point.items() if s.kind not in COUNTERS)
            if flags and (value - reached[0][1]).known.never_multiple(limit.multiple):
                return LimitAnswer(Verdict.ILLEGAL, (reached[0][0], point))
    return LimitAnswer(Verdict.RUN_TIME)


def _tests_remainder(condition: Index) -> bool:
    """Whether it may skip just those trips in which a run-time index is misaligned."""
    symbol = condition.symbol
    if not symbol or symbol.kind != "nonnegative":
        return True
    return any(s.kind in ("mod", "pick", "and") for s in condition.symbols())


def _matters(condition: Index, counters: list[Symbol]) -> bool:
    """A run-time condition on other counters is taken to hold."""
    symbols = set(condition.symbols())
    return not symbols.isdisjoint(counters) or all(s.kind != "unknown" for s in symbols)


def _counters(indices: list[Index]) -> list[Symbol]:
    """The symbols that take each value in their range: counters, and flags that select."""
    found: dict[Symbol, None] = {}
    for symbol in (s for index in indices for s in index.symbols(into_unknowns=False)):
        if symbol.kind in COUNTERS:
            found[symbol] = None
        elif symbol.kind == "pick" and is_condition(selector := symbol.operands[0]):
            moves = any(s.kind in COUNTERS for s in selector.symbols(into_unknowns=False))
            if selector.symbol and not moves and negated(selector).symbol not in found:
                found[selector.symbol] = None
    return sorted(found, key=lambda s: (s.kind, str(s.key)))


def _points(counters: list[Symbol]) -> tuple[np.ndarray, bool]:
    """A row for each point, those near 0 first; and whether they are all that there are."""
    counts = [symbol.known.high + 1 for symbol in counters]
    complete = prod(counts) <= _POINTS
    each = _POINTS if complete else int(_POINTS ** (1 / len(counts))) - 1
    samples = [_sample(count, each) for count in counts]
    grid = np.empty((prod(map(len, samples)), len(counts)), object)
    places = np.indices([len(sample) for sample in samples]).reshape(len(counts), len(grid))
    for column, (sample, place) in enumerate(zip(samples, places, strict=True)):
        grid[:, column] = np.array(sample, object)[place]
    parts = [grid] if each else []
    for column, count in enumerate(counts if not complete else ()):
        sample = _sample(count, _POINTS // 8)
        parts.append(np.zeros((len(sample), len(counts)), object))
        parts[-1][:, column] = sample
    rows = np.concatenate(parts)
    return rows[np.argsort(rows.astype(float).sum(axis=1), kind="stable")], complete


def _sample(count: float, most: int) -> list[int]:
    """The first values, and the last if there is one."""
    first = list(range(int(min(count, most))))
    return [*first, int(count) - 1] if most < count < inf else first
