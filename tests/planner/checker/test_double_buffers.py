"""Two buffers in SLM that take turns, which need one barrier a trip and race without it."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, load, right, store
from tests.support.verifying import verdict
from xeplan.planner import check

MATRIX, TILE = "memref<256x32xf32>", "16x32xf32"
SLM, SHARED = "memref<2048xi8, 3>", "!xegpu.mem_desc<16x32xf32>"
BY_ROWS, BY_COLUMNS = "sg_layout = [2, 1]", "sg_layout = [1, 2]"
EVEN = """%trip = arith.divui %k, %c16 : index
    %slot = arith.remui %trip, %c2 : index
    %even = arith.cmpi eq, %slot, %c0 : index"""
SELECT = f"%now = arith.select %even, %P, %Q : {SLM}"
# What the loop carries, how it finds this trip's buffer, and what it hands on.
TURNS = {
    "parity": ("", f"{EVEN}\n{SELECT}", ""),
    "branch": (
        "",
        f"""{EVEN}
        %now = scf.if %even -> {SLM} {{
          scf.yield %P : {SLM}
        }} else {{
          scf.yield %Q : {SLM}
        }}""",
        "",
    ),
    "swap": (
        f"iter_args(%now = %P, %next = %Q) -> ({SLM}, {SLM})",
        "",
        f"scf.yield %next, %now : {SLM}, {SLM}",
    ),
    "flip": (
        "iter_args(%slot = %c0) -> (index)",
        f"%even = arith.cmpi eq, %slot, %c0 : index\n{SELECT}",
        "%other = arith.subi %c1, %slot : index\nscf.yield %other : index",
    ),
}


def exchanging(turn):
    carried, choice, handed = TURNS[turn]
    body = f"""%P = memref.alloca() : {SLM}
        %Q = memref.alloca() : {SLM}
        scf.for %k = %c0 to %c64 step %c16 {carried} {{
          {choice}{load(TILE, MATRIX, "%k, %c0")}
          %m = xegpu.create_mem_desc %now : {SLM} -> {SHARED}
          xegpu.store_matrix %x, %m[0, 0] : vector<{TILE}>, {SHARED}
          gpu.barrier
          %y = xegpu.load_matrix %m[0, 0] : {SHARED} -> vector<{TILE}>
          {store(TILE, "memref<64x32xf32>", "%k, %c0", "%y")}
          {handed}
        }}"""
    return kernel(f"%X: {MATRIX}, %Y: memref<64x32xf32>", body, grid=1)


@pytest.mark.parametrize("turn", TURNS)
def test_buffers_that_take_turns_need_one_barrier(turn):
    planned = right(exchanging(turn), pins={"%x": BY_ROWS, "%y": BY_COLUMNS}, forbid=["slm"])
    assert planned.report.kernels[0].status == "optimal"
    assert planned.text.count("gpu.barrier") == 1
    one_buffer = planned.text.replace("%Q = memref.alloca() :", f"%Q = memref.cast %P : {SLM} to")
    assert verdict(one_buffer).verdict == "wrong"
    assert "race" in check(one_buffer).summary


def test_a_long_chain_of_branches_that_choose_a_buffer():
    steps = "".join(
        f"""%m{n + 1} = scf.if %first -> {MATRIX} {{
          scf.yield %m{n} : {MATRIX}
        }} else {{
          scf.yield %X : {MATRIX}
        }}\n"""
        for n in range(400)
    )
    body = f"""%first = arith.cmpi eq, %b, %c0 : index
        {steps}
        {load(TILE, MATRIX, "%b16, %c0", source="%m400")}
        {store(TILE, MATRIX, "%b16, %c0")}"""
    text = kernel(f"%m0: {MATRIX}, %X: {MATRIX}, %Y: {MATRIX}", body)
    assert check(text).report.exit_status == 0
