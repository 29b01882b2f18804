"""The launch cost, against bounds that follow from the chip's figures alone, and trip counts."""

import json
import re

import pytest

from benchmarks.tuned_gemms import Variant, gemm
from xeplan.models.chips import CHIPS
from xeplan.planner import InputError, cli, load_chip, plan

TILE = Variant(256, 256, 32, 32)
B580 = CHIPS["bmg"].throughput


def report_of(text, **options):
    [report] = plan(text, **options).report.kernels
    return report


def launch(text, **options):
    return report_of(text, **options).launch_cost


def prefetching(text, hints=""):
    ahead = (
        f"xegpu.prefetch_nd %ta[%i, %k] {hints} : !xegpu.tensor_desc<256x32xf16>\n"
        f"xegpu.prefetch_nd %tb[%k, %j] {hints} : !xegpu.tensor_desc<32x256xf16>\n"
    )
    return text.replace("      %a = ", ahead + "%a = ")


def test_a_large_product_keeps_the_matrix_engines_more_than_half_busy():
    products = 4096**3 // (8 * 16 * 16)
    least = products * B580.mma_cycles / (B580.cores * B580.engines)
    assert least < launch(prefetching(gemm(4096, 4096, 4096, TILE))) < 2 * least


def test_a_shallow_product_is_bound_by_the_memory():
    least = 2 * 4 * 8192**2 / B580.memory_bytes_per_cycle
    assert least < launch(gemm(8192, 8192, 32, TILE)) < 1.3 * least


def test_prefetches_cost_a_subgroup_more_and_the_launch_less():
    bare = gemm(4096, 4096, 4096, TILE)
    without, with_them = report_of(bare), report_of(prefetching(bare))
    assert with_them.cost > without.cost
    assert 1.2 < without.launch_cost / with_them.launch_cost < 1.6  # Intel measured 1.38


def test_a_prefetch_that_the_chip_ignores_earns_nothing():
    bare, hints = gemm(4096, 4096, 4096, TILE), "<{l1_hint = #xegpu.cache_hint<cached>}>"
    texts = (prefetching(bare, hints), bare, prefetching(bare))
    heeded, none, ignored = (launch(text, chip="pvc") for text in texts)
    assert heeded < none < ignored


def test_small_tiles_win_where_large_ones_leave_cores_idle():
    small = Variant(64, 64, 32, 8)
    assert launch(gemm(256, 256, 4096, small)) < launch(gemm(256, 256, 4096, TILE)) / 4
    assert launch(gemm(8192, 8192, 4096, small)) > launch(gemm(8192, 8192, 4096, TILE))


def test_an_unknown_grid_counts_as_one_workgroup():
    one = gemm(256, 256, 1024, TILE)
    known, unknown = report_of(one), report_of(re.sub(r",\s+known_grid_size = .*>", "", one))
    assert (known.workgroups, unknown.workgroups) == (1, None)
    assert known.launch_cost == unknown.launch_cost


def test_slm_limits_the_workgroups_on_a_core():
    text = gemm(4096, 4096, 1024, Variant(64, 64, 32, 8))
    buffer = "%slm = memref.alloca() : memref<100000xi8, 3>\n    %c0 = "
    assert launch(text.replace("%c0 = ", buffer, 1)) > 1.1 * launch(text)


def test_a_chip_file_changes_single_figures(tmp_path):
    (tmp_path / "chip.toml").write_text('base = "pvc"\n[throughput]\ncores = 8\n')
    chip, text = load_chip(tmp_path / "chip.toml"), gemm(2048, 2048, 1024, TILE)
    assert chip.throughput.mma_cycles == CHIPS["pvc"].throughput.mma_cycles
    assert 4 < launch(text, chip=chip) / launch(text, chip="pvc") <= 8


def test_a_batch_is_sorted_with_failures_last(tmp_path, capsys):
    texts = {
        "broken": "gpu.module {",
        "large": gemm(256, 256, 4096, TILE),
        "small": gemm(256, 256, 4096, Variant(64, 64, 32, 8)),
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.mlir").write_text(text)
    assert cli.run(["plan", str(tmp_path), "--json", "--sort", "launch_cost", "-j", "1"]) == 2
    kernels = json.loads(capsys.readouterr().out)["kernels"]
    assert [kernel["file"].rpartition("/")[2][:-5] for kernel in kernels] == [*texts][::-1]


NESTED = """gpu.module @m { gpu.func @k(%X: memref<64x64xf32>, %n: index) kernel {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = xegpu.create_nd_tdesc %X : memref<64x64xf32> -> !xegpu.tensor_desc<8x16xf32>
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %n step %c1 {
      scf.for %once = %c0 to %c1 step %c1 {
        %x = xegpu.load_nd %t[%i, %c0] : !xegpu.tensor_desc<8x16xf32> -> vector<8x16xf32>
        xegpu.store_nd %x, %t[%j, 16] : vector<8x16xf32>, !xegpu.tensor_desc<8x16xf32>
      }
    }
  }
  gpu.return
} }"""


@pytest.mark.parametrize(
    ("trips", "stores"),
    [({}, 16 * 16), ({"%i": 3}, 3 * 16), ({"line:5": 3, "@m::@k::%j": 5}, 3 * 5)],
)
def test_each_loop_takes_its_own_trip_count(trips, stores):
    report = report_of(NESTED, subgroups=1, trips=trips)
    assert (report.messages.block_store, report.counts_exact) == (stores, False)


def test_a_trip_count_never_overrides_constant_bounds():
    report = report_of(NESTED, subgroups=1, trips={"%once": 9})
    assert report.messages.block_store == 16 * 16
    assert any("is ignored" in found.message for found in report.diagnostics)


def test_a_trip_count_must_name_a_loop():
    with pytest.raises(InputError, match="`%x` names no loop"):
        plan(NESTED, subgroups=1, trips={"%x": 9})
