"""No fix does harm, and a refusal's next step leads to a plan."""

import pytest

from tests.planner.explaining.test_golden import (
    CONFLICTS,
    GATHER,
    REGRIDDED,
    buffers,
    grid,
    kernel,
    load,
    negate,
    product,
    store,
)
from tests.support import files
from xeplan.planner import plan

ROW_MAXIMA = kernel(
    buffers(X="f32", Y="f32"),
    load("x", "X", "8x40xf32")
    + "\n%low = arith.constant dense<0xFF800000> : vector<8xf32>"
    + "\n%m = vector.multi_reduction <maximumf>, %x, %low [1] : vector<8x40xf32> to vector<8xf32>"
    + "\n%c = vector.shape_cast %m : vector<8xf32> to vector<8x1xf32>"
    + "\n%y = vector.broadcast %c : vector<8x1xf32> to vector<8x40xf32>"
    + store("y", "Y", "8x40xf32"),
    subgroups=1,
)


def fixes(text, llvm="24", **options):
    [report] = plan(text, llvm=llvm, **options).report.kernels
    assert report.status == "unsatisfiable"
    return report.fixes


def tiles(text):
    return [fix.message.split()[3] for fix in fixes(text, rewrite=False) if fix.kind == "shape"]


@pytest.mark.parametrize(("columns", "offered"), [(48, ["24x48"]), (40, ["24x32"])])
def test_a_tile_is_never_larger_than_its_buffer(columns, offered):
    assert tiles(negate("24x40xf16", 1).replace("512x512", f"512x{columns}")) == offered


def test_a_tile_that_nothing_cuts_short_divides_its_buffer():
    text = negate("24x40xf16", 1).replace(
        "desc<24x40xf16", "desc<24x40xf16, #xegpu.block_tdesc_attr<boundary_check = false>"
    )
    assert tiles(text) == ["24x32"]
    assert tiles(text.replace("512x512", "512x120")) == []


@pytest.mark.parametrize("text", [ROW_MAXIMA, product(k=40)])
def test_an_extent_that_is_summed_over_is_not_changed(text):
    assert tiles(text) == []
    [report] = plan(text, rewrite=False).report.kernels
    assert any("pad " in cause.advice for cause in report.conflict)


@pytest.mark.parametrize(("depth", "offered"), [(480, ["128x48"]), (160, ["128x32"]), (120, [])])
def test_a_loop_may_cut_k_elsewhere_if_no_rest_is_left(depth, offered):
    body = f"""%c0 = arith.constant 0 : index
        %step = arith.constant 40 : index
        %end = arith.constant {depth} : index
        %zero = arith.constant dense<0.0> : vector<128x128xf32>
        %c = scf.for %k = %c0 to %end step %step iter_args(%s = %zero) -> vector<128x128xf32> {{"""
    body += (load("a", "A", "128x40xf16") + load("b", "B", "40x128xf16")) + (
        "\n%n = xegpu.dpas %a, %b, %s : vector<128x40xf16>, vector<40x128xf16>, "
        "vector<128x128xf32> -> vector<128x128xf32>\nscf.yield %n : vector<128x128xf32>\n}"
    )
    text = kernel(buffers(A="f16", B="f16", C="f32"), body + store("c", "C", "128x128xf32"))
    assert tiles(text) == offered


@pytest.mark.parametrize(("subgroups", "offered"), [(8, False), (1, True)])
def test_subgroup_level_is_offered_only_where_no_subgroup_repeats_another(subgroups, offered):
    body = load("x", "X", "32x16xf32") + (
        "\n%y = vector.extract_strided_slice %x {offsets = [0, 0], sizes = [8, 16], "
        "strides = [1, 1]} : vector<32x16xf32> to vector<8x16xf32>"
    )
    text = kernel(buffers(X="f32", Y="f32"), body + store("y", "Y", "8x16xf32"), subgroups)
    assert plan(text, llvm="22", level="subgroup").text
    assert (
        "level" in {fix.kind for fix in fixes(text, "22", level="workgroup", rewrite=False)}
    ) == offered


def test_tiles_of_a_subgroups_own_are_not_offered_workgroup_level():
    shared = negate("64x64xf32", first=grid(8, 1))
    own = shared.replace("%x_tile =", "%id = gpu.subgroup_id : index\n%x_tile =")
    own = own.replace("[0, 0]", "[%id, 0]")
    kinds = [{fix.kind for fix in fixes(text, level="subgroup")} for text in (shared, own)]
    assert ["level" in found for found in kinds] == [True, False]


def test_the_nearest_grid_keeps_as_many_subgroups_busy():
    text, options, _ = CONFLICTS["uneven_grid"]
    [nearest] = [fix for fix in fixes(text, **options) if fix.kind == "layout"]
    assert "sg_layout = [4, 1]" in nearest.message


def test_no_more_slm_is_offered_than_the_chip_has():
    text = negate("256x256xf32", first=grid(8, 1, 256), second=grid(2, 4, 256))
    assert "budget" not in {fix.kind for fix in fixes(text, rewrite=False)}
    larger = fixes(text, chip="cri", slm_bytes=2**17, rewrite=False)
    assert "budget" in {fix.kind for fix in larger}


def test_a_dropped_pin_does_not_take_the_subgroup_count_with_it():
    text = GATHER.replace("attributes {known_block_size = array<i32: 128, 1, 1>}", "")
    pins = {"%x": "sg_layout = [8], inst_data = [64]"}
    [dropped] = [fix for fix in fixes(text, pins=pins) if fix.kind == "pins"]
    [report] = plan(text, llvm="24", **dropped.request).report.kernels
    assert (report.cost, report.subgroups) == (dropped.cost, 8)
    assert "--subgroups 8" in dropped.message


def test_fixes_come_cheapest_first_and_an_untested_compiler_last():
    *tested, last = fixes(REGRIDDED, "22")
    assert [fix.cost for fix in tested] == sorted(fix.cost for fix in tested)
    assert tested[-1].request == {"llvm": "24"}
    assert (last.request, last.tested, "untested" in last.message) == (
        {"llvm": "main"},
        False,
        True,
    )


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [
        ("cumsum", "`vector.scan`", "shifted"),
        ("splitk_atomic", "`xegpu.atomic_rmw`", "scratch buffer"),
        ("rope_interleaved", "interleave` works within a lane", "two xegpu.load"),
        ("int8_scaled_gemm", "integer `xegpu.dpas`", "arith.sitofp"),
    ],
)
def test_a_kernel_that_follows_its_advice_has_a_plan(name, cause, advice):
    refusal = plan(files.kernel(f"llm/{name}"), rewrite=False)
    assert refusal.text is None
    assert cause in refusal.summary
    assert any(advice in cause.advice for cause in refusal.report.kernels[0].conflict)
    assert plan(files.kernel(f"advised/{name}"), llvm="24").text


@pytest.mark.parametrize("name", ["traps/no_block_fits", "reference/gemm_i8"])
def test_a_refused_kernel_has_a_tested_fix(name):
    text = files.kernel(name)
    found = fixes(text, rewrite=False)
    assert found
    for fix in found:
        assert fix.tested
        assert plan(fix.kernel or text, **{"rewrite": False} | fix.request).text


def test_the_weight_of_a_last_resort_is_not_shown_as_a_cost():
    [fix] = [x for x in fixes(files.kernel("reference/gemm_i8")) if x.request.get("llvm") == "22"]
    assert fix.message.endswith("(with a lowering that may fail)")
