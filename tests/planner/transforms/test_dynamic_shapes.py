"""A descriptor of a dynamic memref is given its shape, where the compiler needs that."""

import pytest

from xeplan.planner import plan

KERNEL = """gpu.module @m {{
  gpu.func @k(%X: {memref}) kernel attributes {{known_block_size = array<i32: 32, 1, 1>}} {{
    %t = xegpu.create_nd_tdesc %X : {memref} -> !xegpu.tensor_desc<{tile}>
    %x = xegpu.load_nd %t[{at}] : !xegpu.tensor_desc<{tile}> -> vector<{tile}>
    xegpu.store_nd %x, %t[{at}] : vector<{tile}>, !xegpu.tensor_desc<{tile}>
    gpu.return
  }}
}}
"""


@pytest.mark.parametrize("rewrite", [True, False])
@pytest.mark.parametrize(
    ("memref", "tile", "written"),
    [
        ("?x64xf32", "16x32xf32", "shape: [%X_sizes#0, 64], strides: [64, 1] :"),
        ("8x?xf32, 0", "16x32xf32", "shape: [8, %X_sizes#1], strides: [%X_strides#0, 1] :"),
        ("8x64xf32, strided<[?, 1]>", "16x32xf32", "shape: [8, 64], strides: [%X_strides#0, 1] :"),
        ("?xf32", "256xf32", "shape: [%X_sizes], strides: [1] :"),
        ("8x64xf32, strided<[64, 1], offset: ?>", "16x32xf32", "create_nd_tdesc %X :"),
    ],
)
def test_the_shape_is_written_once(memref, tile, written, rewrite):
    at = ", ".join("0" * tile.count("x"))
    text = KERNEL.format(memref=f"memref<{memref}>", tile=tile, at=at)
    planned = plan(text, rewrite=rewrite).text
    assert written in planned
    assert plan(planned).text == planned
    assert "shape:" not in plan(text, llvm="main").text
