"""Solve a kernel with its accesses in one form after another.

First, while there is no plan, the accesses in the conflict take their next form. Then other forms
are tried where `prospects` sees a gain. Only a cheaper plan replaces one, so ties keep the first.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from xeplan.models.kernel import Kernel
from xeplan.models.report import Cause
from xeplan.planner.attempt import Attempt
from xeplan.planner.choosing.prospects import has_paid, least_cost, likely, prospects
from xeplan.planner.transforms.accesses.forms import Choice, Form
from xeplan.planner.transforms.accesses.rewriting import Pick, Picks, first_picks
from xeplan.solvers.deadline import Deadline

# Conflicts that are mended one at a time. After so many, all accesses move on together.
_SINGLE_ROUNDS = 12
# Solves that look for a cheaper form: so many for a small kernel, and fewer as it grows.
_MOST_TRIALS, _TRIAL_OPS = 10, 300
# Past this, the time is better spent on the proof.
_MOST_TILES = 3000


def choose(
    kernel: Kernel,
    choices: list[Choice],
    solve: Callable[[Picks, bool, float], Attempt],
    deadline: Deadline,
    explain: bool,
) -> Attempt:
    """`solve` takes the forms, whether to find the conflict if there is one, and a cost to beat."""
    rounds = _Rounds(kernel, choices, solve, deadline)
    picks, solved = rounds.likely() or rounds.feasible(explain)
    if not solved.report.planned:
        return solved
    best = rounds.cheapest(picks, solved)
    best.doubt(rounds.unrefuted)
    if rounds.out_of_time and best.plan:
        leave_untried(best, least_cost(kernel, best.job.picks or {}, best.plan, best.report))
    return best


def leave_untried(best: Attempt, least: int) -> None:
    """Time ran out before rewrites were tried that could cost as little as `least`."""
    message = "time ran out before other rewrites were tried, which could be cheaper"
    if best.plan:
        best.doubt(min(least, (best.report.cost or 0) - 1))
        if all(note.message != message for note in best.report.diagnostics):
            best.tell(best.kernel.function.diagnostic("note", message))


class _Rounds:
    def __init__(
        self,
        kernel: Kernel,
        choices: list[Choice],
        solve: Callable[[Picks, bool, float], Attempt],
        deadline: Deadline,
    ) -> None:
        self.kernel, self.choices, self._solve, self.deadline = kernel, choices, solve, deadline
        self.tried: set[tuple[object, ...]] = set()
        # The least that a plan could cost in the forms whose search was cut short.
        self.unrefuted = inf
        self.out_of_time = False

    def solve(self, picks: Picks, explain: bool, below: float = inf) -> Attempt:
        self.tried.add(_key(picks))
        return self._solve(picks, explain, below)

    def cheaper(self, picks: Picks, best: Attempt, or_equal: bool = False) -> Attempt | None:
        """The plan with these forms, if it beats `best`."""
        if not self.deadline.left:
            self.out_of_time = True
            return None
        below = (best.report.cost or 0) + or_equal
        other = self.solve(picks, False, below)
        wins = other.report.planned and (other.report.cost or 0) < below
        self.unrefuted = min(self.unrefuted, (best if wins else other).solved.bound)
        return other if wins else None

    def likely(self) -> tuple[Picks, Attempt] | None:
        """A plan with the changes that nearly always pay, which saves a solve without them."""
        first = first_picks(self.choices)
        picks = {**first, **likely(first)}
        if picks == first:
            return None
        solved = self.solve(picks, False)
        if solved.plan is None:
            return None
        if has_paid(self.kernel, first, picks, solved.plan, solved.report):
            return picks, solved
        plain = self.cheaper(first, solved, or_equal=True)
        return (first, plain) if plain else (picks, solved)

    def feasible(self, explain: bool) -> tuple[Picks, Attempt]:
        picks = first_picks(self.choices)
        first = solved = self.solve(picks, explain)
        if not explain and not first.report.planned and self.choices and self.deadline.left:
            solved = self.solve(picks, True)
        while not solved.report.planned and self.deadline.left:
            changes = self._next(picks, solved.report.conflict)
            if not changes:
                break
            picks = {**picks, **changes}
            solved = self.solve(picks, True)
        if solved.report.planned or self._blames_the_rest(picks, solved.report.conflict):
            return picks, solved
        # If the user's op was never tried, its first stand-in explains no better than its last.
        blamed = {(cause.line, cause.column) for cause in first.report.conflict}
        stand_in = any(
            c.first is not Form.WRITTEN and _place(c, Pick(c.first)) in blamed for c in picks
        )
        return picks, solved if stand_in and solved.report.conflict else first

    def _blames_the_rest(self, picks: Picks, conflict: list[Cause]) -> bool:
        """If not, the conflict is among ops that the user did not write, and says little."""
        changed = {_place(c, pick) for c, pick in picks.items() if pick.form is not c.first}
        return bool(conflict) and changed.isdisjoint((c.line, c.column) for c in conflict)

    def _next(self, picks: Picks, conflict: list[Cause]) -> dict[Choice, Pick]:
        changes: dict[Choice, Pick] = {}
        all_at_once = bool(conflict) and len(self.tried) > _SINGLE_ROUNDS
        blamed = {(cause.line, cause.column) for cause in conflict}
        for choice, pick in picks.items():
            if (all_at_once or _place(choice, pick) in blamed) and pick.form in choice.forms[:-1]:
                changes[choice] = Pick(choice.forms[choice.forms.index(pick.form) + 1])
        return changes

    def cheapest(self, picks: Picks, best: Attempt) -> Attempt:
        tiles = sum(any(v.type.is_vector for v in op.results) for op in self.kernel.ops)
        trials = min(_MOST_TRIALS, max(_TRIAL_OPS // max(tiles, 1), 2))
        for _ in range(trials if tiles <= _MOST_TILES else 0):
            assert best.plan
            found = prospects(self.kernel, picks, best.plan, best.report)
            options = ({**picks, **changes} for changes in found)
            other = next((one for one in options if _key(one) not in self.tried), None)
            if other is None:
                break
            if solved := self.cheaper(other, best):
                picks, best = other, solved
            elif self.out_of_time:
                break
        return best


def _key(picks: Picks) -> tuple[object, ...]:
    return tuple(pick.form for pick in picks.values())


def _place(choice: Choice, pick: Pick) -> tuple[int, int]:
    """A slice that is loaded stands at the line of its load."""
    op = choice.access.op if choice.access and pick.form is not Form.WRITTEN else choice.op
    return op.line, op.column
