"""The verdict on a kernel: lower it, count its messages, and simulate it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Container
from dataclasses import dataclass
from importlib.util import find_spec
from math import prod

from xeplan.models import limits
from xeplan.models.chips import CHIPS, Chip
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES
from xeplan.models.report import Messages, Verdict, Verification
from xeplan.models.request import Level, Request
from xeplan.planner.toolchain import messages
from xeplan.planner.toolchain.errors import Fault, NotLowered, NotSimulated
from xeplan.planner.toolchain.finding import find_tool
from xeplan.planner.toolchain.ir import IrOp
from xeplan.planner.toolchain.kernels import CompiledKernel, Section, sections
from xeplan.planner.toolchain.lowering import lower
from xeplan.planner.toolchain.references import without_layouts
from xeplan.planner.toolchain.tool import TIMEOUT


@dataclass(frozen=True)
class Launched:
    """A kernel with all that the request and the file say of how it runs."""

    kernel: CompiledKernel
    chip: Chip
    level: Level
    block: tuple[int, ...]

    @property
    def subgroups(self) -> int:
        return -(-prod(self.block) // LANES)


@dataclass(frozen=True)
class Lowered:
    code: IrOp
    messages: Messages
    # False if a loop's trip count was assumed.
    exact: bool


class Judge:
    """Raises ToolError, here or later, if there is no compiler or it rejects a flag."""

    def __init__(
        self,
        request: Request,
        verify_with: str | os.PathLike[str] | None = None,
        *,
        spirv: bool = False,
        timeout: float = TIMEOUT,
    ) -> None:
        self.request, self.tool = request, find_tool(request.compiler, verify_with)
        self._spirv, self._timeout = spirv, timeout

    def read(self, section: str, planned: Container[str] = ()) -> list[CompiledKernel]:
        """The kernels of one `// -----` part of a file. Raises NotLowered."""
        return Section(section, self.tool, self._timeout, planned).kernels

    def kernels(self, text: str) -> list[CompiledKernel]:
        """The kernels of a whole file. Raises NotLowered."""
        return [kernel for section in sections(text) for kernel in self.read(section)]

    def references(self, section: str) -> list[CompiledKernel]:
        """Like `read`, for a text whose layouts and spellings do not matter."""
        try:
            return self.read(section)
        except NotLowered:
            return self.read(without_layouts(section))

    def launched(
        self, kernel: CompiledKernel, level: Level | None = None, subgroups: int | None = None
    ) -> Launched:
        """`level` and `subgroups` are those of a plan. Raises InputError if the size is unknown."""
        request = self.request
        level = level or request.level or kernel.level(request.subgroups)
        block = kernel.block_size(subgroups or request.subgroups)
        if not block and level == "workgroup":
            raise InputError(
                f"cannot tell how many subgroups run `{kernel.symbol}`: pass `--subgroups N`, or "
                "give it a `known_block_size`"
            )
        launched = Launched(kernel, self._chip(kernel), level, block or (LANES, 1, 1))
        if not subgroups and request.subgroups not in (None, launched.subgroups):
            raise InputError(
                f"`--subgroups` is {request.subgroups}, but `{kernel.symbol}` is launched with "
                f"{launched.subgroups}"
            )
        return launched

    def _chip(self, kernel: CompiledKernel) -> Chip:
        if isinstance(self.request.chip, Chip):
            return self.request.chip
        name = self.request.chip or kernel.chip or "bmg"
        if name.lower() not in CHIPS:
            raise InputError(f"unknown chip `{name}`; xeplan knows {', '.join(CHIPS)}")
        return CHIPS[name.lower()]

    def lower(self, launched: Launched) -> Lowered:
        """Only lower and count. Raises NotLowered."""
        code = lower(
            *(launched.kernel, self.tool, self.request.compiler, launched.level, launched.chip),
            spirv=self._spirv,
            timeout=self._timeout,
        )
        return Lowered(code, *messages.count(code, self.request.trip_count))

    def verify(
        self, launched: Launched, reference: CompiledKernel | str | None = None
    ) -> Verification:
        """Compare with `reference`, or else with itself. A string says why there is none."""
        try:
            lowered = self.lower(launched)
        except NotLowered as error:
            return self.verdict("not_lowered", str(error))
        try:
            self._require_within_limits(launched, lowered.code)
            detail = self._simulate(launched, lowered.code, reference or launched.kernel)
        except Fault as fault:
            return self.verdict("wrong", str(fault), lowered)
        except NotSimulated as reason:
            return self.verdict("not_simulated", str(reason), lowered)
        return self.verdict("right", detail, lowered)

    def verdict(
        self, verdict: Verdict, detail: str, lowered: Lowered | None = None
    ) -> Verification:
        return Verification(
            verdict=verdict,
            detail=re.sub(r"\s+", " ", detail),
            compiler=self.tool.name,
            messages=lowered.messages if lowered else None,
            counts_exact=lowered.exact if lowered else True,
        )

    def _require_within_limits(self, launched: Launched, code: IrOp) -> None:
        chip = launched.chip
        if launched.subgroups > limits.SUBGROUPS:
            raise Fault(f"a workgroup has at most {limits.SUBGROUPS} subgroups, and this has more")
        messages.require_known_shapes(code, chip)
        used = messages.slm_bytes(code)
        if used > (most := max(chip.slm_bytes, self.request.slm_bytes or 0)):
            raise Fault(f"the code takes {used:,} bytes of SLM, and {chip.name} has {most:,}")

    def _simulate(self, launched: Launched, code: IrOp, reference: CompiledKernel | str) -> str:
        if isinstance(reference, str):
            raise NotSimulated(reference)
        if not find_spec("ml_dtypes"):
            raise NotSimulated("the simulator needs `ml_dtypes`, which is in xeplan's extra `llvm`")
        from xeplan.planner.toolchain.simulator.comparison import compare

        deadline = time.monotonic() + self._timeout
        return compare(reference, code, launched.level, launched.chip, launched.block, deadline)
