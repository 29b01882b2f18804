"""Answers to "why?" about a plan. Each comes from solving again with the opposite assumed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from xeplan.models.claims import AllOf, AnyOf, Claim
from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Op, Value
from xeplan.models.relations import Relation
from xeplan.models.tiling import same_subgroups
from xeplan.planner.attempt import Attempt, planned
from xeplan.planner.emit.placing import plan_of
from xeplan.planner.explaining.additions import conversions
from xeplan.planner.explaining.alternatives import Differ, ranked
from xeplan.planner.explaining.differences import changes, short
from xeplan.planner.explaining.proposals import without
from xeplan.planner.formulate.pins import Place, places_named
from xeplan.planner.network.network import Pin
from xeplan.planner.network.plan import Converted, Placed, Plan
from xeplan.planner.pipeline import attempt
from xeplan.planner.search.search import Search
from xeplan.solvers.deadline import Deadline

_TOO_LATE = "the time limit came before an answer"


def reasons(best: Attempt, questions: Sequence[str], deadline: Deadline) -> list[Diagnostic]:
    """With no question: why each conversion is there, and what rewrites and pins are worth."""
    assert best.plan
    if not questions:
        values = dict.fromkeys(converted.value for converted in best.plan.converted)
        return [
            *_conversions(best, values, deadline),
            *_price_of_rewrites(best, deadline),
            *_price_of_pins(best, deadline),
        ]
    found: list[Diagnostic] = []
    for question in questions:
        name, _, expected = question.partition("=")
        for place in places_named(best.job.kernel, name)[:1]:
            found += _layout(best, name.strip(), place, expected, deadline)
    return found


def _op_of(best: Attempt, place: Place) -> Op:
    return (place.op or best.job.kernel.function) if isinstance(place, Value) else place[0]


def _outcome(best: Attempt, other: Attempt, op: Op, lead: str) -> Iterator[Diagnostic]:
    """What the kernel would cost under another assumption, or what that assumption breaks."""
    report = other.report
    if report.needs_last_resort and not best.report.needs_last_resort:
        yield op.diagnostic("note", f"{lead}, the best plan needs a lowering that may fail")
    elif report.planned:
        extra = (report.cost or 0) - (best.report.cost or 0)
        price = f"{abs(extra):,} {'more' if extra > 0 else 'less'}" if extra else "the same"
        least = "" if report.status == "optimal" else " found"
        detail = "; ".join(changes(best.report, report))
        message = f"{lead}, the best plan{least} costs {report.cost:,}, which is {price}"
        yield op.diagnostic("note", f"{message}: {detail}" if detail else message)
    elif report.conflict:
        yield op.diagnostic("note", f"{lead}, there is no plan, because:")
        causes = [cause for cause in report.conflict if cause.rule != "question"]
        for cause in sorted(causes, key=lambda cause: cause.line):
            message = f"  {cause.message} [{cause.rule}]"
            yield Diagnostic(severity="note", line=cause.line, column=cause.column, message=message)
    else:
        yield op.diagnostic("note", f"{lead}, {_TOO_LATE}")


def _conversions(
    best: Attempt, values: Iterable[Value], deadline: Deadline
) -> Iterator[Diagnostic]:
    assert best.plan
    made: dict[Value, list[tuple[Converted, str]]] = {}
    for one in conversions(best.plan, best.report):
        assert one.converted
        made.setdefault(one.converted.value, []).append((one.converted, one.reason))
    for value in values:
        own = made.get(value, [])
        for converted, reason in own:
            yield (converted.written or _op_of(best, value)).diagnostic("note", reason)
        if any(moves_data(converted) for converted, _ in own):
            yield from without_moving(best, value, deadline)


def moves_data(converted: Converted) -> bool:
    """Whether it is the plan's own choice to move the value."""
    return converted.step.kind != "regroup" and not converted.written


