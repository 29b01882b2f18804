"""`--prefetch`, held to the addresses that the lowered code asks for."""

import math
from collections import defaultdict

import numpy as np
import pytest

from benchmarks.tuned_gemms import Variant, gemm
from tests.planner.transforms.accesses.kernels import kinds, load, messages, reading, right
from tests.support import needs
from tests.support.verifying import judge
from xeplan.planner import plan

GEMM = gemm(192, 128, 160, Variant(64, 64, 32, 4))
PROLOGUE = -1


def requests(text):
    """The addresses of each trip's loads and prefetches, with repeats; and the trips that ran."""
    compiler = judge()
    from xeplan.planner.toolchain.simulator import inputs, machine, running
    from xeplan.planner.toolchain.simulator.ops import OPS, xevm

    [kernel] = compiler.kernels(text)
    launched = compiler.launched(kernel)
    code = compiler.lower(launched).code
    bodies = [op.regions[0] for op in code.regions[0].walk() if op.name == "scf.for"]
    [body] = [block for block in bodies if any("blockload" in op.name for op in block.walk())]
    inside, found, trips = set(body.walk()), defaultdict(list), [PROLOGUE]

    def record(state, op, *operands):
        columns = op.integer("tile_width") * op.integer("v_blocks")
        addresses, mask = xevm._block(state, op, operands, columns)
        kind = "load" if op.results else "prefetch"
        if op in inside or kind == "prefetch":
            asked = addresses[np.broadcast_to(True if mask is None else mask, addresses.shape)]
            found[kind, trips[-1]].append(asked)
        return OPS[op.name](state, op, *operands)

    class Counting(machine.Machine):
        def run(self, block, arguments):
            if block is body:
                trips.append(trips[-1] + 1)
            return super().run(block, arguments)

    handlers = OPS | dict.fromkeys(("xevm.blockload2d", "xevm.blockprefetch2d"), record)
    device = machine.Device(launched.chip, launched.block, math.inf)
    runner = running.Runner(machine.Code(code, handlers), device, (device.subgroups, 16))
    call = inputs.Inputs(kernel).call(inputs.CallChoice())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "Machine", Counting)
        assert not runner.run(running.Scenario(call, (3, 2, 1), [(1, 1, 0)])).failure
    return {key: np.concatenate(parts) for key, parts in found.items()}, trips[1:]


def assert_ahead(text, distance, trips):
    asked, run = requests(text)
    assert len(run) == trips
    for trip in run:
        early = asked["prefetch", trip - distance if trip >= distance else PROLOGUE]
        assert np.isin(asked["load", trip], early).all()
        # The subgroups share the work: none asks for what another does.
        assert len(np.unique(early)) == len(early)


@pytest.mark.parametrize("distance", [1, 2, 3])
def test_every_element_is_prefetched_so_many_trips_before_its_load(distance):
    result = right(GEMM, prefetch=distance)
    assert kinds(result) == ["prefetch", "prefetch"]
    assert_ahead(result.text, distance, 5)


def test_lighthouses_product_takes_no_more_prefetches_than_its_own():
    result = plan(needs.shared() / "corpus/lighthouse/matmul.bare.mlir", prefetch=2)
    assert 0 < messages(result).prefetch <= 516
    assert_ahead(result.text, 2, 128)


def summing(head, at="%b16, %k", before=""):
    tile, memref = "vector<16x32xf32>", "memref<48x256xf32>"
    body = f"""%zeros = arith.constant dense<0.0> : {tile}
        %end = arith.addi %b32, %c64 : index
        %x = scf.for %k = {head} iter_args(%sum = %zeros) -> ({tile}) {{
          {before}{load("16x32xf32", memref, at, "%a")}
          %next = arith.addf %sum, %a : {tile}
          scf.yield %next : {tile}
        }}"""
    return reading(memref, "16x32xf32", body)


def test_a_loop_with_bounds_known_at_run_time():
    assert_ahead(right(summing("%c0 to %end step %c32"), prefetch=2).text, 2, 3)


def test_a_distance_beyond_the_loop_is_cut_to_it():
    assert_ahead(right(summing("%c0 to %c64 step %c32"), prefetch=5).text, 1, 2)


def notes(result):
    return [note.message for note in result.report.kernels[0].diagnostics]


def test_only_a_streaming_loop_without_prefetches_gets_a_note():
    def advised(text):
        return any("`--prefetch" in message for message in notes(plan(text)))

    assert advised(GEMM)
    assert not advised(plan(GEMM, prefetch=2).text)
    assert not advised(summing("%c0 to %c64 step %c32", at="%b16, 0"))


def test_an_address_that_cannot_be_foreseen_is_named():
    before = """%big = arith.cmpf ogt, %sum, %zeros : vector<16x32xf32>
        %no = arith.constant 0 : i32
        %ones = arith.extui %big : vector<16x32xi1> to vector<16x32xi32>
        %any = vector.multi_reduction <maxsi>, %ones, %no [0, 1] : vector<16x32xi32> to i32
        %row = arith.index_cast %any : i32 to index"""
    result = plan(summing("%c0 to %c64 step %c32", "%row, %k", before), prefetch=1)
    assert messages(result).prefetch == 0
    assert any("is not prefetched" in message for message in notes(result))


def test_prefetches_carry_the_hints_without_which_pvc_ignores_them():
    result = plan(GEMM, prefetch=1, chip="pvc")
    assert not any("hint" in message for message in notes(result))
    assert (
        result.report.kernels[0].launch_cost < plan(GEMM, chip="pvc").report.kernels[0].launch_cost
    )
