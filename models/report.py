"""The report: what `--json` prints and what the Python API returns.

Counts are per subgroup and weighted by trip count. Lines are those of the input.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from xeplan.models.base import Frozen
from xeplan.models.errors import Diagnostic, NoPlanError
from xeplan.models.request import Level

Status = Literal["optimal", "feasible", "unsatisfiable", "unknown", "error"]
Kind = Literal["regroup", "lane", "slm"]
Verdict = Literal["right", "wrong", "not_lowered", "not_simulated"]
_EXIT = {"optimal": 0, "feasible": 0, "unsatisfiable": 1, "error": 2, "unknown": 3}


class _Entry(Frozen):
    # A report from a later release may have more keys, and must still open.
    model_config = ConfigDict(extra="ignore")


class Messages(_Entry):
    block_load: int = 0
    block_store: int = 0
    prefetch: int = 0
    mma: int = 0
    gather: int = 0
    scatter: int = 0
    shuffle: int = 0
    slm_load: int = 0
    slm_store: int = 0
    barrier: int = 0


class Anchor(_Entry):
    op: str
    line: int
    # The result, or for an op without one the value or descriptor that it takes.
    value: str
    layouts: dict[str, str]
    array_length: int = 1


class Conversion(_Entry):
    value: str
    line: int
    kind: Kind
    executions: int
    input_layout: str
    target_layout: str
    cost: int = 0
    slm_bytes: int = 0


class Reduction(_Entry):
    value: str
    line: int
    across: Literal["registers", "lanes", "subgroups"]
    # The SLM buffer of a reduction across subgroups.
    slm_shape: tuple[int, ...] | None = None
    slm_bytes: int = 0


class Rewrite(_Entry):
    """An op of the input that the plan writes as other ops."""

    kind: str
    line: int
    message: str


class PlannedValue(_Entry):
    """A vector of the kernel, with the layout in which it is computed."""

    name: str
    line: int
    op: str
    type: str
    layout: str


class OpCost(_Entry):
    op: str
    line: int
    value: str
    executions: int
    cost: int


class Cause(_Entry):
    """One member of a minimal conflict."""

    rule: str
    line: int
    column: int = 1
    message: str
    # What to change in the kernel. Unlike a fix, it was not tried.
    advice: str = ""


class Fix(_Entry):
    """A change that was tried and gives a plan."""

    message: str
    kind: str = ""
    cost: int | None = None
    # The keys of the request to replace.
    request: dict[str, object] = Field(default_factory=dict)
    # The changed kernel, if the fix changes its text.
    kernel: str | None = None
    # False if it plans for a compiler that nobody has run.
    tested: bool = True


class Alternative(_Entry):
    cost: int
    launch_cost: int | None = None
    status: Status = "optimal"
    subgroups: int
    grf: int
    messages: Messages
    anchors: list[Anchor]
    conversions: list[Conversion]
    register_bytes: int
    slm_bytes: int
    # No other alternative is as good in launch cost, registers and SLM, and better in one.
    pareto: bool = False
    igc_option: str | None = None
    diagnostics: list[Diagnostic] = Field(default_factory=list)


class Verification(_Entry):
    """What a real compiler and the simulator made of a kernel."""

    verdict: Verdict
    detail: str = ""
    # The package of the bindings, or the path of the `mlir-opt`.
    compiler: str = ""
    # What the lowered code sends, if it lowered.
    messages: Messages | None = None
    counts_exact: bool = True
    # From `plan` with `verify`: the same for the input as it stands, if that lowers.
    original_messages: Messages | None = None


class KernelReport(_Entry):
    file: str
    name: str
    # `@module::@func`, or empty where a whole file could not be used.
    symbol: str = ""
    line: int = 1
    # The name of the `Compiler` record.
    target: str | None = None
    chip: str | None = None
    level: Level | None = None
    subgroups: int | None = None
    grf: int | None = None
    status: Status
    cost: int | None = None
    lower_bound: int | None = None
    # The whole launch on the whole chip, in modelled cycles. If `workgroups` is None, the grid is
    # not known, and each side of it that is not counts as 1.
    launch_cost: int | None = None
    workgroups: int | None = None
    # With `replan`: the least cost, and the messages, under the file's own layouts.
    original_cost: int | None = None
    original_messages: Messages | None = None
    messages: Messages = Messages()
    counts_exact: bool = True
    slm_bytes: int = 0
    register_bytes: int = 0
    # The option that IGC needs, if the plan counts on more than 128 registers.
    igc_option: str | None = None
    diagnostics: list[Diagnostic] = Field(default_factory=list)
    anchors: list[Anchor] = Field(default_factory=list)
    conversions: list[Conversion] = Field(default_factory=list)
    reductions: list[Reduction] = Field(default_factory=list)
    rewrites: list[Rewrite] = Field(default_factory=list)
    values: list[PlannedValue] = Field(default_factory=list)
    costs: list[OpCost] = Field(default_factory=list)
    conflict: list[Cause] = Field(default_factory=list)
    fixes: list[Fix] = Field(default_factory=list)
    # From `explain`, for a kernel that has a plan.
    reasons: list[Diagnostic] = Field(default_factory=list)
    alternatives: list[Alternative] = Field(default_factory=list)
    verification: Verification | None = None

    @property
    def exit_status(self) -> int:
        """A plan that a compiler fails on keeps its status, but is a fault."""
        if self.verification and self.verification.verdict in ("wrong", "not_lowered"):
            return 1
        return _EXIT[self.status]

    @property
    def needs_last_resort(self) -> bool:
        """If so, `cost` has a weight in it that only ranks plans, and means nothing to a user."""
        return any(entry.value == "last resort" for entry in self.costs)

    @property
    def planned(self) -> bool:
        return self.status in ("optimal", "feasible")


class Report(_Entry):
    version: Literal[1] = 1
    kernels: list[KernelReport]

    @property
    def exit_status(self) -> int:
        """0 done, 1 no plan or a fault, 2 bad input, 3 a limit; the highest of any kernel."""
        return max((kernel.exit_status for kernel in self.kernels), default=0)


class Result(_Entry):
    """What `plan`, `check`, `explain` and `explore` return."""

    report: Report
    # The report as the command line words it, with source excerpts.
    summary: str = ""
    # The planned file, if every kernel in it has a plan.
    text: str | None = None
    # From `explore`: the file with each alternative, in the order of the report.
    alternatives: list[str] = Field(default_factory=list)

    def mlir(self) -> str:
        """The planned file. Raises NoPlanError, with the reason, if there is none."""
        if self.text is None:
            raise NoPlanError(self.summary)
        return self.text
