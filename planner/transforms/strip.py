"""Take every layout and conversion out of a file's kernels, for `--replan`."""

from xeplan.models.kernel import Value
from xeplan.planner.mlir.edits import Editor
from xeplan.planner.mlir.printing import Descriptor, retyped
from xeplan.planner.mlir.reader import Source, read_source

_CONVERT = "xegpu.convert_layout"


def without_layouts(source: Source) -> Source:
    """The same kernels, bare. Their ops keep the lines and columns of the input."""
    editor = Editor(source, None)
    for kernel in source.kernels:
        scope = source.sections[kernel].scope
        names: dict[Value, str] = {}
        for op in (kernel.function, *kernel.ops):
            if op.name == _CONVERT:
                names[op.results[0]] = names.get(op.operands[0], op.operands[0].name)
                editor.draft(op).replacement = ""
                continue
            operands = {at: names[value] for at, value in enumerate(op.operands) if value in names}
            edits = [
                edit
                for tokens, value in source.syntax[op].descriptors
                for edit in retyped(
                    scope, tokens, Descriptor(value.type.shape, value.type.array_length, None), ""
                )
            ]
            if operands or edits or op.layouts():
                draft = editor.draft(op)
                draft.operands, draft.edits = operands, edits
                draft.attributes = dict.fromkeys(op.layouts())
    if not editor.drafts:
        return source
    bare = read_source(editor.render()[0], source.text.file, functions=source.functions)
    for old, new in zip(source.kernels, bare.kernels, strict=True):
        kept = [op for op in (old.function, *old.ops) if op.name != _CONVERT]
        for before, after in zip(kept, (new.function, *new.ops), strict=True):
            after.line, after.column = before.line, before.column
    return bare
