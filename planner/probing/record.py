"""What the probes found: as a `Compiler`, as a file, and as text for a person."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xeplan.models.compilers import CAUTIOUS, MEASURED, Compiler
from xeplan.planner.report.text import printable

_LLVM_24 = Compiler()
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Finding:
    # A field of `Compiler`.
    fact: str
    # For a fact that is a set, the member that was asked for.
    member: str | None
    # None if it could not be judged.
    value: bool | None
    why: str

    def in_record(self, compiler: Compiler) -> Any:
        found = getattr(compiler, self.fact)
        return self.member in found if self.member else found


@dataclass(frozen=True)
class Probed:
    """The answer of `probe`."""

    # The package of the bindings, or the path of the `mlir-opt`.
    tool: str
    findings: tuple[Finding, ...]

    @property
    def compiler(self) -> Compiler:
        """A fact that could not be judged has its safe value."""
        facts: dict[str, Any] = dict(CAUTIOUS)
        for one in self.findings:
            if one.value is None:
                continue
            if one.member is None:
                facts[one.fact] = one.value
            elif one.value:
                facts[one.fact] |= {one.member}
            else:
                facts[one.fact] -= {one.member}
        return Compiler(**facts)

    @property
    def differences(self) -> list[Finding]:
        """What was measured to be otherwise than on LLVM 24."""
        return [one for one in self.findings if one.value not in (None, one.in_record(_LLVM_24))]

    @property
    def unjudged(self) -> list[Finding]:
        return [one for one in self.findings if one.value is None]

    @property
    def text(self) -> str:
        """The file for `--llvm`."""
        compiler, open_facts = self.compiler, {one.fact for one in self.unjudged}
        lines = [f"# What {json.dumps(self.tool)} lowers, from `xeplan probe`.", "version = 1", ""]
        for fact in MEASURED:
            remark = "  # not judged, so this is the safe value" if fact in open_facts else ""
            lines.append(f"{fact} = {_toml(getattr(compiler, fact))}{remark}")
        return "".join(f"{line}\n" for line in lines)

    @property
    def summary(self) -> str:
        return printable("".join(f"{line}\n" for line in self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.differences:
            yield f"`{self.tool}` differs from LLVM 24:"
        elif self.unjudged:
            yield f"`{self.tool}` is as LLVM 24 in every fact that could be judged"
        else:
            yield f"`{self.tool}` is as LLVM 24 in every fact"
        for one in self.differences:
            yield f"  {_stated(one, one.value)}, as {_shortened(one.why)}"
        for one in self.unjudged:
            safe = _stated(one, one.in_record(CAUTIOUS))
            yield f"warning: not judged, so {safe}, to be safe: {_shortened(one.why)}"


def _toml(value: bool | frozenset[str]) -> str:
    return json.dumps(value if isinstance(value, bool) else sorted(value))


def _stated(finding: Finding, value: Any) -> str:
    if finding.member:
        return f"{finding.fact} {'has' if value else 'lacks'} `{finding.member}`"
    return f"{finding.fact} = {_toml(value)}"


def _shortened(why: str) -> str:
    return why if len(why) <= _LONGEST_REASON else f"{why[:_LONGEST_REASON]}..."
