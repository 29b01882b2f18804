"""Write how a planned kernel is to be launched: its attributes, and the host's thread counts."""

from __future__ import annotations

import re

from xeplan.planner.analysis.launch import BLOCK_SIZE_ATTRIBUTES, Resize
from xeplan.planner.mlir.editor import Editor
from xeplan.planner.mlir.edits import Edit, lines_before
from xeplan.planner.mlir.launches import Launch
from xeplan.planner.mlir.printing import fresh
from xeplan.planner.network.plan import Plan


def write_launches(editor: Editor, changes: list[tuple[Launch, tuple[int, ...]]]) -> None:
    """Give each of these launches its new block."""
    taken = set(re.findall(r"%[\w$.-]+", editor.text.text)) if changes else set()
    for launch, block in changes:
        _relaunch(editor, launch, block, taken)


def write_kernel_attributes(editor: Editor, plan: Plan, resize: Resize) -> None:
    function = plan.network.kernel.function
    wanted = editor.draft(function).attributes
    wanted |= {k: text for k, text in plan.kernel_attributes.items() if k not in function.attrs}
    if plan.states_size and not resize.stated and (block := resize.launched):
        name = "known_block_size" if function.name == "gpu.func" else "gpu.known_block_size"
        wanted[name] = f"array<i32: {', '.join(map(str, block))}>"
    for name in BLOCK_SIZE_ATTRIBUTES:
        # The compiler trusts this attribute, so it has to follow `--subgroups`.
        if resize.restates and name in function.attrs:
            wanted[name] = f"array<i32: {resize.threads}, 1, 1>"


def _relaunch(editor: Editor, launch: Launch, block: tuple[int, ...], taken: set[str]) -> None:
    """The launch gets constants of its own, as its old ones may have other users."""
    names: dict[int, str] = {}
    for operand, old, new in zip(launch.operands, launch.block, block, strict=True):
        if old == new:
            continue
        if new not in names:
            names[new] = fresh(taken, "%", f"c{new}", "threads")
        editor.loose.append(Edit(operand.start, operand.end, names[new]))
    lines = [f"{name} = arith.constant {size} : {launch.type}" for size, name in names.items()]
    editor.loose.append(lines_before(editor.text, launch.start, lines))
