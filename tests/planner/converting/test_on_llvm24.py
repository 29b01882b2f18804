"""The verdicts of `convert` for LLVM 24, beside what that compiler does."""

from collections import Counter
from itertools import pairwise, product

import pytest

from benchmarks.lane_pairs import ALL, HALVES, lanes, pairs
from tests.planner.rules.sketch import Sketch
from tests.support import needs
from tests.support.verifying import verdict
from xeplan.models.types import vector
from xeplan.planner import convert

ir, passmanager = needs.package("torch_mlir.ir"), needs.package("torch_mlir.passmanager")
TO_LANES = "xegpu-sg-to-lane-distribute"


def lowered(body, passes):
    """The kernel after the passes, or None if they fail or leave a conversion."""
    text = f"gpu.module @m [#xevm.target] {{ gpu.func @k() {{\n{body}\ngpu.return }} }}"
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        context.enable_multithreading(False)
        module = ir.Module.parse(text)
        pipeline = passmanager.PassManager.parse(f"builtin.module(gpu.module({passes}))")
        try:
            pipeline.run(module.operation)
        except ir.MLIRError:
            return None
        return None if "convert_layout" in str(module) else str(module)


def conversions(layouts, kind):
    """From `%v0` to `%v1`, and so on."""
    return "".join(
        f"%v{n} = xegpu.convert_layout %v{n - 1} "
        f"<{{input_layout = {source}, target_layout = {target}}}> : {kind}\n"
        for n, (source, target) in enumerate(pairwise(layouts), 1)
    )


def test_lanes_convert_in_one_op_exactly_where_the_compiler_has_a_pattern():
    # Main's patterns name these, and LLVM 24 has none of them.
    named = [ALL, HALVES, lanes(1, 1), lanes(8, 1), lanes(4, 1), lanes(4, 1, data=(2, 1))]
    tiles = [vector((8, 2), "f16"), vector((8, 1), "f32")]
    seen = Counter()
    for tile, source, target in (*pairs(seed=7, count=60), *product(tiles, named, named)):
        targets = convert(tile, source, target).targets
        found = targets["24"]
        zero = "0.0" if "f" in tile.element else "0"
        code = lowered(
            f"%v0 = arith.constant dense<{zero}> : {tile}\n"
            + conversions([source, target, target], tile)
            + f'"test.use"(%v2) : ({tile}) -> ()',
            TO_LANES,
        )
        # Its one shuffle halves the lanes, and hands each its own data back.
        sound = code is not None and "gpu.shuffle" not in code
        assert (found.lowers == "one op") == sound, (tile, source, target)
        seen[sound, targets["main"].lowers] += 1
    assert min(seen[True, "one op"], seen[False, "one op"], seen[False, "no"]) >= 5


def layout(grid, inst, lane_layout="[1, 16]", lane_data="[1, 1]"):
    return f"sg_layout={grid}, inst_data={inst}, lane_layout={lane_layout}, lane_data={lane_data}"


def copy_through(layouts, element):
    k = Sketch(4)
    value = k.load(f"64x64x{element}", pin=layouts[0])
    for source, target in pairwise(layouts):
        value = k.convert(value, target, source)
    k.store(value, layouts[-1])
    return k.text


ROWS, BLOCKS = [4, 1], [2, 2]


@pytest.mark.parametrize(
    ("element", "source", "target", "lowers"),
    [
        ("f16", layout(ROWS, [16, 16]), layout(ROWS, [8, 16]), "one op"),
        ("f16", layout(ROWS, [16, 16], lane_data=[2, 1]), layout(ROWS, [8, 16]), "one op"),
        ("f32", layout(ROWS, [16, 8], [16, 1]), layout(ROWS, [8, 16]), "no"),
        ("f32", layout(ROWS, [8, 16]), layout(BLOCKS, [1, 16]), "one op"),
        ("f32", layout(ROWS, [8, 16]), layout(BLOCKS, [8, 16]), "chain"),
        ("f16", layout(ROWS, [16, 16], lane_data=[2, 1]), layout(BLOCKS, [8, 16]), "chain"),
        ("f32", layout(ROWS, [16, 8], [16, 1]), layout(BLOCKS, [1, 16]), "no"),
    ],
)
def test_a_workgroups_conversion_lowers_with_the_work_that_is_priced(
    element, source, target, lowers
):
    transfer = convert(f"64x64x{element}", source, target)
    found = transfer.targets["24"]
    between = [hop.target_layout for hop in found.chain[:-1]]
    layouts = [transfer.input_layout, *between, transfer.target_layout]
    real = verdict(copy_through(layouts, element))
    assert (found.lowers, real.verdict == "right") == (lowers, lowers != "no")
    if between:
        assert verdict(copy_through([layouts[0], layouts[-1]], element)).verdict != "right"
    for key in ("slm_store", "slm_load", "barrier") if lowers != "no" else ():
        assert getattr(real.messages, key) == found.work.get(key, 0)
