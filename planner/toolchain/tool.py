"""A compiler that runs passes on text, always in a process other than ours."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

# Seconds for one run of the compiler, and for the simulation of one kernel.
TIMEOUT = 120


@dataclass(frozen=True)
class Stage:
    """Passes to run on what the stage before left, and how to print the result, in generic form."""

    passes: str = ""
    locations: bool = False
    printed: bool = True
    # Run on a copy, so that the next stage starts where this one did.
    aside: bool = False

    @property
    def pipeline(self) -> str:
        return f"builtin.module({self.passes})"


class Tool(ABC):
    """Make one with `find_tool`, and use it for any number of kernels."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._expanded: dict[str, str] = {}

    @abstractmethod
    def run(self, text: str, stages: Sequence[Stage], timeout: float = TIMEOUT) -> list[str]:
        """What each stage printed. Raises NotLowered, or ToolError if the text is not at fault."""

    @abstractmethod
    def _expand(self, pipeline: str) -> str: ...

    def expand(self, passes: str) -> str:
        """The passes that a named pipeline stands for in this build."""
        if passes not in self._expanded:
            whole = re.sub(r"\n *", "", self._expand(Stage(passes).pipeline).strip())
            self._expanded[passes] = whole.removeprefix("builtin.module(").removesuffix(")")
        return self._expanded[passes]

    def close(self) -> None:  # noqa: B027 (not every tool keeps a process)
        """End any process that it keeps. It can still be used afterwards."""


def reported(diagnostics: str) -> str | None:
    """The compiler's first error as one line, with its place in the text that it was given."""
    for found in re.finditer(r"(?m)^(.*?)(?:\berror|LLVM ERROR): (.*[^:\n])$", diagnostics):
        place = re.search(r'(?:"-"|<stdin>):(\d+):\d+\)?:? ?', found[0])
        message = found[2].replace(place[0], "") if place else found[2]
        where = f" at line {place[1]}" if place else ""
        return f"the compiler reports an error{where}: {message[:300]}"
    return None


def ended(status: int, diagnostics: str) -> str:
    """Why a process that reported no error failed."""
    if re.search(r"bad_alloc|out of memory|MemoryError", diagnostics):
        return "the compiler ran out of memory"
    if status < 0:
        return f"the compiler crashed (signal {-status})"
    said = diagnostics.strip().partition("\n")[0][:300] or "no message"
    return f"the compiler failed (status {status}): {said}"


def timed_out(seconds: float) -> str:
    return f"the compiler timed out after {seconds:g} s"
