"""Changes that give an unsatisfiable request a plan. Each is planned and checked first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from xeplan.models import limits
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES
from xeplan.models.report import Fix
from xeplan.planner.analysis.setting import layouts_in
from xeplan.planner.explaining.nearest import nearest_layouts, resized
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.formulate.pins import Pin
from xeplan.planner.mlir.edits import Editor
from xeplan.planner.mlir.program import parse, source_of
from xeplan.planner.pipeline import Attempt, Job, attempt, write_checked
from xeplan.planner.search.solve import solve
from xeplan.planner.search.space import divisors
from xeplan.solvers.conflicts import least_hitting_set
from xeplan.solvers.problem import Deadline

# How many proposals of one kind are tried before giving it up.
_TRIES = 6


@dataclass(frozen=True)
class _Proposal:
    kind: str
    message: str
    changes: dict[str, Any]
    kernel: str | None = None


def fixes_for(failed: Attempt, deadline: Deadline) -> list[Fix]:
    job, conflict = failed.job, failed.solved.conflict
    pins = {fact.pin[1].name: fact for fact in conflict if fact.pin}
    groups: list[Iterable[_Proposal]] = [_repin(job, fact, deadline) for fact in pins.values()]
    groups += [_drop(failed, deadline)]
    groups += [
        _allow(job, conflict),
        _part(job, conflict),
        _recount(job, conflict),
        _reshape(job, conflict),
    ]
    groups += [[proposal] for proposal in _retarget(job, conflict)]
    fixes = [fix for group in groups for fix in _first(job, group, deadline)]
    fixes += _replan(job, conflict, fixes, deadline)
    return fixes or _first(job, _start_over(job), deadline)


def _first(job: Job, proposals: Iterable[_Proposal], deadline: Deadline) -> list[Fix]:
    tried = (_prove(job, p, deadline) for p in islice(proposals, _TRIES) if deadline.left)
    return list(islice(filter(None, tried), 1))


def _prove(job: Job, proposal: _Proposal, deadline: Deadline) -> Fix | None:
    try:
        changed = job.asking(**proposal.changes)
        if proposal.kernel is not None:
            program = parse(proposal.kernel, job.program.name)
            changed = Job(program, job.index, changed.request)
            if len(changed.source.kernels) != len(job.source.kernels):
                return None
        # Dropping pins was shown to work by a full solve, perhaps outside the usual candidates.
        result = attempt(changed, deadline.share(0.5), prove=proposal.kind == "pins")
    except InputError:
        return None
    if write_checked([result]) is None:
        return None
    request = {
        k: sorted(v) if isinstance(v, frozenset | tuple) else v for k, v in proposal.changes.items()
    }
    risky = any(entry.value == "last resort" for entry in result.report.costs)
    caveat = ", as it needs a lowering that may fail" * risky
    return Fix(
        message=f"{proposal.message} (cost {result.report.cost:,}{caveat})",
        kind=proposal.kind,
        cost=result.report.cost,
        request=request,
        kernel=proposal.kernel,
    )


def without(job: Job, pins: Iterable[Pin]) -> dict[str, Any]:
    """The changes to a request that drop these pins."""
    asked = {pin.name for pin in pins if pin.origin == "request"}
    written = [pin.name for pin in pins if pin.origin == "file"]
    kept = {name: layout for name, layout in job.request.pins.items() if name not in asked}
    return {"pins": kept, "unpin": tuple(dict.fromkeys([*job.request.unpin, *written]))}


def _written(pin: Pin) -> str:
    if pin.name.startswith("line:"):
        return f"the layout on line {pin.name.removeprefix('line:').partition(':')[0]}"
    return f"the layout of `{pin.name}`"


def _repin(job: Job, fact: Fact, deadline: Deadline) -> Iterator[_Proposal]:
    assert fact.pin and fact.node
    pin = fact.pin[1]
    changes = without(job, [pin])
    for layout in nearest_layouts(job.asking(**changes), fact, deadline):
        pins = {**changes["pins"], pin.name: str(layout)}
        what = f"the pin on `{pin.name}`"
        what = what if pin.origin == "request" else _written(pin)
        message = f"change {what} to {layout}, the nearest layout that works"
        yield _Proposal("layout", message, {**changes, "pins": pins})


def _drop(failed: Attempt, deadline: Deadline) -> Iterator[_Proposal]:
    """The fewest pins that meet every conflict. Each try that fails shows one more conflict."""
    job, conflict = failed.job, failed.solved.conflict
    pins: dict[tuple[Any, str], Pin] = {}
    conflicts: list[set[tuple[Any, str]]] = []
    while named := {(f.pin[1].origin, f.pin[1].name): f.pin[1] for f in conflict if f.pin}:
        if set(named) in conflicts:
            break
        pins |= named
        conflicts.append(set(named))
        dropped = [pins[key] for key in least_hitting_set(conflicts)]
        freed = job.asking(**without(job, dropped))
        solved = solve(freed.kernel, freed.setting, freed.requested(), deadline.share(0.5))
        conflict = solved.conflict
        if solved.found:
            message = "drop " + " and ".join(
                f"the pin on `{pin.name}`" if pin.origin == "request" else _written(pin)
                for pin in dropped
            )
            written = " ".join(f"--unpin '{pin.name}'" for pin in dropped if pin.origin == "file")
            yield _Proposal(
                "pins", message + f", or pass `{written}`" * bool(written), without(job, dropped)
            )


def _replan(job: Job, conflict: list[Fact], fixes: list[Fix], deadline: Deadline) -> list[Fix]:
    """Offered unless keeping more of the file's layouts, and all the request's, is as cheap."""
    written = any(fact.pin and fact.pin[1].origin == "file" for fact in conflict)
    proposal = _Proposal("replan", "drop all the file's layouts: `--replan`", {"replan": True})
    fix = next(iter(_first(job, [proposal] * written, deadline)), None)
    unpinned = [f.cost for f in fixes if f.kind == "pins" and f.request["pins"] == job.request.pins]
    return [fix] if fix and all((fix.cost or 0) < (cost or 0) for cost in unpinned) else []


def _allow(job: Job, conflict: list[Fact]) -> Iterator[_Proposal]:
    forbid, rules = job.request.forbid, {fact.rule for fact in conflict}
    for kind in sorted(forbid):
        if f"forbid.{kind}" in rules:
            name = "SLM" if kind == "slm" else kind
            message = f"allow {name} conversions: take `{kind}` out of `--forbid`"
            yield _Proposal("conversion", message, {"forbid": forbid - {kind}})
    if len(forbid) > 1 and any(rule.startswith("forbid") for rule in rules):
        yield _Proposal(
            "conversion", "allow all conversions: drop `--forbid`", {"forbid": frozenset()}
        )
    if "budget.slm" in rules:
        most = max(job.setting.chip.slm_bytes, job.setting.slm_bytes) * 2
        free = attempt(
            job.asking(slm_bytes=most), Deadline(job.request.time_limit / 4), prove=False
        )
        if size := free.report.slm_bytes:
            message = f"if the device has that much SLM, pass `--slm-bytes {size}`"
            yield _Proposal("budget", message, {"slm_bytes": size})


def _part(job: Job, conflict: list[Fact]) -> Iterator[_Proposal]:
    source = source_of(job.program)
    for fact in (fact for fact in conflict if fact.rule == "race.same_subgroup"):
        editor = Editor(source, None)
        at = source.text.offset(fact.op.line, fact.op.column)
        editor.loose.append(editor.lines_before(at, ["gpu.barrier"]))
        # A new line would move the places that the request names by line.
        if not any(name.startswith("line:") for name in (*job.request.pins, *job.request.unpin)):
            message = f"put a `gpu.barrier` before line {fact.op.line}"
            yield _Proposal("barrier", message, {}, editor.render()[0])


def _recount(job: Job, conflict: list[Fact]) -> Iterator[_Proposal]:
    now = job.setting.subgroups
    counted = ("layout.enough_subgroups", "race.", "range.", "main.scalar", "llvm22.")
    pinned = [fact.pin[1].layout.owners("sg") for fact in conflict if fact.pin]
    needed = max(pinned, default=0)
    if job.setting.level == "subgroup" or not (
        needed > now or any(fact.rule.startswith(counted) for fact in conflict)
    ):
        return
    sizes = [fact.node.names[0].type.size for fact in conflict if fact.node]
    counts = {n for size in sizes for n in divisors(size) if needed <= n <= limits.SUBGROUPS}
    for count in sorted((counts | {needed}) - {0, now}, key=lambda n: (abs(n - now), n)):
        if count <= limits.SUBGROUPS:
            message = (
                f"use {count} subgroup{'s' * (count > 1)}: pass `--subgroups {count}` and launch "
                f"{count * LANES} work-items"
            )
            yield _Proposal("subgroups", message, {"subgroups": count})


def _reshape(job: Job, conflict: list[Fact]) -> Iterator[_Proposal]:
    if any(fact.pin for fact in conflict) or not any(
        f.rule.startswith("layout.") for f in conflict
    ):
        return
    shapes = {shape for fact in conflict if fact.node for shape in fact.node.rule.shapes}
    options = []
    for extent in sorted({extent for shape in shapes for extent in shape if extent > 1}):
        for step in (8, 16, 32, 16 * job.setting.subgroups):
            sizes = (extent // step * step, (extent // step + 1) * step)
            options += [
                (abs(size - extent), -size, extent) for size in sizes if extent % step and size
            ]
    for _, size, extent in sorted(set(options)):
        text, before, after = resized(job, conflict, extent, -size)
        message = (
            f"make the tile {after} in place of {before}, and adjust the offsets and the launch "
            "to match"
        )
        yield _Proposal("shape", message, {}, text)


def _start_over(job: Job) -> Iterator[_Proposal]:
    free = {"pins": {}, "replan": True, "forbid": frozenset(), "llvm": "main"}
    if job.request.pins or layouts_in(job.kernel) or job.request.forbid:
        message = "start over for LLVM main: `--replan --llvm main`, without `--pin` or `--forbid`"
        yield _Proposal("target", message, free)


def _retarget(job: Job, conflict: list[Fact]) -> Iterator[_Proposal]:
    rules = {fact.rule for fact in conflict}
    if "dpas.chip" in rules:
        yield _Proposal("target", "plan for a chip that has it: `--chip cri`", {"chip": "cri"})
    if "target.no_pattern" in rules and job.setting.level == "workgroup":
        message = "if each subgroup is meant to run the whole kernel, pass `--level subgroup`"
        yield _Proposal("level", message, {"level": "subgroup"})
    if job.setting.level == "subgroup" and any(
        f.pin and f.pin[1].layout.owners("sg") > 1 for f in conflict
    ):
        yield _Proposal(
            "level", "plan a workgroup kernel: `--level workgroup`", {"level": "workgroup"}
        )
    other = "22" if job.request.llvm == "main" else "main"
    yield _Proposal("target", f"plan for LLVM {other}: `--llvm {other}`", {"llvm": other})
    if other == "22" and "conversion.lowers" in rules and not job.request.donor_scheme:
        message = "if your compiler carries the whole donor scheme, pass `--donor-scheme`"
        yield _Proposal("target", message, {"donor_scheme": True})
