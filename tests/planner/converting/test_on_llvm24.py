"""The verdicts of `convert` for LLVM 24, beside what that compiler does."""

from collections import Counter
from itertools import pairwise, product

import pytest

from benchmarks.lane_pairs import ALL, HALVES, lanes, pairs
from tests.support import needs
from xeplan.models.types import vector
from xeplan.planner import convert

ir, passmanager = needs.package("torch_mlir.ir"), needs.package("torch_mlir.passmanager")
TO_LANES = "xegpu-sg-to-lane-distribute"
FROM_WORKGROUP = (
    "xegpu-propagate-layout{layout-kind=subgroup},xegpu-wg-to-sg-distribute,cse,lower-affine,cse,"
    "xegpu-propagate-layout{layout-kind=inst},xegpu-blocking,canonicalize,cse,"
    f"xegpu-propagate-layout{{layout-kind=lane}},{TO_LANES},canonicalize"
)


def lowered(body, passes, arguments=""):
    """The kernel after the passes, or None if they fail or leave a conversion."""
    text = f"gpu.module @m [#xevm.target] {{ gpu.func @k({arguments}) {{\n{body}\ngpu.return }} }}"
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
        assert (found.lowers == "one op" and not found.suspect) == sound, (tile, source, target)
        seen[sound, targets["main"].lowers] += 1
    assert min(seen[True, "one op"], seen[False, "one op"], seen[False, "no"]) >= 5


def layout(grid, inst, lane_layout="[1, 16]", lane_data="[1, 1]"):
    return f"sg_layout={grid}, inst_data={inst}, lane_layout={lane_layout}, lane_data={lane_data}"


ROWS, BLOCKS = [4, 1], [2, 2]


@pytest.mark.parametrize(
    ("element", "source", "target", "verdict"),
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
    element, source, target, verdict
):
    transfer = convert(f"64x64x{element}", source, target)
    found, kind = transfer.targets["24"], transfer.type
    between = [hop.target_layout for hop in found.chain[:-1]]
    layouts = [transfer.input_layout, *between, transfer.target_layout]
    buffer, tile = f"memref<64x64x{element}>", f"!xegpu.tensor_desc<64x64x{element}>"
    code = lowered(
        f"%x = xegpu.create_nd_tdesc %X : {buffer} -> {tile}\n"
        f"%y = xegpu.create_nd_tdesc %Y : {buffer} -> {tile}\n"
        f"%v0 = xegpu.load_nd %x[0, 0] <{{layout = {layouts[0]}}}> : {tile} -> {kind}\n"
        + conversions(layouts, kind)
        + f"xegpu.store_nd %v{len(layouts) - 1}, %y[0, 0] <{{layout = {layouts[-1]}}}> "
        f": {kind}, {tile}",
        FROM_WORKGROUP,
        f"%X: {buffer}, %Y: {buffer}",
    )
    assert (found.lowers, code is None) == (verdict, verdict == "no")
    if code:
        ops = {"slm_store": "store_matrix", "slm_load": "load_matrix", "barrier": "gpu.barrier"}
        assert {key: code.count(op) for key, op in ops.items()} == {
            key: found.work.get(key, 0) for key in ops
        }
