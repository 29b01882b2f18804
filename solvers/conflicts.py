"""Minimal conflicts among named formulas.

Each formula is guarded by an assumption literal, and one solver serves every question. A core
is shrunk by deletion; what to give up is a hitting set of the cores.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import z3

from xeplan.models.errors import XeplanError
from xeplan.solvers import engine
from xeplan.solvers.deadline import Deadline
from xeplan.solvers.formula import Condition, Finite, Script, symbol, text_of
from xeplan.solvers.watchdog import in_time

Member = TypeVar("Member")


class Undecided(XeplanError):
    """Z3 ran out of time or memory. That is never a proof of anything."""


class TooLarge(Undecided):
    """Z3 was not asked, as the formula is too long. More time would not help."""


def has_model(solver: z3.Solver | z3.Optimize) -> bool:
    """Whether the assertions can hold. Raises Undecided if Z3 cannot tell."""
    verdict = solver.check()
    if verdict == z3.unknown:
        raise Undecided(f"Z3 gave no answer: {solver.reason_unknown()}")
    return bool(verdict == z3.sat)


def smtlib(script: Script, named: dict[str, Condition | bool], notes: dict[str, str]) -> str:
    """A whole script with named assertions, which any Z3 reads back to the same verdict."""
    lines = ["(set-option :produce-unsat-cores true)", *script.lines]
    for name, formula in named.items():
        lines += [f"; {line}" for line in ascii(notes[name])[1:-1].splitlines()]
        lines.append(f"(assert (! {text_of(formula)} :named {symbol(name)}))")
    return "\n".join([*lines, "(check-sat)", ""])


class Conflicts:
    def __init__(
        self, script: Script, named: dict[str, Condition | bool], deadline: Deadline
    ) -> None:
        self.deadline, self.solver = deadline, engine.finite_solver()
        self.context = self.solver.ctx
        self.guards = {name: z3.Bool(f"g{at}", self.context) for at, name in enumerate(named)}
        self.names = {f"g{at}": name for at, name in enumerate(named)}
        guarded = [
            f"(declare-const g{at} Bool) (assert (=> g{at} {text_of(formula)}))"
            for at, formula in enumerate(named.values())
        ]
        self.solver.from_string("\n".join([*script.lines, *guarded]))

    def core(self, names: Sequence[str]) -> list[str] | None:
        """Some of `names` that cannot hold together, or None if all can."""
        guards = (z3.Ast * len(names))(*(self.guards[name].as_ast() for name in names))
        solver = self.context.ref(), self.solver.solver
        check = partial(z3.Z3_solver_check_assumptions, *solver, len(names), guards)
        verdict = in_time(check, self.context, self.deadline)
        if verdict in (None, z3.Z3_L_UNDEF):
            raise Undecided
        if verdict == z3.Z3_L_TRUE:
            return None
        inside = {self.names[guard.decl().name()] for guard in self.solver.unsat_core()}
        return [name for name in names if name in inside]

    def minimal(self, names: Sequence[str]) -> list[str] | None:
        """A conflict from which no member can be dropped. Earlier names are dropped first."""
        open_, needed = self.core(names), list[str]()
        if open_ is None:
            return None
        while open_:
            first, *rest = open_
            smaller = self.core([*needed, *rest])
            if smaller is None:
                needed.append(first)
                open_ = rest
            else:
                open_ = [name for name in smaller if name not in needed]
        return needed

    def values(self, terms: Sequence[Finite | int]) -> list[int]:
        """The values of variables, after `core` has returned None."""
        true = true_names(self.solver.model())
        return [
            term
            if isinstance(term, int)
            else next(value for value, case in term.cases.items() if text_of(case) in true)
            for term in terms
        ]


def true_names(model: z3.ModelRef) -> set[str]:
    """The Booleans that a model makes true. Its text is far quicker to read than its objects."""
    return set(re.findall(r"\(define-fun (\|[^|]*\||\S+)\s+\(\)\s+Bool\s+true\)", model.sexpr()))


def least_hitting_set(sets: Sequence[set[Member]]) -> list[Member]:
    """The fewest members that meet every set."""
    members = sorted({member for one in sets for member in one}, key=repr)
    optimizer = engine.optimizer()
    chosen = {member: z3.Bool(f"m{at}", optimizer.ctx) for at, member in enumerate(members)}
    for literal in chosen.values():
        optimizer.add_soft(z3.Not(literal))
    optimizer.add([z3.Or([chosen[m] for m in members if m in one]) for one in sets])
    if not has_model(optimizer):
        raise ValueError("nothing meets an empty set")
    model = optimizer.model()
    return [member for member in members if z3.is_true(model[chosen[member]])]
