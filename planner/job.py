"""One kernel of a file under one request: what the pipeline is given."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.kernel import Kernel
from xeplan.models.lazy import cached_property
from xeplan.models.memo import Memo
from xeplan.models.report import Cause, KernelReport
from xeplan.models.request import Request, Setting
from xeplan.planner.analysis.launch import Resize
from xeplan.planner.analysis.obstacles import obstacles
from xeplan.planner.analysis.setting import settle
from xeplan.planner.formulate.naming import require_places, shared_names
from xeplan.planner.formulate.pins import Requested
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.program import Program, selected, source_of
from xeplan.planner.mlir.reader import Failure, Source
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.transforms.accesses.forms import Choice, choices_of
from xeplan.planner.transforms.accesses.rewriting import Picks, first_picks
from xeplan.planner.transforms.carried_memrefs import without_carried_memrefs
from xeplan.planner.transforms.descriptors import (
    with_offsets_at_accesses,
    without_carried_descriptors,
)
from xeplan.planner.transforms.exchanges import Exchanges, with_exchanges
from xeplan.planner.transforms.masks import without_masks
from xeplan.planner.transforms.memory_spaces import with_numbered_slm, with_static_slm
from xeplan.planner.transforms.points import without_points
from xeplan.planner.transforms.prepare import prepare
from xeplan.planner.transforms.strip import as_given

# They settle what memory an access is made on, and so come before its form is chosen.
_FOR_LLVM_24 = (
    *(with_numbered_slm, with_static_slm, with_offsets_at_accesses),
    *(without_carried_descriptors, without_carried_memrefs),
)


@dataclass(frozen=True, eq=False)
class Job:
    """One kernel of a program, under one request."""

    program: Program
    index: int
    request: Request
    # What the user must be told of the request.
    warnings: tuple[Diagnostic, ...] = ()
    # The tables and prices, which all jobs of one command share.
    memo: Memo = field(default_factory=Memo)
    # The form of each access, once that is chosen.
    picks: Picks | None = None
    # Likewise the values that go through SLM, where the compiler's conversions do not serve.
    exchanges: Exchanges | None = None

    @property
    def source(self) -> Source:
        return source_of(self.program)

    @property
    def given(self) -> Kernel:
        """The kernel with the layouts that are to be kept."""
        kernel = as_given(self.original, self.request.replan).analysis(without_points)
        if not self.request.rewrite:
            return kernel
        for transform in _FOR_LLVM_24 if self.request.compiler.propagates_layouts else ():
            kernel = kernel.analysis(transform)
        return kernel.analysis(without_masks)

    @property
    def obstacles(self) -> list[Cause]:
        """Why there is no plan, where that is known without a search."""
        return self.resize.obstacles() or obstacles(self.given, self.setting)

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel after the transforms that it needs whatever its layouts."""
        picks = first_picks(self.choices) if self.picks is None else self.picks
        kernel = prepare(self.given, self.setting, picks, self.requested(self.given).holds)
        return with_exchanges(kernel, self.setting, self.exchanges) if self.exchanges else kernel

    @cached_property
    def choices(self) -> list[Choice]:
        """The accesses that may be rewritten."""
        if not self.setting.rewrite:
            return []
        return choices_of(self.given, self.setting, self.requested(self.given).holds)

    @property
    def original(self) -> Kernel:
        """The kernel as the file has it."""
        return source_of(self.program).kernels[self.index]

    @property
    def launches(self) -> list[Launch]:
        return source_of(self.program).launches[self.original]

    @property
    def resize(self) -> Resize:
        return Resize(self.original, self.setting, self.launches)

    def requested(self, kernel: Kernel | None = None) -> Requested:
        return Requested(
            kernel or self.kernel, self.request, syntax_of(self.original.function).scope
        )

    @cached_property
    def settled(self) -> tuple[Setting, list[Diagnostic]]:
        # The level is found from the layouts before `--replan` drops them.
        return settle(
            self.original, self.request, self.requested(self.given).layouts, self.launches
        )

    @property
    def setting(self) -> Setting:
        return self.settled[0]

    def formed(self, picks: Picks | None) -> Job:
        """The same job with its accesses in these forms."""
        if picks is self.picks:
            return self
        other = replace(self, picks=picks)
        other.__dict__["settled"] = self.settled
        return other

    def asking(self, **changes: Any) -> Job:
        """The same kernel, at the same level and subgroup count unless these change too."""
        kept = {"level": self.setting.level, "subgroups": self.setting.subgroups}
        request = self.request.model_copy(update=kept | changes)
        return Job(self.program, self.index, request, memo=self.memo)

    def report(self, **keys: Any) -> KernelReport:
        setting, kernel = self.setting, self.original
        notes = [*self.warnings, *self.settled[1], *keys.pop("diagnostics", ())]
        return KernelReport(
            file=kernel.file,
            name=kernel.name,
            symbol=kernel.symbol,
            line=kernel.function.line,
            target=setting.compiler.name,
            chip=setting.chip.name,
            level=setting.level,
            subgroups=setting.subgroups,
            grf=setting.grf,
            diagnostics=notes,
            **keys,
        )


def jobs_of(program: Program, request: Request) -> tuple[list[Job], list[KernelReport]]:
    """A job for each kernel that can be planned at all, and a report for each that cannot."""
    whole, program = program, selected(program, request.kernel)
    require_places(whole, program, request)
    source = source_of(program)
    kernels = [as_given(kernel, request.replan) for kernel in source.kernels]
    failures, shared = list(source.failures), shared_names(kernels, request)
    jobs, memo = [], Memo()
    for index, kernel in enumerate(source.kernels):
        try:
            job = Job(program, index, request, tuple(shared.get(index, ())), memo)
            _ = job.setting  # raises InputError
            jobs.append(job)
        except InputError as error:
            if not error.file:
                raise InputError(error.diagnostic.message, program.name) from None
            failures.append(Failure(kernel.name, error, kernel.symbol))
    return jobs, [failed(program.name, failure) for failure in failures]


def failed(file: str, failure: Failure) -> KernelReport:
    name, symbol, fault = failure.name, failure.symbol, failure.error.diagnostic
    return KernelReport(
        file=file, name=name, symbol=symbol, line=fault.line, status="error", diagnostics=[fault]
    )
