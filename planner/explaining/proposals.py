"""Changes that may give a request a plan. None may change what the kernel computes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from xeplan.models import limits
from xeplan.models.chips import CHIPS, GRF_OPTIONS
from xeplan.models.compilers import COMPILERS, DEFAULT_LLVM, Compiler
from xeplan.models.layout import LANES, dimensions
from xeplan.models.numbers import divisors
from xeplan.models.report import Cause
from xeplan.planner.analysis.setting import addresses_vary, layouts_in
from xeplan.planner.attempt import Attempt
from xeplan.planner.explaining.nearest import nearest_layouts
from xeplan.planner.explaining.resizing import can_resize, resized, with_extent
from xeplan.planner.formulate.encoding import Fact
from xeplan.planner.formulate.naming import qualified
from xeplan.planner.job import Job
from xeplan.planner.network.network import Pin
from xeplan.planner.pipeline import attempt
from xeplan.solvers.conflicts import least_hitting_set
from xeplan.solvers.deadline import Deadline

# Rules that another number of subgroups may keep.
_COUNTED = (
    *("layout.enough_subgroups", "race.", "range.", "llvm22."),
    *("target.scalar_reduction", "target.cross_subgroup"),
)


@dataclass(frozen=True)
class Proposal:
    kind: str
    message: str
    changes: dict[str, Any]
    kernel: str | None = None
    tested: bool = True


# Of each group, only the first that works is offered.
_Groups = Iterator[Iterable[Proposal]]


def for_conflict(failed: Attempt, deadline: Deadline) -> _Groups:
    job, conflict = failed.job, failed.solved.conflict
    pins = {fact.pin[1].name: fact for fact in conflict if fact.pin}
    yield from (_repin(job, fact, deadline) for fact in pins.values())
    yield _drop(failed, deadline)
    yield _rewrite(job, conflict)
    yield _allow(job, conflict, deadline)
    for propose in (_recount, _reshape, _rechip, _relevel):
        yield propose(job, conflict)
    yield from ([_retarget(other)] for other in _other_compilers(job, tested=True))


def for_untested(failed: Attempt) -> _Groups:
    """Changes to a compiler that nobody has run."""
    job, rules = failed.job, {fact.rule for fact in failed.solved.conflict}
    yield from ([_retarget(other)] for other in _other_compilers(job, tested=False))
    patterns = job.setting.compiler.lane_patterns
    if "conversion.lowers" in rules and patterns and "donor scheme" not in patterns:
        message = "if your compiler carries the whole donor scheme, pass `--donor-scheme`"
        yield [Proposal("target", message, {"donor_scheme": True}, tested=False)]


def for_obstacles(job: Job, causes: list[Cause]) -> _Groups:
    chip, subgroups = job.setting.chip, job.setting.subgroups
    if not any(cause.rule.startswith("launch.") for cause in causes):
        yield _rewrite(job, [])
        return
    if all(cause.rule != "launch.registers" for cause in causes):
        message = "plan for the size that the file gives: leave out `--subgroups`"
        yield [Proposal("subgroups", message, {"subgroups": None})]
        return
    grf = max(grf for grf in GRF_OPTIONS if subgroups <= chip.most_subgroups(grf))
    yield [Proposal("registers", f"use {grf} registers: pass `--grf {grf}`", {"grf": grf})]
    most = chip.most_subgroups(job.setting.grf)
    yield (_with_count(job, n) for n in sorted({most, *divisors(subgroups)})[::-1] if n <= most)


def without(job: Job, pins: Iterable[Pin]) -> dict[str, Any]:
    """The changes to a request that drop these pins."""
    asked = {pin.name for pin in pins if pin.origin == "request"}
    written = [_own_name(job, pin) for pin in pins if pin.origin == "file"]
    kept = {name: layout for name, layout in job.request.pins.items() if name not in asked}
    return {"pins": kept, "unpin": tuple(dict.fromkeys([*job.request.unpin, *written]))}


def _own_name(job: Job, pin: Pin) -> str:
    """A layout of the file is changed only in its own kernel."""
    if pin.origin == "request":
        return pin.name
    return qualified(job.source.kernels, job.original, pin.name)


def _unpinning(job: Job, pins: Iterable[Pin]) -> str:
    return " ".join(f"--unpin '{_own_name(job, pin)}'" for pin in pins)


def _described(pin: Pin) -> str:
    if pin.origin == "request":
        return f"the pin on `{pin.name}`"
    if pin.name.startswith("line:"):
        return f"the layout on line {pin.name.removeprefix('line:').partition(':')[0]}"
    return f"the layout of `{pin.name}`"


def _repin(job: Job, fact: Fact, deadline: Deadline) -> Iterator[Proposal]:
    assert fact.pin and fact.node
    pin = fact.pin[1]
    changes = without(job, [pin])
    for layout in nearest_layouts(job.asking(**changes), fact, deadline):
        pins = {**changes["pins"], _own_name(job, pin): str(layout)}
        message = f"change {_described(pin)} to {layout}, the nearest layout that works"
        yield Proposal("layout", message, {**changes, "pins": pins})


def _drop(failed: Attempt, deadline: Deadline) -> Iterator[Proposal]:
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
        solved = attempt(freed, deadline.share(0.5)).solved
        conflict = solved.conflict
        if solved.found:
            message = "drop " + " and ".join(map(_described, dropped))
            if written := [pin for pin in dropped if pin.origin == "file"]:
                message += f", or pass `{_unpinning(job, written)}`"
            yield Proposal("pins", message, without(job, dropped))


def replan(failed: Attempt) -> Iterator[Proposal]:
    if any(fact.pin and fact.pin[1].origin == "file" for fact in failed.solved.conflict):
        yield Proposal("replan", "drop all the file's layouts: `--replan`", {"replan": True})


def _rewrite(job: Job, conflict: list[Fact]) -> Iterator[Proposal]:
    """Let ops be rewritten: all, or the pinned ones that are at fault whatever their layouts."""
    if not job.request.rewrite:
        message = "let `xeplan plan` rewrite the ops at fault, as it does without `--no-rewrite`"
        yield Proposal("rewrite", message, {"rewrite": True})
    if any(fact.pin for fact in conflict):
        return
    nodes = (fact.node for fact in conflict if fact.node)
    if pins := list({pin.name: pin for node in nodes for _, pin in node.pins}.values()):
        changes = without(job, pins) | {"rewrite": True}
        flags = _unpinning(job, pins)
        message = f"a pinned op is never rewritten, so let `xeplan plan` do that: pass `{flags}`"
        yield Proposal("rewrite", message, changes)


def _allow(job: Job, conflict: list[Fact], deadline: Deadline) -> Iterator[Proposal]:
    forbid, rules = job.request.forbid, {fact.rule for fact in conflict}
    for kind in sorted(forbid):
        if f"forbid.{kind}" in rules:
            name = "SLM" if kind == "slm" else kind
            message = f"allow {name} conversions: take `{kind}` out of `--forbid`"
            yield Proposal("conversion", message, {"forbid": forbid - {kind}})
    if len(forbid) > 1 and any(rule.startswith("forbid") for rule in rules):
        yield Proposal(
            "conversion", "allow all conversions: drop `--forbid`", {"forbid": frozenset()}
        )
    # A workgroup that asks for more SLM than its chip has cannot be launched.
    most = job.setting.chip.slm_bytes
    if "budget.slm" in rules and job.setting.slm_bytes < most:
        roomy = attempt(job.asking(slm_bytes=most), deadline.share(0.5), explain=False)
        if size := roomy.report.slm_bytes:
            message = f"let it use more of the chip's SLM: pass `--slm-bytes {size}`"
            yield Proposal("budget", message, {"slm_bytes": size})


def _recount(job: Job, conflict: list[Fact]) -> Iterator[Proposal]:
    now = job.setting.subgroups
    pinned = [fact.pin[1].layout.owners("sg") for fact in conflict if fact.pin]
    needed = max(pinned, default=0)
    if job.setting.level == "subgroup" or not (
        needed > now or any(fact.rule.startswith(_COUNTED) for fact in conflict)
    ):
        return
    sizes = [fact.node.names[0].type.size for fact in conflict if fact.node]
    counts = {n for size in sizes for n in divisors(size) if needed <= n <= limits.SUBGROUPS}
    for count in sorted((counts | {needed}) - {0, now}, key=lambda n: (abs(n - now), n)):
        if count <= limits.SUBGROUPS:
            yield _with_count(job, count)


def _with_count(job: Job, count: int) -> Proposal:
    message = f"use {count} {'subgroup' if count == 1 else 'subgroups'}: pass `--subgroups {count}`"
    if job.launches and all(launch.threads for launch in job.launches):
        message += ", which changes the launch too"
    else:
        message += f" and launch {count * LANES} work-items"
    return Proposal("subgroups", message, {"subgroups": count})


def _reshape(job: Job, conflict: list[Fact]) -> Iterator[Proposal]:
    pinned = any(fact.pin for fact in conflict)
    if pinned or not any(fact.rule.startswith("layout.") for fact in conflict):
        return
    shapes = [shape for fact in conflict if fact.node for shape in fact.node.rule.shapes]
    options = set()
    for extent in {extent for shape in shapes for extent in shape if extent > 1}:
        for step in (8, 16, 32, 16 * job.setting.subgroups):
            if extent % step:
                below = extent // step * step
                options |= {(extent, size) for size in (below, below + step) if size}
    for extent, size in sorted(options, key=lambda x: (abs(x[1] - x[0]), -x[1], x[0])):
        if can_resize(job, extent, size):
            shape = next(shape for shape in shapes if extent in shape)
            message = (
                f"make the tile {dimensions(with_extent(shape, extent, size))} in place of "
                f"{dimensions(shape)}, and adjust offsets, loops and the launch to cover the same "
                "elements; only its buffer's edge cuts a tile short"
            )
            yield Proposal("shape", message, {}, resized(job, extent, size))


def _rechip(job: Job, conflict: list[Fact]) -> Iterator[Proposal]:
    if any(fact.rule == "dpas.chip" for fact in conflict):
        for name in (name for name, chip in CHIPS.items() if chip.dpas_mx):
            message = f"if the kernel is to run on {name}, pass `--chip {name}`"
            yield Proposal("target", message, {"chip": name})


def _relevel(job: Job, conflict: list[Fact]) -> Iterator[Proposal]:
    """Offsets that depend on an id mean that tiles are a subgroup's, and others, a workgroup's."""
    own_tiles = addresses_vary(job.original)
    if job.setting.level == "workgroup" and (own_tiles or job.setting.subgroups == 1):
        message = "plan each tile for one subgroup: `--level subgroup`"
        yield Proposal("level", message, {"level": "subgroup"})
    shared = any(fact.pin and fact.pin[1].layout.owners("sg") > 1 for fact in conflict)
    if job.setting.level == "subgroup" and shared and not own_tiles:
        message = "plan a workgroup kernel: `--level workgroup`"
        yield Proposal("level", message, {"level": "workgroup"})


def _other_compilers(job: Job, tested: bool) -> list[Compiler]:
    """The default first."""
    own = job.setting.compiler.name
    found = [other for other in COMPILERS.values() if other.tested == tested and other.name != own]
    return sorted(found, key=lambda other: other.name != DEFAULT_LLVM)


def _title(compiler: Compiler) -> str:
    return compiler.title if compiler.tested else f"{compiler.title}, which is untested"


def _retarget(compiler: Compiler) -> Proposal:
    message = f"plan for {_title(compiler)}: `--llvm {compiler.name}`"
    return Proposal("target", message, {"llvm": compiler.name}, tested=compiler.tested)


def start_over(job: Job, tested: bool) -> Iterator[Proposal]:
    if not (job.request.pins or layouts_in(job.kernel) or job.request.forbid):
        return
    free = {"pins": {}, "replan": True, "forbid": frozenset()}
    rest = "without `--pin` or `--forbid`"
    if tested:
        yield Proposal("replan", f"start over: `--replan`, {rest}", free)
    for other in _other_compilers(job, tested):
        message = f"start over for {_title(other)}: `--replan --llvm {other.name}`, {rest}"
        yield Proposal("target", message, free | {"llvm": other.name}, tested=tested)
