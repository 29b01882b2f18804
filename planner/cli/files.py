"""Reading and writing for the commands. Bytes are kept exactly, and `-` is a standard stream."""

from __future__ import annotations

import os
import shutil
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from xeplan.models.errors import InputError

if TYPE_CHECKING:
    from xeplan.models.report import Result
    from xeplan.planner.api.batch import Task
    from xeplan.planner.mlir.program import Program

STDIN = "<stdin>"
# What a user may write for standard output.
STDOUT_PATHS = ("-", "/dev/stdout")
# Held while a temporary file exists, so that an interrupt can wait until it is gone.
WRITING = threading.RLock()
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def _standard_input() -> str:
    from xeplan.planner.mlir.program import text_from

    if not sys.stdin:
        raise InputError("standard input is closed", STDIN)
    return text_from(sys.stdin.buffer, STDIN)


def program_from(name: str) -> Program:
    from xeplan.planner.mlir.program import parse, read

    return parse(_standard_input(), STDIN) if name == "-" else read(name)


def task_from(name: str) -> Task | Result:
    from pathlib import Path

    from xeplan.planner.api.batch import Task, failure, task_of

    if name == "-":
        try:
            return Task(STDIN, _standard_input())
        except InputError as error:
            return failure(STDIN, error)
    if os.path.isdir(name):
        try:
            os.scandir(name).close()
        except OSError as error:
            return failure(name, InputError(f"cannot read the folder: {error.strerror}"))
    return task_of(Path(name))


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _put(text: str, err: bool = False) -> None:
    if stream := sys.stderr if err else sys.stdout:
        stream.flush()
        # Under `python -u` the stream is raw, and may take only a part.
        rest = memoryview(_encoded(text))
        while rest:
            rest = rest[stream.buffer.write(rest) :]
        stream.flush()


def echo(text: str, err: bool = False) -> None:
    """Print whole lines: a last line end is added if it is missing."""
    if text:
        _put(text.removesuffix("\n") + "\n", err)


def is_stream(path: str) -> bool:
    """Whether `path` is a device, pipe or open descriptor, which cannot be replaced."""
    special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return special or path == "-" or os.path.abspath(path).startswith(_STREAMS)


def write_atomically(path: str | os.PathLike[str], text: str, make_folders: bool = False) -> None:
    """Replace the file in one step, or raise InputError and leave it as it was."""
    name = os.fspath(path)
    try:
        if name == "-":
            _put(text)
        elif is_stream(name):
            with open(name, "ab") as stream:
                stream.write(_encoded(text))
        else:
            if make_folders:
                os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            _replace(os.path.realpath(name), _encoded(text))
    except BrokenPipeError:
        raise
    except OSError as error:
        shown = "<stdout>" if name == "-" else name
        raise InputError(f"cannot write the file: {error.strerror}", shown) from None


def _replace(target: str, data: bytes) -> None:
    # Renaming would get round a file's being read-only.
    with suppress(FileNotFoundError):
        os.close(os.open(target, os.O_WRONLY))
    temporary = os.path.join(os.path.dirname(target), f".xeplan-{os.urandom(8).hex()}.tmp")
    with WRITING:
        try:
            with open(temporary, "xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, temporary)
                stream.write(data)
            os.replace(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
