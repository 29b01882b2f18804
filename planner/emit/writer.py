"""Write plans into the user's text: attributes change and ops are inserted, nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xeplan.models.kernel import Op, Value
from xeplan.models.layout import AnyLayout
from xeplan.models.lazy import cached_property
from xeplan.models.spelling import is_paired, paired
from xeplan.models.types import Type
from xeplan.planner.analysis.launch import Resize
from xeplan.planner.emit.arrays import array_length, restack, restacked_type
from xeplan.planner.emit.disguises import Disguise
from xeplan.planner.emit.launch import write_kernel_attributes, write_launches
from xeplan.planner.emit.respell import respell
from xeplan.planner.mlir.attributes import Scope
from xeplan.planner.mlir.drafts import OpDraft
from xeplan.planner.mlir.editor import Editor
from xeplan.planner.mlir.edits import Edit, Marks, apply
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.printing import Alias, Aliases, Descriptor, fresh, names_in, retyped
from xeplan.planner.mlir.reader import Source
from xeplan.planner.mlir.syntax import syntax_of
from xeplan.planner.network.plan import Converted, Feed, Placed, Plan

_BARRIER = "gpu.barrier"
_SUFFIX = {"regroup": "tiles", "lane": "lanes", "slm": "moved"}


@dataclass(frozen=True, eq=False)
class Written:
    """What one plan changes in the file."""

    plan: Plan
    edits: list[Edit]
    # The new aliases that it uses, by name, and the launches that get another block.
    aliases: dict[str, Alias]
    launches: list[tuple[Launch, tuple[int, ...]]]

    @cached_property
    def section(self) -> Scope:
        return syntax_of(self.plan.network.kernel.function).scope


def write(source: Source, plans: list[Plan]) -> tuple[str, Marks]:
    """The planned text, and the map back to the input."""
    return assemble(source, written(source, plans))


def written(source: Source, plans: list[Plan], beside: Sequence[Written] = ()) -> list[Written]:
    """The plans share aliases with each other, and with the kernels `beside` them."""
    taken = {name for section in source.sections for name in section.aliases}
    taken.update(name for other in beside for name in other.aliases)
    known, tables, found = _aliases(beside), dict[Scope, Aliases](), []
    for plan in plans:
        kernel, setting = plan.network.kernel, plan.mode.setting
        section = syntax_of(kernel.function).scope
        if section not in tables:
            tables[section] = Aliases(section, taken)
            for alias in known.get(section, {}).values():
                tables[section].adopt(alias)
        editor = Editor(source.text, setting.compiler.propagates_layouts)
        _Writer(editor, plan, tables[section]).write()
        resize = Resize(kernel, setting, source.launches[kernel.as_read])
        write_kernel_attributes(editor, plan, resize)
        launches = [(launch, resize.block) for launch in resize.changed]
        found.append(Written(plan, editor.edits([kernel]), tables[section].take_used(), launches))
    return found


def assemble(source: Source, parts: list[Written], cuts: Sequence[Edit] = ()) -> tuple[str, Marks]:
    """The file with these kernels in it, and without what `cuts` removes."""
    editor = Editor(source.text, strict_properties=False)
    write_launches(editor, [change for part in parts for change in part.launches])
    for section, aliases in _aliases(parts).items():
        editor.define(section, [alias.definition for alias in aliases.values()])
    edits = (edit for part in parts for edit in part.edits)
    return apply(source.text, [*editor.edits([]), *edits, *cuts])


def _aliases(parts: Sequence[Written]) -> dict[Scope, dict[str, Alias]]:
    found: dict[Scope, dict[str, Alias]] = {}
    for part in parts:
        found.setdefault(part.section, {}).update(part.aliases)
    return found


def _unconverted(feed: Feed) -> tuple[Feed, Placed]:
    """What a value's conversions start from, and the op that makes it."""
    while isinstance(feed.by, Converted):
        feed = feed.by.source
    return feed, feed.by


