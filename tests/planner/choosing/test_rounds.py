"""The cheaper form wins, pins and `--no-rewrite` are obeyed, and plain kernels are solved once."""

import pytest

from tests.planner.transforms.accesses.kernels import (
    kernel,
    kinds,
    load,
    messages,
    reading,
    right,
    store,
)
from tests.support import files, needs
from xeplan.planner import check, explain, pipeline, plan
from xeplan.planner.choosing import rounds

ODD = files.kernel("rewrite/odd_pitch")
MIXED = files.kernel("rewrite/bias_by_transfer_read")


def report_of(result):
    [report] = result.report.kernels
    return report


def test_sums_are_scattered_from_where_they_are():
    text = files.kernel("llm/gemv")
    start = text.index("    %ty = ")
    scattered = text[:start] + """%i = vector.step : vector<64xindex>
        %first = vector.broadcast %m : index to vector<64xindex>
        %at = arith.addi %first, %i : vector<64xindex>
        %all = arith.constant dense<true> : vector<64xi1>
        xegpu.store %y, %Y[%at], %all
          : vector<64xf32>, memref<128xf32>, vector<64xindex>, vector<64xi1>
        """ + text[text.index("gpu.return") :]  # fmt: skip
    report = report_of(right(text))
    assert report.slm_bytes == 0
    assert report.cost <= report_of(plan(scattered, rewrite=False)).cost
    assert report.cost < report_of(plan(text, rewrite=False)).cost


def gathered(pitch, start="%b64", mask="dense<true>"):
    tile = "vector<16x32xindex>"
    return reading(
        "memref<4096xf16>",
        "16x32xf16",
        f"""%r = vector.step : vector<16xindex>
        %p = arith.constant dense<{pitch}> : vector<16xindex>
        %rp = arith.muli %r, %p : vector<16xindex>
        %r1 = vector.shape_cast %rp : vector<16xindex> to vector<16x1xindex>
        %r2 = vector.broadcast %r1 : vector<16x1xindex> to {tile}
        %j = vector.step : vector<32xindex>
        %j2 = vector.broadcast %j : vector<32xindex> to {tile}
        %s = vector.broadcast {start} : index to {tile}
        %rj = arith.addi %r2, %j2 : {tile}
        %o = arith.addi %rj, %s : {tile}
        %m = arith.constant {mask} : vector<16x32xi1>
        %x = xegpu.load %X[%o], %m
          : memref<4096xf16>, {tile}, vector<16x32xi1> -> vector<16x32xf16>""",
    )


@pytest.mark.parametrize(
    ("pitch", "start", "is_block"),
    [(128, "%b64", True), (128, "%b2", True), (128, "%b", False), (129, "%b64", False)],
)
def test_a_gather_of_a_dense_aligned_tile_is_a_block_load(pitch, start, is_block):
    assert (messages(right(gathered(pitch, start))).gather == 0) == is_block


def test_a_masked_gather_stays():
    assert messages(plan(gathered(128, mask="dense<false>"))).block_load == 0


def test_a_gather_and_a_scatter_change_together():
    result = right(files.kernel("other/gather_dense"))
    assert [kind for kind in kinds(result) if kind != "unused"] == ["block", "block"]


def test_a_tie_keeps_the_form():
    free = dict.fromkeys(("block_load", "block_store", "gather", "scatter"), 0)
    weights = free | {"cache_line": 0, "arithmetic": 0}
    assert kinds(plan(files.kernel("other/gather_dense"), weights=weights)) == []


@pytest.mark.parametrize(
    ("name", "most"), [("gemm_f16", 1), ("gemm_transposed_b", 1), ("softmax", 1), ("attention", 3)]
)
def test_an_ordinary_kernel_takes_few_solves(name, most, monkeypatch):
    calls, solve = [], pipeline.solve
    monkeypatch.setattr(pipeline, "solve", lambda *given: calls.append(given) or solve(*given))
    assert kinds(plan(files.kernel(f"reference/{name}"))) == []
    assert 1 <= len(calls) <= most


@pytest.mark.parametrize("weights", [{}, {"gather": 6}, {"arithmetic": 9}])
@pytest.mark.parametrize("name", ["gemm_bf16_bias_relu", "layer_norm"])
def test_starting_from_the_likely_forms_loses_nothing(name, weights, monkeypatch):
    text = files.kernel(f"reference/{name}")
    quick = report_of(plan(text, weights=weights))
    monkeypatch.setattr(rounds, "likely", lambda picks: {})
    slow = report_of(plan(text, weights=weights))
    assert (quick.cost, quick.rewrites) == (slow.cost, slow.rewrites)


