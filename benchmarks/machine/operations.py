"""Instructions for each element of an op: `python -m benchmarks.machine.operations`.

Each op runs on 16 elements a lane and on 32. The figure is the slope, less that of a plain copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.machine.igc import Igc
from benchmarks.measure import table
from xeplan.planner import plan

_SLOW = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf")
_FAST = " fastmath<fast>"


@dataclass(frozen=True)
class Case:
    """`op` reads `%a` and `%b` of the type `{a}`, and gives the type `{r}`."""

    name: str
    op: str
    source: str
    result: str


def _cases() -> Iterator[Case]:
    def plain(name: str, element: str, operands: str, flags: str = "") -> Case:
        return Case(name + flags, f"{name} {operands}{flags} : {{a}}", element, element)

    for element in ("f32", "f16"):
        for flags in ("", _FAST):
            yield from (plain(f"math.{name}", element, "%a", flags) for name in _SLOW)
            yield from (
                plain(name, element, "%a, %b", flags) for name in ("arith.divf", "math.powf")
            )
    yield plain("math.exp", "f32", "%a", " fastmath<afn>")
    yield plain("arith.divf", "f32", "%a, %b", " fastmath<afn>")
    yield plain("arith.divf", "f32", "%a, %b", " fastmath<arcp>")
    for element in ("f32", "f16", "bf16"):
        yield from (plain(f"arith.{name}", element, "%a, %b") for name in ("addf", "maximumf"))
    yield plain("arith.remf", "f32", "%a, %b")
    yield from (plain(f"math.{name}", "f32", "%a") for name in ("floor", "roundeven", "round"))
    for name in ("addi", "muli", "divsi", "divui", "remsi", "remui"):
        yield plain(f"arith.{name}", "i32", "%a, %b")
    casts = [("truncf", "f32", "f16"), ("truncf", "f32", "bf16"), ("extf", "f16", "f32")]
    casts += [("extf", "bf16", "f32"), ("sitofp", "i32", "f32"), ("fptosi", "f32", "i32")]
    for name, source, result in casts:
        yield Case(f"arith.{name}", f"arith.{name} %a : {{a}} to {{r}}", source, result)


def _kernel(case: Case, rows: int, copy: bool) -> str:
    """The copy moves the same tiles, and computes nothing."""
    lines = ["%c0 = arith.constant 0 : index"]
    arguments = []
    for name, element in (("a", case.source), ("b", case.source), ("r", case.result)):
        memory, tile = f"memref<64x64x{element}>", f"!xegpu.tensor_desc<{rows}x16x{element}>"
        arguments.append(f"%m{name}: {memory}")
        lines.append(f"%t{name} = xegpu.create_nd_tdesc %m{name} : {memory} -> {tile}")
        vector = f"vector<{rows}x16x{element}>"
        if name != "r":
            lines.append(f"%{name} = xegpu.load_nd %t{name}[%c0, %c0] : {tile} -> {vector}")
        elif copy:
            lines.append(f"%r = xegpu.load_nd %tr[%c0, 16] : {tile} -> {vector}")
        else:
            lines.append("%r = " + case.op.format(a=f"vector<{rows}x16x{case.source}>", r=vector))
    lines.append(f"xegpu.store_nd %r, %tr[%c0, %c0] : {vector}, {tile}")
    head = f"gpu.module @m {{ gpu.func @k({', '.join(arguments)}) kernel {{"
    return "\n".join([head, *lines, "gpu.return } }"])


def _slope(igc: Igc, case: Case, copy: bool) -> float | None:
    counts = []
    for rows in (16, 32):
        text = plan(_kernel(case, rows, copy), subgroups=1).text
        count = igc.compile(text, "subgroup", 256).instructions if text else None
        if count is None:
            return None
        counts.append(count)
    return (counts[1] - counts[0]) / 16


def main() -> None:
    igc, rows = Igc(), list[tuple[object, ...]]()
    for case in _cases():
        slope, base = _slope(igc, case, False), _slope(igc, case, True) or 0
        figure = "not compiled" if slope is None else f"{slope - base:.1f}"
        rows.append((case.name, case.source, case.result, figure))
    table("Op|From|To|Instructions", rows)


if __name__ == "__main__":
    main()