class _Writer:
    def __init__(self, editor: Editor, plan: Plan, aliases: Aliases) -> None:
        self.editor, self.plan, self.aliases = editor, plan, aliases
        self.kernel, self.compiler = plan.network.kernel, plan.mode.setting.compiler
        self.taken = names_in(self.kernel)
        self.drafts: dict[Placed, OpDraft] = {}
        self.names: dict[Placed | Converted, str] = {}

    def write(self) -> None:
        plan = self.plan
        for op, attribute in plan.network.dropped:
            self.editor.draft(op).attributes[attribute] = None
        self._drop_unparsed()
        for placed in plan.placed:
            self._place(placed)
        self._descriptors()
        for converted in plan.converted:
            self._convert(converted)
        for placed in plan.placed:
            self._connect(placed)
            if placed.disguise and placed.feeds:
                self._disguise_operand(placed)
            if placed.work.get("barrier", 0) > 1:
                self.drafts[placed].after.append(_BARRIER)
        for barrier in plan.barriers():
            self.editor.draft(barrier.before).before.insert(0, _BARRIER)
        for op in self.kernel.ops:
            self._respell(op)

    def _parses(self, layout: AnyLayout | None) -> bool:
        return layout is None or not self.compiler.propagates_layouts or is_paired(layout)

    def _drop_unparsed(self) -> None:
        """Those that pin something are written again, with all their fields."""
        for op in self.kernel.ops:
            for key, layout in op.layouts().items():
                if self._parses(layout):
                    continue
                if key not in ("input_layout", "target_layout"):
                    self.editor.draft(op).attributes[key] = None
                elif not op.results[0].type.is_vector:
                    self._set(self.editor.draft(op), key, paired(layout), op.results[0].name)

    def _place(self, placed: Placed) -> None:
        op = placed.node.op
        draft = self.editor.draft(op)
        if placed.copy:
            self.names[placed] = fresh(self.taken, "%", op.results[0].name, "again")
            original, draft = (
                draft,
                OpDraft(op, self.names[placed], {}, dict.fromkeys(op.layouts())),
            )
            original.after.append(draft)
        self.drafts[placed] = draft
        user = self.names.get(placed) or placed.node.names[0].name
        if placed.as_constant:
            kind = op.results[0].type
            numbers = f"dense<{list(range(kind.size))}> : {kind}"
            draft.replacement = f"{user} = arith.constant {self._marks(placed, user)}{numbers}"
        if placed.disguise and not placed.feeds:
            self._disguise(placed, user)
        for name, layout in placed.attributes.items():
            port = placed.node.rule.attributes.get(name, 0)
            self._set(draft, name, layout, placed.node.names[port].name if port else user)
        if placed.node.op.name == "xegpu.convert_layout" and "input_layout" not in op.attrs:
            layout = placed.attributes.get("layout_result_0") or placed.written(0)
            sides = ["target_layout"]
            if not self.compiler.propagates_layouts:
                sides.insert(0, "input_layout")
            for side in sides:
                self._set(draft, side, layout, user)

    def _marks(self, placed: Placed, user: str) -> str:
        """The attribute dictionary of an op that is written anew."""
        gone = self.drafts[placed].attributes
        kept = {key: x for key, x in placed.node.op.layouts().items() if key not in gone}
        kept |= placed.attributes
        marks = [f"{key} = {self.aliases.name(x, user)}" for key, x in kept.items()]
        return f"{{{', '.join(marks)}}} " if marks else ""

    def _disguise(self, placed: Placed, name: str) -> None:
        op, draft = placed.node.op, self.drafts[placed]
        disguise, kind = Disguise(name, placed.disguise, self.taken), op.results[0].type
        if op.operands:
            draft.operands[0] = disguise.scalar(op.operands[0].name, op.operands[0].type)
            draft.before += disguise.lines
        elif "literal" in op.attrs:
            text = disguise.splat(op.attrs["literal"], kind, self._marks(placed, name))
            draft.replacement = f"{name} = {text}"
            draft.before += disguise.lines
        else:
            self.names[placed] = disguise.tile(name, kind)
            draft.after += disguise.lines

    def _disguise_operand(self, placed: Placed) -> None:
        use, feed = next(iter(placed.feeds.items()))
        name, draft = self._name(feed), self.drafts[placed]
        disguise = Disguise(name, placed.disguise, self.taken)
        draft.operands[use.operand] = disguise.tile(name, feed.value.type)
        draft.before += disguise.lines

    def _set(self, draft: OpDraft, name: str, layout: AnyLayout, user: str) -> None:
        if draft.op.attrs.get(name) != layout:
            draft.attributes[name] = self.aliases.name(layout, user)
        else:
            draft.attributes.pop(name, None)

    def _name(self, feed: Feed) -> str:
        if isinstance(feed.by, Placed) and not feed.by.node.defines:
            return self._name(*feed.by.feeds.values())  # the input of a conversion in the file
        return self.names.get(feed.by, feed.value.name)

    def _type(self, feed: Feed) -> Type:
        feed, by = _unconverted(feed)
        return restacked_type(by, self.compiler.stacks_arrays) or feed.value.type

    def _convert(self, converted: Converted) -> None:
        source, value, written = converted.source, converted.value, converted.written
        if written:
            name = written.results[0].name
        else:  # after what conversions start from, which is the same when it is planned again
            stem = self._name(_unconverted(source)[0])
            name = fresh(self.taken, "%", stem, _SUFFIX[converted.step.kind])
        self.names[converted] = name
        sides = {"input_layout": converted.input_layout, "target_layout": converted.target_layout}
        barrier = [_BARRIER] if dict(converted.step.work).get("barrier", 0) > 1 else []
        if written:
            draft = self.editor.draft(written)
            for attribute, layout in (sides | converted.attributes).items():
                self._set(draft, attribute, layout, name)
            if self._name(source) != value.name:
                draft.operands[0] = self._name(source)
            draft.after[:0] = barrier
            return
        users = {"input_layout": self._name(source), "target_layout": name}
        both = ", ".join(f"{k} = {self.aliases.name(x, users[k])}" for k, x in sides.items())
        more = ", ".join(
            f"{k} = {self.aliases.name(x, name)}" for k, x in converted.attributes.items()
        )
        line = f"{name} = xegpu.convert_layout {self._name(source)} <{{{both}}}>"
        if more:
            line += f" {{{more}}}"
        line += f" : {self._type(source)}"
        self._lines_for(source).extend([line, *barrier])

    def _lines_for(self, feed: Feed) -> list[str | OpDraft]:
        """Straight after a value's definition: outside every loop in which it is invariant."""
        feed, by = _unconverted(feed)
        node, value = by.node, feed.value
        if not node.defines:  # the input of a conversion in the file
            return self.editor.draft(node.op).before
        if value.block is None:
            return self.drafts[by].after
        return self.editor.draft(node.op).entering.setdefault(
            node.op.regions.index(value.block), []
        )

    def _connect(self, placed: Placed) -> None:
        for use, feed in placed.feeds.items():
            if use.op.name == "xegpu.convert_layout" and "input_layout" in use.op.attrs:
                continue
            draft = self.drafts[placed] if placed.copy else self.editor.draft(use.op)
            name, kind = self._name(feed), self._type(feed)
            if kind != use.value.type:
                part = fresh(self.taken, "%", name, "block")
                layouts = {k: self.aliases.name(x, part) for k, x in placed.attributes.items()}
                restack(draft, self.kernel, name, kind, part, layouts)
            elif name != use.value.name:
                draft.operands[use.operand] = name

    def _descriptors(self) -> None:
        accesses: dict[Op, list[Placed]] = {}
        for placed in self.plan.placed:
            if placed.node.descriptor:
                accesses.setdefault(placed.node.op, []).append(placed)
        types: dict[Value, tuple[Descriptor, str]] = {}
        own: dict[OpDraft, tuple[Descriptor, str]] = {}
        for family in self.plan.network.families:
            made: dict[Descriptor, str | None] = {}
            for placed in (placed for op in family.accesses for placed in accesses[op]):
                draft, wanted = self.drafts[placed], self._descriptor(placed)
                user = placed.node.names[0].name
                own[draft] = (
                    wanted,
                    self.aliases.name(wanted.layout, user) if wanted.layout else "",
                )
                if not made:
                    made[wanted] = None
                    types |= dict.fromkeys(family.values, own[draft])
                elif wanted not in made and family.maker:
                    made[wanted] = fresh(self.taken, "%", family.maker.results[0].name, "again")
                    own[copy := OpDraft(family.maker, made[wanted])] = own[draft]
                    self.editor.draft(family.maker).after.append(copy)
                if name := made.get(wanted):
                    draft.operands[placed.node.op.name == "xegpu.store_nd"] = name
                if kind := restacked_type(placed, self.compiler.stacks_arrays):
                    written = syntax_of(draft.op).types[-1]
                    draft.edits.append(Edit(written[0].start, written[-1].end, str(kind)))
        for draft, wanted_type in own.items():
            syntax = syntax_of(draft.op)
            for tokens, _ in syntax.descriptors:
                draft.edits += retyped(syntax.scope, tokens, *wanted_type)
        for op in (self.kernel.function, *self.kernel.ops):
            syntax = syntax_of(op)
            for tokens, value in syntax.descriptors if op not in accesses else ():
                # A descriptor that nothing accesses keeps its type, unless `--replan` bared it.
                layout = value.type.layout if self._parses(value.type.layout) else None
                unused = Descriptor(value.type.shape, value.type.array_length, layout)
                if edits := retyped(syntax.scope, tokens, *types.get(value, (unused, ""))):
                    self.editor.draft(op).edits += edits

    def _descriptor(self, placed: Placed) -> Descriptor:
        assert placed.node.descriptor
        tile, count = placed.node.descriptor.type, array_length(placed)
        if self.plan.mode.blocked or tile.array_length == count:
            return Descriptor(tile.shape, tile.array_length, placed.descriptor)
        return Descriptor((tile.shape[0], tile.shape[1] // count), count, placed.descriptor)

    def _respell(self, op: Op) -> None:
        if op.name.endswith(("_strided_slice", "dpas", "dpas_mx", "alloca", "alloc")):
            respell(self.editor.draft(op), self.compiler.generic_forms)