def test_a_part_of_a_subgroups_load_is_loaded_alone():
    memref = "memref<96x64xf32>"
    body = load("32x64xf32", memref, "%b32, 0", "%w") + (
        "\n%x = vector.extract_strided_slice %w {offsets = [8, 16], sizes = [8, 16], "
        "strides = [1, 1]} : vector<32x64xf32> to vector<8x16xf32>"
    )
    assert messages(right(reading(memref, "8x16xf32", body, subgroups=1))).block_load == 1


def test_a_refusal_names_what_no_form_mends():
    body = load("16x40xf16", "memref<64x64xf16>", "0, 0", "%a")
    body += load("40x16xf16", "memref<64x64xf16>", "0, 0", "%w")
    body += "\n%x = xegpu.dpas %a, %w : vector<16x40xf16>, vector<40x16xf16> -> vector<16x16xf32>"
    body += store("16x16xf32", "memref<48x16xf32>", "%b16, 0")
    text = kernel("%X: memref<64x64xf16>, %Y: memref<48x16xf32>", body)
    report = report_of(plan(text, pins={"%x": "lane_layout = [1, 16]"}))
    assert "dpas.depth" in {cause.rule for cause in report.conflict}


def test_an_access_that_cannot_stay_is_refused_for_its_last_form():
    body = load("160xf32", "memref<300xf32>", "150", "%x") + store(
        "160xf32", "memref<300xf32>", "150"
    )
    text = kernel("%X: memref<300xf32>, %Y: memref<300xf32>", body, subgroups=5)
    assert "llvm22.gather" in {cause.rule for cause in report_of(plan(text, llvm="22")).conflict}


@pytest.mark.parametrize("text", [ODD, MIXED, files.kernel("traps/no_block_fits")])
def test_without_rewriting_a_refusal_offers_it(text):
    for result in (plan(text, rewrite=False), check(text)):
        [fix] = [fix for fix in report_of(result).fixes if fix.kind == "rewrite"]
        assert result.report.exit_status == 1
        assert fix.cost == report_of(plan(text, **fix.request)).cost


def test_check_does_not_pass_a_vector_access_among_complete_layouts():
    planned = plan(files.kernel("rewrite/byte_copy")).text
    extra = """%c0 = arith.constant 0 : index
        %w = vector.load %A[%c0, %c0] : memref<256x256xi8>, vector<64xi8>
        gpu.return"""
    assert check(planned).report.exit_status == 0
    assert check(planned.replace("gpu.return", extra)).report.exit_status == 1


def test_a_pinned_access_is_not_rewritten():
    layout = "sg_layout = [2, 1], sg_data = [8, 32]"
    written = ODD.replace("%tx[%c0, %c0]", f"%tx[%c0, %c0] <{{layout = #xegpu.layout<{layout}>}}>")
    for text, options in ((written, {}), (ODD, {"pins": {"%x": layout}})):
        report = report_of(plan(text, **options))
        [fix] = [fix for fix in report.fixes if fix.kind == "rewrite"]
        assert report.status == "unsatisfiable"
        assert plan(text, **options | fix.request).text
    assert kinds(plan(written, replan=True)) == ["gather", "scatter"]


def test_a_pin_on_a_transfer_goes_to_its_access():
    pins = {"%b": "sg_layout = [2], sg_data = [32]"}
    [value] = [v for v in report_of(plan(MIXED, pins=pins)).values if v.name == "%b"]
    assert "sg_layout = [2]" in value.layout


def test_explain_shows_each_rewrite():
    result = explain(ODD)
    assert [rewrite.message in result.summary for rewrite in report_of(result).rewrites] == [
        True
    ] * 2


@pytest.mark.parametrize(
    "name", ["softmax", "layer_norm", "matmul", "matmul_bias_relu", "attention"]
)
def test_a_vector_kernel_costs_no_more_than_its_twin(name):
    folder = needs.shared() / "corpus" / "lighthouse"
    vector, bare = (report_of(plan(folder / f"{name}.{form}.mlir")) for form in ("vector", "bare"))
    assert vector.status == "optimal"
    assert vector.cost <= bare.cost


def test_a_written_block_store_of_one_row_stays_in_its_loop():
    """IGC makes 275 instructions of this plan, and 384 of the one with a scatter."""
    report = report_of(plan(needs.shared() / "llm" / "embedding.mlir"))
    assert [anchor.op for anchor in report.anchors] == ["xegpu.load_nd", "xegpu.store_nd"]
