"""Memrefs that change from trip to trip."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, kinds, right, store
from tests.support.verifying import verdict
from xeplan.planner import plan

OUT, TILE = "memref<96x32xf32>", "vector<8x16xf32>"
VIEW = "memref<64x32xf32, strided<[64, 1], offset: ?>>"


def using(kind):
    """Adds an element of `%now` to a tile of it."""
    return f"""%t = vector.load %now[%c0, %c0] : {kind}, {TILE}
        %e = memref.load %now[%b, %c1] : {kind}
        %s = vector.broadcast %e : f32 to {TILE}
        %x = arith.addf %t, %s : {TILE}{store("8x16xf32", OUT, "%b32, %c0")}"""


def rotating(kind):
    body = f"""%r:3 = scf.for %i = %c0 to %c8 step %c1 iter_args(%now = %A, %p = %B, %q = %C)
          -> ({kind}, {kind}, {kind}) {{
        {using(kind)}
        scf.yield %p, %q, %now : {kind}, {kind}, {kind}
        }}"""
    return kernel(f"%A: {kind}, %B: {kind}, %C: {kind}, %Y: {OUT}", body)


def advancing(following):
    whole = "memref<256x64xf32>"
    body = f"""%first = memref.subview %A[%b, 0] [64, 32] [1, 1] : {whole} to {VIEW}
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%now = %first) -> ({VIEW}) {{
        {using(VIEW)}
        %next = {following.format(whole=whole, view=VIEW)}
        scf.yield %next : {VIEW}
        }}"""
    return kernel(f"%A: {whole}, %B: {whole}, %Y: {OUT}", body)


@pytest.mark.parametrize("kind", ["memref<64x64xf32>", "memref<64x65xf32>", "memref<?x?xf32>"])
def test_buffers_that_take_turns_are_numbered(kind):
    assert "carried" in kinds(right(rotating(kind)))


def test_a_view_that_moves_is_its_offset():
    right(advancing("memref.subview %A[%i, 16] [64, 32] [1, 1] : {whole} to {view}"))
    right(advancing("memref.subview %now[%c1, 0] [64, 32] [1, 1] : {view} to {view}"))


def test_a_view_that_moves_to_another_buffer_is_refused():
    text = advancing("memref.subview %B[%i, 0] [64, 32] [1, 1] : {whole} to {view}")
    assert "target.carried_memref" in plan(text).summary


def test_the_compiler_loses_a_carried_memref():
    text = rotating("memref<64x64xf32>").replace("32, 1, 1", "16, 1, 1")
    assert "unrealized_conversion_cast" in verdict(text).detail
