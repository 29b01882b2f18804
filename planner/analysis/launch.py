"""Whether a kernel can be launched as its setting asks, and what in the file must change for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xeplan.models.errors import Diagnostic
from xeplan.models.kernel import Kernel, Op
from xeplan.models.layout import LANES
from xeplan.models.report import Cause
from xeplan.models.request import Setting
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.unknown import ATOMICS

BLOCK_SIZE_ATTRIBUTES = ("known_block_size", "gpu.known_block_size")
# Ops whose results tell the shape of the workgroup, or a place in it.
_SIZES_AND_IDS = (
    *("gpu.subgroup_id", "gpu.num_subgroups", "gpu.thread_id", "gpu.global_id", "gpu.block_dim"),
    *("xevm.local_id", "xevm.local_size", "xevm.subgroup_id"),
)
# Ops whose effect depends on how many work-items run them. A callee may hold any of these.
_COUNTING = (*ATOMICS, "gpu.all_reduce", "func.call", "call", "llvm.call")


@dataclass(frozen=True, eq=False)
class Resize:
    """What stands between the workgroup size that a file gives, and the one of a setting."""

    kernel: Kernel
    setting: Setting
    launches: Sequence[Launch]

    @property
    def threads(self) -> int:
        return self.setting.subgroups * LANES

    @property
    def stated(self) -> tuple[int, ...] | None:
        """The kernel's `known_block_size`."""
        attrs = self.kernel.function.attrs
        return next((attrs[name] for name in BLOCK_SIZE_ATTRIBUTES if name in attrs), None)

    @property
    def restates(self) -> bool:
        return self.stated is not None and prod(self.stated) != self.threads

    @property
    def block(self) -> tuple[int, ...]:
        """The shape of the workgroup once it is resized."""
        return self.stated if self.stated and not self.restates else (self.threads, 1, 1)

    @property
    def launched(self) -> tuple[int | None, ...] | None:
        """A shape of the workgroup that the kernel may be told, if its launches allow one."""
        blocks = {self.block if x in self.changed else x.block for x in self.launches if x.threads}
        if len(blocks) > 1 and any(map(self._sees_the_size, self.kernel.ops)):
            return None
        return blocks.pop() if len(blocks) == 1 else self.block

    @property
    def changed(self) -> list[Launch]:
        """The constant launches that have to change."""
        constant = [launch for launch in self.launches if launch.threads]
        if self.restates:
            return [launch for launch in constant if launch.block != self.block]
        # A subgroup's kernel runs in workgroups of any size. Its setting names the largest.
        largest = max((launch.threads or 0 for launch in constant), default=0)
        if self.setting.level == "subgroup" and not self.stated and largest == self.threads:
            return []
        return [launch for launch in constant if launch.threads != self.threads]

    def mismatches(self) -> list[Diagnostic]:
        """An error for each size in the file that is not the setting's."""
        sizes = [f"the launch on line {x.line} has {x.threads}" for x in self.changed]
        if self.restates:
            sizes = [f"its `known_block_size` gives {self.kernel.threads}"]
        lead = f"`{self.kernel.symbol}` is taken to run on {self._wanted}"
        return [self.kernel.function.diagnostic("error", f"{lead}, but {size}") for size in sizes]

    def notes(self) -> Iterator[Diagnostic]:
        """What a plan changed, and what is left for its user to do."""
        tell = self.kernel.function.diagnostic
        for launch in self.changed:
            message = f"the launch on line {launch.line} now has {self._wanted}"
            yield tell("note", f"{message}, in place of {launch.threads}")
        if self.restates and not self.launches:
            message = (
                f"`known_block_size` gave {self.kernel.threads} work-items, and the launch is not "
                f"in this file: the kernel must now be launched with {self._wanted}"
            )
            yield tell("warning", message)
        elif self.restates:
            yield tell("note", f"`known_block_size` now gives {self._wanted}")
        elif self.stated is None and self.setting.level == "workgroup":
            for launch in self._dynamic:
                message = f"the size of the launch on line {launch.line} is no constant"
                yield tell("warning", f"{message}: it must be {self._wanted}")

    def obstacles(self) -> list[Cause]:
        """A reason for which no plan can be launched, if there is one."""
        function, setting = self.kernel.function, self.setting
        most = setting.chip.most_subgroups(setting.grf)
        if setting.subgroups > most:
            message = (
                f"with {setting.grf} registers {setting.chip.name} launches at most {most} "
                f"subgroups in a workgroup, and this kernel has {setting.subgroups}"
            )
            return [cause("launch.registers", function, message, "leave out `--grf`")]
        if not self.restates and not self.changed:
            return []
        if self.restates and self._dynamic:
            message = (
                f"the launch on line {self._dynamic[0].line} cannot be changed from "
                f"{self.kernel.threads} to {self._wanted}, as its size is no constant"
            )
            advice = "change `known_block_size` and what computes the launch's size together"
            return [cause("launch.dynamic", function, message, advice)]
        if op := next(filter(self._sees_the_size, self.kernel.ops), None):
            now = self.kernel.threads if self.restates else self.changed[0].threads
            message = (
                f"the kernel uses `{op.name}`, so with {self._wanted} in place of {now} it may "
                "compute something else"
            )
            advice = "adapt the kernel to the new size, and write that in its launch and in any "
            return [cause("launch.observed", op, message, advice + "`known_block_size`")]
        return []

    @property
    def _dynamic(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch.threads]

    @property
    def _wanted(self) -> str:
        count = self.setting.subgroups
        return f"{self.threads} work-items ({count} {'subgroup' if count == 1 else 'subgroups'})"

    def _sees_the_size(self, op: Op) -> bool:
        if op.name.startswith(_SIZES_AND_IDS):
            return any(self.kernel.uses(value) for value in op.results)
        return op.name in _COUNTING


def cause(rule: str, op: Op, message: str, advice: str) -> Cause:
    return Cause(rule=rule, line=op.line, column=op.column, message=message, advice=advice)