def without_moving(best: Attempt, value: Value, deadline: Deadline) -> Iterator[Diagnostic]:
    assert best.plan
    op, lead = _op_of(best, value), f"without moving `{value.name}` or another value in its place"
    if not deadline.left:
        yield op.diagnostic("note", f"{lead}, {_TOO_LATE}")
        return
    requested = best.job.requested()
    # Otherwise the conversion would only move to a neighbour.
    others = {c.value for c in best.plan.converted if c.step.kind != "regroup"} - {value}
    requested.unmoved = set(best.job.kernel.values) - others
    yield from _outcome(best, attempt(best.job, deadline, requested=requested), op, lead)


def _price_of_rewrites(best: Attempt, deadline: Deadline) -> Iterator[Diagnostic]:
    """Each rewrite is a note of the plan already."""
    if best.report.rewrites and best.job.request.rewrite:
        other = attempt(best.job.asking(rewrite=False), deadline)
        if other.report.rewrites != best.report.rewrites:
            yield from _outcome(best, other, best.job.kernel.function, "with `--no-rewrite`")


def _price_of_pins(best: Attempt, deadline: Deadline) -> Iterator[Diagnostic]:
    job = best.job
    if job.requested().pins:
        other = attempt(job.asking(pins={}), deadline, explain=False)
        yield from _outcome(best, other, job.kernel.function, "without the request's pins")


def _located(plan: Plan, place: Place) -> tuple[Placed, int] | None:
    for placed in sorted(plan.placed, key=lambda placed: placed.copy):
        node = placed.node
        if isinstance(place, Value) and place in node.defines:
            return placed, node.defines[place]
        if isinstance(place, tuple) and node.op is place[0]:
            return placed, node.rule.attributes.get(place[1], 0)
    return None


def _ports(claim: Claim) -> set[int]:
    if isinstance(claim, AllOf | AnyOf):
        return {port for inner in claim.claims for port in _ports(inner)}
    return {claim.port, *([0] if isinstance(claim, Relation) else [])}


def _layout(
    best: Attempt, name: str, place: Place, expected: str, deadline: Deadline
) -> Iterator[Diagnostic]:
    assert best.plan and best.solved.found
    op, located = _op_of(best, place), _located(best.plan, place)
    if located is None:
        yield op.diagnostic("note", f"nothing uses `{name}`, so it needs no layout")
        return
    placed, port = located
    node = placed.node
    yield op.diagnostic("note", f"`{name}` has {short(best.plan.as_written(placed.layouts[port]))}")
    pins: list[Pin] = [pin for at, pin in node.pins if at == port]
    if expected:
        freed = without(best.job, pins)
        other = attempt(
            best.job.asking(**freed | {"pins": {**freed["pins"], name: expected}}), deadline
        )
        yield from _outcome(best, other, op, f"with {expected.strip()}")
        return
    for constraint in (*node.extras, *node.rule.constraints):
        general = constraint.rule.startswith("layout.") or constraint.rule.endswith("plain_layout")
        if not general and (port in _ports(constraint.claim)):
            message = f"  {node.describe(constraint).message} [{constraint.rule}]"
            yield op.diagnostic("note", message)
    if node not in best.plan.network.number:
        yield op.diagnostic(
            "note", f"`{name}` is made from constants, so its users decide its layout"
        )
        return
    differs: tuple[Differ, ...] = ("grid", "any") if best.plan.mode.workgroup else ("any",)
    for differ in differs:
        at, mine = best.plan.network.number[node], placed.tilings[port]
        for solved in islice(
            ranked([Search(best.solved.found.domains)], [place], differ, deadline), 2
        ):
            assert solved.found
            if solved.found.ports[at][port] == mine:
                continue
            other = planned(best.job, solved, plan_of(solved.found))
            assert other.plan
            theirs = other.plan.originals[node]
            if differ == "grid" or same_subgroups(theirs.tilings[port], mine):
                layout = short(other.plan.as_written(theirs.layouts[port]))
                what = "grid" if differ == "grid" else "layout on this grid"
                what = what if best.plan.mode.workgroup else "layout"
                yield from _outcome(best, other, op, f"with the next best {what}, {layout}")
            break
    if isinstance(place, Value):
        yield from _conversions(best, [place], deadline)
