"""Write kernels back into their file.

A kernel's graph may differ from its text, as transforms add, replace and remove ops. Those
differences and the writer's drafts become edits, and every other byte stays.
"""

from __future__ import annotations

from collections.abc import Iterator

from xeplan.models.kernel import Block, Kernel, Op
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.dictionaries import attribute_edits
from xeplan.planner.mlir.drafts import OpDraft
from xeplan.planner.mlir.edits import (
    Edit,
    apply,
    gap_at,
    indent_at,
    lines_after,
    lines_before,
    removal,
    with_comments,
)
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.mlir.tokens import Text


class Editor:
    """Collects drafts, and turns them into edits of the file."""

    def __init__(self, text: Text, strict_properties: bool) -> None:
        self.text, self.strict = text, strict_properties
        self.drafts: dict[Op, OpDraft] = {}
        # Edits outside the kernels.
        self.loose: list[Edit] = []

    def draft(self, op: Op) -> OpDraft:
        if op not in self.drafts:
            self.drafts[op] = OpDraft(op)
        return self.drafts[op]

    def define(self, section: Scope, lines: list[str]) -> None:
        """Add aliases: after those at the top of the section, or else just before its first op."""
        ends = [items[-1].end for items in section.aliases.values()]
        if last := max((end for end in ends if end <= section.start), default=None):
            self.loose.append(lines_after(self.text, last, lines, ""))
        else:
            self.loose.append(lines_before(self.text, section.start, lines))

    def edits(self, kernels: list[Kernel]) -> list[Edit]:
        edits = [*self.loose, *(edit for k in kernels for edit in self._in_place(k.function))]
        return [with_comments(self.text, edit) for edit in edits]

    def _in_place(self, op: Op) -> Iterator[Edit]:
        """The edits to an op that stands where its text has it."""
        syntax, draft = syntax_of(op), self.drafts.get(op)
        text, statement = syntax.text, syntax.statement
        if draft and draft.before:
            yield lines_before(text, statement.start, self._lines(draft.before))
        yield from self._inside(op, draft)
        if draft and draft.after:
            indent = indent_at(text, statement.start)
            yield lines_after(text, statement.end, self._lines(draft.after), indent)

    def _inside(self, op: Op, draft: OpDraft | None) -> Iterator[Edit]:
        yield from self._statement(op, draft)
        for number, block in enumerate(op.regions):
            entering = self._lines(draft.entering.get(number, [])) if draft else []
            yield from self._region(op, number, block, entering)

    def _statement(self, op: Op, draft: OpDraft | None) -> list[Edit]:
        syntax = syntax_of(op)
        statement, read = syntax.statement, syntax.read
        if draft and draft.replacement is not None:
            return [Edit(statement.start, statement.body[-1].end, draft.replacement)]
        pairs = enumerate(zip(op.operands, read.operands, strict=True))
        operands = {at: now.name for at, (now, was) in pairs if now.name != was.name}
        if op is not read and (
            dropped := [name for name in read.layouts() if name not in op.attrs]
        ):
            draft = draft or OpDraft(op)
            draft.attributes = dict.fromkeys(dropped) | draft.attributes
        edits = list(syntax.edits)
        if draft:
            operands |= draft.operands
            edits += draft.edits
            if draft.name and statement.results:
                edits.append(Edit(statement.start, statement.results[-1].end, draft.name))
        for at, name in operands.items():
            edits.append(Edit(syntax.operands[at].start, syntax.operands[at].end, name))
        return edits + attribute_edits(draft, self.strict) if draft else edits

    def _region(self, owner: Op, number: int, block: Block, entering: list[str]) -> Iterator[Edit]:
        syntax = syntax_of(owner)
        text, written = syntax.text, syntax.read.regions[number].ops
        kept, before, after = self._positions(block, written)
        entering += before.pop(None, [])
        if entering:
            indent = indent_at(text, syntax.statement.start) + "  "
            if written:
                indent = indent_at(text, syntax_of(written[0]).statement.start)
            yield lines_after(text, syntax.entries[number], entering, indent)
        for read in written:
            statement, lines = syntax_of(read).statement, before.get(read)
            start, end = statement.start, statement.end
            if read not in kept:
                if lines:
                    yield Edit(start, end, gap_at(text, start).join(lines))
                else:
                    yield removal(text, start, end)
                continue
            if lines:
                yield lines_before(text, start, lines)
            yield from self._in_place(kept[read])
            if read in after:
                yield lines_after(text, end, after[read], indent_at(text, start))

    def _positions(
        self, block: Block, written: list[Op]
    ) -> tuple[dict[Op, Op], dict[Op | None, list[str]], dict[Op, list[str]]]:
        """The written ops that are left, and the new lines at each written op and after it.

        A new op goes to the op that it stands for, as far as the order of the block allows.
        """
        number = {op: at for at, op in enumerate(written)}
        kept = {syntax_of(op).read: op for op in block.ops if syntax_of(op).read in number}
        before: dict[Op | None, list[str]] = {}
        after: dict[Op, list[str]] = {}
        if len(kept) == len(block.ops):
            return kept, before, after
        later = iter(number[read] for read in kept)
        at, limit = -1, next(later, len(written) - 1)
        passed = None
        for op in block.ops:
            syntax = syntax_of(op)
            if syntax.read in number:
                at, limit, passed = limit, next(later, len(written) - 1), syntax.read
                continue
            wanted = next((number[origin] for origin in syntax.origins if origin in number), at)
            at = min(max(wanted, at), limit)
            lines = self._lines([self.drafts.get(op) or OpDraft(op)])
            if passed and at == number[passed]:
                after.setdefault(passed, []).extend(lines)
            else:
                before.setdefault(written[at] if at >= 0 else None, []).extend(lines)
        return kept, before, after

    def _lines(self, lines: list[str | OpDraft]) -> list[str]:
        written = []
        # Copies come last, so that each op is followed by its own conversions.
        for line in sorted(lines, key=lambda line: isinstance(line, OpDraft)):
            if isinstance(line, OpDraft):
                written += [*self._lines(line.before), self._whole(line), *self._lines(line.after)]
            else:
                written.append(line)
        return written

    def _whole(self, draft: OpDraft) -> str:
        """The text of a copy or of a new op, which takes the location of its origin."""
        syntax = syntax_of(draft.op)
        edits = self._inside(draft.op, draft)
        text, _ = apply(syntax.text, edits, syntax.statement.start, syntax.statement.end)
        location = syntax_of(syntax.origins[-1]).location if syntax.origins else ""
        return f"{text} {location}" if location else text
