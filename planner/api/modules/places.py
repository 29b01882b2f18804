"""Move a report from the lines of a printed module to those of the user's source."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.report import KernelReport, Report, Result
from xeplan.planner.api.modules.bindings import Operation, Place, ancestors, places_of, walk
from xeplan.planner.api.modules.printed import NAME, Printed, untagged
from xeplan.planner.mlir.tokens import Text
from xeplan.planner.report.text import render

_MENTIONED_LINE = re.compile(r"\bline (\d+)")


class Places:
    """Lines are those of the printed text. It holds no op, so it outlives changes to the module."""

    def __init__(self, printed: Printed) -> None:
        self._text = Text(printed.text, NAME)
        ops = {line: op for (line, _), op in sorted(printed.ops.items(), reverse=True)}
        self._lines = sorted(ops)
        # Passes leave some ops without a location, so the places of those around them follow.
        own = {op: places_of(op) for op in ops.values()}
        self._places = {
            line: [own[around] for around in ancestors(op) if own.get(around)]
            for line, op in ops.items()
        }
        self._files = {line: _commonest_file(op) for line, op in ops.items() if op.regions}

    def result(self, result: Result) -> Result:
        kernels, summary = [], ""
        for kernel in result.report.kernels:
            file = self._files.get(kernel.line) or self._place(kernel.line, NAME).file
            moved = self._moved(kernel, file).model_copy(update={"file": file})
            kernels.append(moved)
            summary += self._summary(kernel, moved)
        text = result.text and untagged(result.text)
        return result.model_copy(
            update={"report": Report(kernels=kernels), "summary": summary, "text": text}
        )

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.file != NAME:
                raise
            fault = error.diagnostic
            place = self._place(fault.line, NAME, fault.column)
            raise InputError(self._reworded(fault.message, place.file), *place) from None

    def _summary(self, kernel: KernelReport, moved: KernelReport) -> str:
        """A conflict shows printed ops, as many may come from one line of the source."""
        conflict = [
            new.model_copy(update={"line": old.line, "column": old.column})
            for old, new in zip(kernel.conflict, moved.conflict, strict=True)
        ]
        places = (self._place(cause.line, moved.file) for cause in conflict)
        origins = {
            c.line: str(at) for c, at in zip(conflict, places, strict=True) if at.file != NAME
        }
        return render([moved.model_copy(update={"conflict": conflict})], self._text, origins)

    def _around(self, line: int) -> list[list[Place]]:
        return self._places[self._lines[max(bisect_right(self._lines, line) - 1, 0)]]

    def _place(self, line: int, file: str, column: int = 1) -> Place:
        """In `file` if the op's location names that, and in the text if it names no file."""
        places = next(iter(self._around(line)), [Place(NAME, line, column)])
        return next((place for place in places if place.file == file), places[0])

    def _place_in(self, line: int, file: str, column: int) -> Place:
        """A kernel's report has one file, so an op from another counts as the op around it."""
        places = (place for places in self._around(line) for place in places)
        return next((at for at in places if at.file == file), self._place(line, file, column))

    def _reworded(self, message: str, file: str) -> str:
        def moved(found: re.Match[str]) -> str:
            place = self._place(int(found[1]), file)
            return (
                f"line {place.line}" if place.file == file else f"line {place.line} of {place.file}"
            )

        return _MENTIONED_LINE.sub(moved, message)

    def _moved(self, entry: Any, file: str) -> Any:
        if isinstance(entry, list):
            return [self._moved(item, file) for item in entry]
        if not isinstance(entry, BaseModel):
            return untagged(entry) if isinstance(entry, str) else entry
        keys = {key: self._moved(value, file) for key, value in entry}
        for key in keys.keys() & {"message", "advice", "detail"}:
            keys[key] = self._reworded(keys[key], file)
        if "line" in keys:
            exact = self._place(keys["line"], file)
            place = self._place_in(keys["line"], file, keys.get("column", 1))
            keys["line"] = place.line
            if "column" in keys:
                keys["column"] = place.column
            if isinstance(entry, Diagnostic) and exact.file != file:
                keys["message"] += f" (at {exact})"
        return entry.model_copy(update=keys)


def _commonest_file(op: Operation) -> str | None:
    files = Counter(place.file for inner in walk(op) for place in places_of(inner)[:1])
    return files.most_common(1)[0][0] if files else None
