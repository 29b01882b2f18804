"""Which accesses could be cheaper in another form, judged from a plan and without solving.

Narrower messages cost more, and can pay only by freeing the layouts: from a conversion, a spill or
idle subgroups. So a form is worth a solve if it is cheaper on the same layout, or if the least that
it adds is less than what the plan wastes. A plan that wastes nothing is solved once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import gcd, prod

from xeplan.models.graphs import reached
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.numbers import divisors
from xeplan.models.report import KernelReport
from xeplan.planner.analysis.control import LOOPS
from xeplan.planner.network.plan import Plan
from xeplan.planner.transforms.accesses.forms import Choice, Form
from xeplan.planner.transforms.accesses.rewriting import Pick, Picks

_SHARING = ("xegpu.dpas", "xegpu.dpas_mx", "vector.contract", "vector.broadcast")
_LINE_BITS = 512


@dataclass(frozen=True)
class _Now:
    """An access in the plan."""

    cost: int
    executions: int
    # The subgroups that have parts of their own.
    spread: int


def likely(picks: Picks) -> Picks:
    """Changes that look cheaper however the tile is shared out, so that no plan need be seen.

    These are rows outside loops, for which a 2-D block message is mostly header.
    """
    changes = {}
    for choice, pick in picks.items():
        access = choice.access
        if not access or access.op is not choice.op or access.is_prefetch:
            continue
        in_loop = any(outer.name in LOOPS for outer in choice.op.ancestors())
        if _form_of(choice, pick) is not Form.BLOCK or in_loop or _rows(choice) > 1:
            continue
        spreads = divisors(gcd(choice.setting.subgroups, choice.size))
        for form in (Form.LINE, Form.SCATTERED):
            gains = (_least(choice, form, 1, n) < _least(choice, pick.form, 1, n) for n in spreads)
            if all(gains) and form in choice.forms:
                changes[choice] = Pick(form, cheaper=True)
                break
    return changes


def has_paid(kernel: Kernel, first: Picks, picks: Picks, plan: Plan, report: KernelReport) -> bool:
    """Whether the plan wastes nothing, and its changes are cheaper than `first` could be."""
    now = dict(_in_plan(picks, plan, report))
    changed = (choice for choice in picks if picks[choice] != first[choice])
    return not _waste(kernel, now, report) and all(
        (found := now.get(choice))
        and found.cost < _least(choice, first[choice].form, 1, found.spread)
        for choice in changed
    )


def least_cost(kernel: Kernel, picks: Picks, plan: Plan, report: KernelReport) -> int:
    """The best that other forms could give: no waste, and each access in its cheapest form."""
    now = dict(_in_plan(picks, plan, report))
    cost = (report.cost or 0) - _waste(kernel, now, report)
    cost -= sum(entry.cost for entry in report.costs if entry.value == "spill")
    for choice, found in now.items():
        forms = [form for form in choice.forms if form not in (Form.REMOVED, Form.FALLBACK)]
        spreads = (found.spread, choice.setting.subgroups)
        costs = (_least(choice, form, found.executions, n) for form in forms for n in spreads)
        cost -= found.cost - min([found.cost, *costs])
    return max(cost, 0)


def prospects(kernel: Kernel, picks: Picks, plan: Plan, report: KernelReport) -> Iterator[Picks]:
    """Changes of form, the likeliest first: joint ones, and then each by itself."""
    yield from _folds(picks)
    now = dict(_in_plan(picks, plan, report))
    waste = _waste(kernel, now, report)
    sure: dict[Choice, Pick] = {}
    freeing: list[tuple[int, Choice, Pick]] = []
    for choice, found in now.items():
        for form in _rivals(choice, picks[choice], found, waste):
            pick = Pick(form, cheaper=True)
            if _least(choice, form, found.executions, found.spread) < found.cost:
                sure.setdefault(choice, pick)
            else:
                added = (
                    _least(choice, form, found.executions, choice.setting.subgroups) - found.cost
                )
                freeing.append((added, choice, pick))
    freeing.sort(key=lambda entry: entry[0])
    joint, total = {}, 0
    for added, choice, pick in freeing:
        if pick.form is Form.SCATTERED and total + added < waste:
            joint[choice], total = pick, total + added
    if sure:
        yield sure
    yield from ({choice: pick} for _, choice, pick in freeing[:1])
    if joint:
        yield joint
    yield from ({choice: pick} for choice, pick in sure.items())
    yield from ({choice: pick} for _, choice, pick in freeing[1:])


def _rivals(choice: Choice, pick: Pick, now: _Now, waste: int) -> Iterator[Form]:
    """The bounds come first, as they are cheaper than asking whether a form is legal."""
    own = _form_of(choice, pick)
    in_slm = choice.access and choice.access.memory.type.in_slm
    for form in (*([Form.MATRIX] if in_slm else [Form.LINE, Form.BLOCK]), Form.SCATTERED):
        if form is own:
            continue
        cheaper = _least(choice, form, now.executions, now.spread) < now.cost
        written_block = pick.form is Form.WRITTEN and own is Form.BLOCK
        if form is Form.SCATTERED and written_block and now.executions > 1:
            # In a loop IGC fills most of a block's header once. Then even a block of one row
            # takes fewer instructions than a gather, whatever their weights say.
            cheaper = False
        least = _least(choice, form, now.executions, choice.setting.subgroups)
        if cheaper or (waste and least - now.cost < waste):
            if form is choice.written_form and not choice.obstacle:
                yield Form.WRITTEN
            elif form in choice.forms:
                yield form


def _form_of(choice: Choice, pick: Pick) -> Form | None:
    return choice.written_form if pick.form is Form.WRITTEN else pick.form


def _rows(choice: Choice) -> int:
    assert choice.access
    return choice.size // max(choice.access.shape(choice.access.moved), default=1)


def _least(choice: Choice, form: Form, executions: int, spread: int) -> int:
    """No layout that splits the tile so many ways moves it for less."""
    assert choice.access
    weights, chip, access = choice.setting.weights, choice.setting.chip, choice.access
    form = (choice.written_form or Form.BLOCK) if form is Form.WRITTEN else form
    spread = spread if choice.setting.level == "workgroup" else 1
    elements, line = -(-choice.size // spread), weights.cache_line
    price = weights.block_store if access.stored else weights.block_load
    if form is Form.SCATTERED:
        most, price = LANES, weights.scatter if access.stored else weights.gather
    elif form is Form.MATRIX:
        most, line = LANES * LANES, weights.slm_line
        price = weights.slm_store if access.stored else weights.slm_load
    elif form is Form.LINE:
        most = LANES * max(chip.runs)
    else:
        tallest = (block.width * max(block.counts) * max(block.heights) for block in choice.table)
        widest = (block.width * max(block.counts) for block in choice.table)
        most = max(tallest if _rows(choice) > 1 else widest, default=1)
    lines = -(-elements * access.kind.bits // _LINE_BITS)
    messages = -(-elements // most)
    # Once for all trips: an offset for each of a gather's messages, and finding one's own part.
    setup = messages if form is Form.SCATTERED else 0
    setup += 2 if spread > 1 and executions == 1 else 0
    return (messages * price + lines * line) * executions + setup * weights.arithmetic


def _in_plan(picks: Picks, plan: Plan, report: KernelReport) -> Iterator[tuple[Choice, _Now]]:
    anchors = {
        (p.node.op.line, p.node.op.column): p
        for p in plan.placed
        if "layout" in p.node.rule.attributes
    }
    costs = {(entry.line, entry.op, entry.value): entry for entry in report.costs}
    for choice, pick in picks.items():
        access = choice.access
        if not access or access.is_prefetch:
            continue
        placed = anchors.get((access.op.line, access.op.column))
        if placed is None or (access.op is not choice.op and pick.form is Form.WRITTEN):
            continue
        op = placed.node.op
        key = (op.line, op.name, (op.results or op.operands)[0].name)
        if key in costs:
            spread = _spread(placed.attributes["layout"], choice.size)
            yield choice, _Now(costs[key].cost, costs[key].executions, spread)


def _spread(layout: AnyLayout, size: int) -> int:
    counts, blocks = layout.effective("sg_layout"), layout.effective("sg_data")
    if not counts or not blocks:
        return 1
    # A grid that is larger than its tile wraps around.
    return min(prod(counts), max(size // prod(blocks), 1))


def _waste(kernel: Kernel, now: dict[Choice, _Now], report: KernelReport) -> int:
    moves = sum(entry.cost for entry in report.conversions if entry.kind != "regroup")
    lines = {entry.line for entry in report.reductions if entry.slm_bytes}
    moves += sum(e.cost for e in report.costs if e.line in lines and e.op.endswith("reduction"))
    added = (entry for entry in report.costs if entry.op != "gpu.barrier")
    moves += sum(entry.cost for entry in added if entry.value in ("barrier", "last resort"))
    idle = 0.0
    for choice, found in now.items():
        setting = choice.setting
        possible = gcd(setting.subgroups, choice.size) if setting.level == "workgroup" else 1
        if found.spread < min(possible, choice.size // LANES) and not _is_shared(kernel, choice):
            idle = max(idle, 1 - found.spread / possible)
    return moves + int(idle * (report.cost or 0))


def _is_shared(kernel: Kernel, choice: Choice) -> bool:
    """Several subgroups need the same part of a product's operand, and of what is broadcast."""
    if not choice.op.results or (choice.access and None in choice.access.dims):
        return bool(choice.op.results)
    return choice.op in kernel.analysis(_feeding_shared)


def _feeding_shared(kernel: Kernel) -> set[Op]:
    """The ops whose results get to a product or a broadcast, and are not reduced on the way."""
    sources = {op: [value.op for value in op.operands if value.op] for op in kernel.ops}
    for op in kernel.ops:
        if op.parent and op.name in ("scf.yield", "scf.condition"):
            sources[op.parent].append(op)
    sources = {op: before for op, before in sources.items() if "reduction" not in op.name}
    return reached(sources, (x for op in kernel.ops if op.name in _SHARING for x in sources[op]))


def _folds(picks: Picks) -> Iterator[Picks]:
    """In a subgroup's kernel slices are legal, but loading them is cheaper if they leave a rest."""
    changes: dict[Choice, Pick] = {}
    for load in (choice for choice in picks if choice.access and choice.access.op is choice.op):
        parts = [c for c in picks if c is not load and c.access and c.access.op is load.op]
        if sum(part.size for part in parts) < load.size:
            waiting = (part for part in parts if picks[part].form is Form.WRITTEN)
            changes |= {p: Pick(p.forms[1], cheaper=True) for p in waiting if p.forms[1:]}
    if changes:
        yield changes
