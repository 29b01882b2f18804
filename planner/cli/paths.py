"""Which files a command reads, and where their results go."""

from __future__ import annotations

import glob
import os
import re
from argparse import Namespace
from collections.abc import Collection, Iterable, Sequence

from xeplan.models.errors import InputError
from xeplan.planner.cli.files import STDOUT_PATHS, is_stream


def inputs(names: Sequence[str], out_dir: str | None = None) -> dict[str, str]:
    """Each file once, in order, with its path under the folder in which it was found.

    A folder that cannot be read is listed like a file, so that it fails alone.
    """
    found: dict[str, tuple[str, str]] = {}
    for name in names:
        if name == "-":
            found[name] = (name, _file_name(name))
        elif not os.path.isdir(name):
            found.setdefault(os.path.abspath(name), (name, os.path.basename(name)))
        elif files := sorted(_walk(name, out_dir)):
            for file in files:
                found.setdefault(os.path.abspath(file), (file, os.path.relpath(file, name)))
        else:
            raise InputError("the folder holds no .mlir file", name)
    return dict(found.values())


def _file_name(source: str) -> str:
    return "stdin.mlir" if source == "-" else os.path.basename(source)


def stem_of(source: str) -> str:
    return os.path.splitext(_file_name(source))[0]


def _walk(folder: str, out_dir: str | None) -> list[str]:
    found: list[str] = []

    def unreadable(error: OSError) -> None:
        found.append(error.filename)

    # The results of an earlier run are not input.
    skipped = os.path.realpath(out_dir) if out_dir else None
    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = [f for f in folders if os.path.realpath(os.path.join(parent, f)) != skipped]
        found += (os.path.join(parent, file) for file in files if _is_mlir(file))
    return found


def _is_mlir(name: str) -> bool:
    # macOS keeps the metadata of `k.mlir` in `._k.mlir`.
    return name.lower().endswith(".mlir") and not name.startswith("._")


def outputs(relative: dict[str, str], out_dir: str) -> dict[str, str]:
    """Where each input goes. If names clash, paths are kept from the folder that all share."""
    if os.path.exists(out_dir) and not os.path.isdir(out_dir):
        raise InputError("`--out-dir` must be a folder, and this is a file", out_dir)
    if len({*relative.values()}) < len(relative):
        whole = {
            name: os.path.abspath(relative[name] if name == "-" else name) for name in relative
        }
        shared = os.path.commonpath([os.path.dirname(path) for path in whole.values()])
        relative = {name: os.path.relpath(path, shared) for name, path in whole.items()}
    return {name: os.path.join(out_dir, path) for name, path in relative.items()}


def refuse_overwrites(
    args: Namespace, read: Iterable[str], written: Iterable[tuple[str | None, str]]
) -> None:
    """No two results share a file, and a result replaces no input but its own.

    `written` pairs the input that a result may replace, if any, with the result's path.
    """
    settings = filter(None, (args.request, args.weights, args.chip, args.llvm))
    kept = [name for name in (*read, *settings) if name != "-" and os.path.isfile(name)]
    protected = {os.path.realpath(name): name for name in kept}
    taken = {"-"} if getattr(args, "json", False) else set()
    for source, path in written:
        target = "-" if path in STDOUT_PATHS else os.path.realpath(path)
        if target == "-" and target in taken:
            raise InputError("two outputs would share standard output; send one to a file")
        if target != "-" and is_stream(path):
            continue
        if target in taken:
            raise InputError("two outputs would be written to this file", path)
        if target in protected and not (source and os.path.realpath(source) == target):
            raise InputError(f"an output would overwrite the input `{protected[target]}`", path)
        taken.add(target)


def stale_output(source: str, output: str) -> str | None:
    """What to say if `source` has no result, and an earlier one is where it would go."""
    if is_stream(output) or os.path.realpath(source) == os.path.realpath(output):
        return None
    if os.path.isdir(source) and os.path.isdir(output):
        return f"any results for it in `{os.path.normpath(output)}` are of an earlier run"
    if os.path.isfile(output):
        return f"`{output}` was not written, and is still that of an earlier run"
    return None


def stale_plans(source: str, out_dir: str, written: Collection[str] = ()) -> str | None:
    """The same for the numbered files of `explore --out-dir`, which may be fewer than before."""
    numbered = re.compile(rf"{re.escape(stem_of(source))}(\.\d+){{1,2}}\.mlir")
    names = filter(numbered.fullmatch, sorted(glob.glob("*", root_dir=out_dir)))
    old = [path for name in names if (path := os.path.join(out_dir, name)) not in written]
    if len(old) > 1:
        return f"`{old[0]}` and {len(old) - 1} more were not written, and are of an earlier run"
    return stale_output(source, old[0]) if old else None


def stale_outputs(args: Namespace, source: str) -> list[str]:
    """For a command that stopped at its one input, before it wrote anything."""
    outputs = (getattr(args, flag, None) for flag in ("output", "html", "dump_smt2"))
    found = [stale_output(source, output) for output in outputs if output]
    if out_dir := getattr(args, "out_dir", None):
        planned = os.path.join(out_dir, _file_name(source))
        exploring = args.command == "explore"
        found.append(stale_plans(source, out_dir) if exploring else stale_output(source, planned))
    return [message for message in found if message]
