"""`plan_module`, and the same as a pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from xeplan.models.errors import InputError, XeplanError
from xeplan.models.report import Result
from xeplan.models.request import Request
from xeplan.planner.api.commands import plan, request_with
from xeplan.planner.api.modules.bindings import (
    Module,
    Operation,
    blocks_of,
    parsed,
    require_valid,
    walk,
)
from xeplan.planner.api.modules.merging import merge
from xeplan.planner.api.modules.places import Places
from xeplan.planner.api.modules.printed import NAME, PLANNED_FILE, Position, Printed

_VERIFY_OPTIONS = ("verify", "verify_with")
_RESOURCE = re.compile(r"dense_resource<[^>]*>")


def plan_module(module: Module, request: Request | None = None, **options: Any) -> Result:
    """Like `plan`, but the plans go into `module`, a module or `gpu.module` of MLIR's bindings.

    Ops keep their handles and locations, except those that a plan replaces. The module is left as
    it was if the result has no `text`, and if InputError is raised.
    """
    if not isinstance(module, Module):
        raise InputError(
            f"`plan_module` takes a module of MLIR's Python bindings, not a "
            f"{type(module).__name__}; for text or a file, call `plan`"
        )
    printed = Printed(module, brief=True)
    places = Places(printed)
    with places.errors():
        program, tags = printed.tagged()
        result = plan(program, request, **options)
    reported = places.result(result)
    if result.text is None:
        return reported
    fault = (
        f"these bindings refuse the plan for LLVM {result.report.kernels[0].target}; "
        "set `llvm` to their version"
    )
    _rehearse(printed.root, parsed(result.text, PLANNED_FILE, printed.root, fault), tags)
    planned = parsed(result.text, PLANNED_FILE, printed.root, fault)
    # Ctrl-C stops only the main thread, so it cannot leave half a plan.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(merge, printed.root, planned, tags).result()
    return reported


def _rehearse(live: Operation, planned: Operation, tags: Mapping[Operation, Position]) -> None:
    """Merge into a copy first, which must then be the very code that the checker passed."""
    copy = live.clone(ip=False).operation
    twins = dict(zip(walk(live), walk(copy), strict=True))
    wanted = _code(planned)
    # Half merged, the two use each other's values, and MLIR aborts unless they are freed as one.
    holder = parsed("module {}", NAME, live, "MLIR cannot read an empty module")
    for op in (copy, planned):
        blocks_of(holder)[0].append(op)
    merge(copy, planned, {twins[op]: tag for op, tag in tags.items()})
    fault = "the plan could not be put into the module, which is a bug in xeplan"
    require_valid(copy, fault)
    if _code(copy) != wanted:
        raise InputError(fault)


def _code(op: Operation) -> str:
    """Without the data of constants, which the planned text may lack."""
    text = op.get_asm(use_local_scope=True, large_elements_limit=0, large_resource_limit=0)
    return _RESOURCE.sub("", text)


def plan_pass(
    request: Request | None = None,
    *,
    on_result: Callable[[Result], object] | None = None,
    **options: Any,
) -> Callable[[Operation, Any], None]:
    """`plan_module` as a pass, for `PassManager.add`. It fails if a kernel gets no plan.

    `on_result` is given each result, whose warnings the bindings have no way to emit.
    """
    request = request_with(request, {k: v for k, v in options.items() if k not in _VERIFY_OPTIONS})
    verifying = {key: options[key] for key in _VERIFY_OPTIONS if key in options}

    def xeplan(op: Operation, running: Any) -> None:
        try:
            result = plan_module(op, request, **verifying)
            if on_result:
                on_result(result)
            result.mlir()
        except BaseException as error:  # an exception would unwind through C, and abort
            op.location.emit_error(f"xeplan failed:\n{_described(error)}")
            running.signal_pass_failure()

    return xeplan


def _described(error: BaseException) -> str:
    return str(error).rstrip() if isinstance(error, XeplanError) else repr(error)
