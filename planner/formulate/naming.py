"""The names in a request, seen from a file that may hold many kernels."""

from __future__ import annotations

from collections.abc import Sequence

from xeplan.models.errors import Diagnostic, InputError
from xeplan.models.kernel import Kernel, is_named, split_name
from xeplan.models.request import Request
from xeplan.planner.analysis.trips import loops_named
from xeplan.planner.formulate.pins import places_named
from xeplan.planner.mlir.program import Program, require_kernel, source_of, symbols_of
from xeplan.planner.transforms.strip import as_given


def require_places(whole: Program, chosen: Program, request: Request) -> None:
    """Raises InputError for a pin on nothing. One may name a kernel that was not chosen."""
    kernels = [as_given(kernel, request.replan) for kernel in source_of(chosen).kernels]
    for name in (*request.pins, *request.unpin, *request.trips):
        if owner := split_name(name)[0]:
            require_kernel(whole, owner)
            if not any(is_named(symbol, owner) for symbol in symbols_of(chosen)):
                continue
        # It may be in a kernel that could not be read.
        if source_of(chosen).failures:
            continue
        if name in request.trips and not any(loops_named(k, name) for k in kernels):
            message = f"`{name}` names no loop here; write its counter, such as `%k`, or `line:12`"
            raise InputError(message, whole.name)
        is_pin = name in request.pins or name in request.unpin
        if is_pin and not any(places_named(k, name) for k in kernels):
            raise unknown_place(whole, name)


def unknown_place(program: Program, name: str) -> InputError:
    return InputError(
        f"`{name}` names no vector or anchor here; write `%value`, `%value.a` for an operand "
        "of a dpas, or `line:12` for an op without a result",
        program.name,
    )


def shared_names(kernels: Sequence[Kernel], request: Request) -> dict[int, list[Diagnostic]]:
    """A warning for each name that applies to several kernels, by the index of the first."""
    warnings: dict[int, list[Diagnostic]] = {}
    for name in dict.fromkeys((*request.pins, *request.unpin)):
        hit = [kernel for kernel in kernels if places_named(kernel, name)]
        if len(hit) > 1:
            first, symbols = hit[0], ", ".join(f"`{kernel.symbol}`" for kernel in hit)
            message = (
                f"`{name}` applies to {len(hit)} kernels: {symbols}; "
                f"to name one, write `{first.symbol}::{split_name(name)[1]}`"
            )
            warning = first.function.diagnostic("warning", message)
            warnings.setdefault(kernels.index(first), []).append(warning)
    return warnings


def qualified(kernels: Sequence[Kernel], kernel: Kernel, name: str) -> str:
    """A name for the place in `kernel` that applies to none of the others."""
    if any(places_named(other, name) for other in kernels if other is not kernel):
        return f"{kernel.symbol}::{split_name(name)[1]}"
    return name
