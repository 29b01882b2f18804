"""Files with many kernels: their symbols, `kernel`, and pins that name one."""

import re

import pytest

from tests.planner.rules.sketch import Sketch, field
from xeplan.planner import InputError, check, cli, explain, explore, plan, show_html

M, D, V = "memref<128x128xf32>", "!xegpu.tensor_desc<64x64xf32>", "vector<64x64xf32>"
ROWS, COLUMNS = "sg_layout = [4, 1], sg_data = [16, 64]", "sg_layout = [1, 4], sg_data = [64, 16]"
LOW = "inst_data = [2, 16]"


def module(name, load="", store="", target='<chip = "bmg">', function="k"):
    """The loop carries an index, for which LLVM 22 needs ops to be added."""
    load, store = (f"<{{layout = {layout}}}> " if layout else "" for layout in (load, store))
    return f"""gpu.module @{name} [#xevm.target{target}] {{
  gpu.func @{function}(%X: {M}, %Y: {M}, %n: index) kernel
      attributes {{known_block_size = array<i32: 64, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %tx = xegpu.create_nd_tdesc %X : {M} -> {D}
    %ty = xegpu.create_nd_tdesc %Y : {M} -> {D}
    %x = xegpu.load_nd %tx[0, 0] {load}: {D} -> {V}
    %at = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0) -> index {{
      xegpu.store_nd %x, %ty[%a, 0] {store}: {V}, {D}
      %next = arith.addi %a, %c1 : index
      scf.yield %next : index
    }}
    gpu.return
  }}
}}
"""


THREE = module("a") + module("b") + module("c", function="other")


def symbols(result):
    return [kernel.symbol for kernel in result.report.kernels]


def warnings(result):
    found = (one for kernel in result.report.kernels for one in kernel.diagnostics)
    return [one.message for one in found if one.severity == "warning"]


def pinned(result):
    return [k.symbol for k in result.report.kernels if field(k, "%x", "inst_data") == (2, 16)]


def test_every_kernel_is_reported_by_its_symbol():
    result = plan(THREE + module("broken").replace("load_nd", "no_such"))
    assert symbols(result) == ["@a::@k", "@b::@k", "@c::@other", "@broken::@k"]
    assert re.findall(r"(?m)^(\S+): optimal", result.summary) == symbols(result)[:3]


@pytest.mark.parametrize("command", [plan, check, explain, explore])
@pytest.mark.parametrize(
    ("kernel", "chosen"),
    [
        ("@b::@k", ["@b::@k"]),
        (["other", 'a::@"k"'], ["@a::@k", "@c::@other"]),
        ("@k", ["@a::@k", "@b::@k"]),
    ],
)
def test_only_the_named_kernels_are_worked_on(command, kernel, chosen):
    assert symbols(command(THREE, kernel=kernel)) == chosen


@pytest.mark.parametrize("llvm", ["24", "22"])
@pytest.mark.parametrize("replan", [False, True])
def test_other_kernels_keep_their_bytes_even_if_they_cannot_be_read(llvm, replan):
    alias = f"#rows = #xegpu.layout<{ROWS}>\n"
    before, after = module("a", "#rows"), module("c").replace("load_nd", "no_such")
    text = alias + before + module("b", "#rows") + after
    written = plan(text, kernel="@b::@k", llvm=llvm, replan=replan).mlir()
    assert alias in written and before in written and written.endswith(after)
    assert check(written, kernel="@b::@k", llvm=llvm).report.kernels[0].status == "feasible"


def test_an_unknown_kernel_is_refused_with_the_known_ones():
    for options in ({"kernel": "@b"}, {"pins": {"@b::@other::%x": LOW}}):
        with pytest.raises(InputError, match="the file has @a::@k, @b::@k, @c::@other"):
            plan(THREE, **options)


@pytest.mark.parametrize("name", ["@b::@k::%x", "@b::@k:%x", "@b::@k %x", "@b::@k::line:24"])
def test_a_pin_can_name_its_kernel(name):
    result = plan(THREE, pins={name: LOW})
    assert (pinned(result), warnings(result)) == (["@b::@k"], [])


@pytest.mark.parametrize(("name", "count"), [("%x", 3), ("@k::%x", 2)])
def test_a_pin_applies_to_all_that_it_matches_with_one_warning(name, count):
    result = plan(THREE, pins={name: LOW})
    [warning] = warnings(result)
    assert pinned(result) == re.findall(r"`(@\w+::@\w+)`", warning) == symbols(result)[:count]


def test_pins_go_with_the_choice_of_kernels():
    pins = {"@a::@k::%x": LOW, "%x": ROWS}
    result = plan(THREE, pins=pins, kernel="@b::@k")
    assert (pinned(result), warnings(result)) == ([], [])
    for name in ("line:8", "@b::@k::%nothing"):
        with pytest.raises(InputError, match="names no vector"):
            plan(THREE, pins={name: LOW}, kernel="@b::@k")


def test_a_pin_on_one_kernel_does_not_change_how_another_is_checked():
    result = check(plan(THREE).text, pins={"@a::@k::%x": "lane_layout = [1, 16]"})
    assert [kernel.cost is None for kernel in result.report.kernels] == [False, True, True]


def test_a_fix_leaves_the_layouts_of_other_kernels():
    text = module("a", f"#xegpu.layout<{LOW}>") + module("b", "#xegpu.layout<inst_data = [64, 16]>")
    fixes = [fix for fix in plan(text).report.kernels[1].fixes if fix.kind in ("pins", "layout")]
    assert len(fixes) == 2
    for fix in fixes:
        result = plan(text, **fix.request)
        assert (result.report.exit_status, pinned(result), warnings(result)) == (0, ["@a::@k"], [])


def test_the_flag_is_repeatable_and_reaches_the_page(tmp_path, capfd):
    (tmp_path / "k.mlir").write_text(THREE)
    flags = ["--kernel", "@a::@k", "--kernel", "@other"]
    for command in ("plan", "show"):
        assert cli.run([command, str(tmp_path / "k.mlir"), *flags]) == 0
        assert re.findall(r"(?m)^(\S+): optimal", capfd.readouterr().err) == [
            "@a::@k",
            "@c::@other",
        ]
    page = show_html(THREE, kernel="@other")
    assert "@c::@other" in page and "@a::@k" not in page


@pytest.mark.parametrize("target", ["", "<O = 3>", "<>", ", #xevm.target"])
def test_a_target_without_a_chip_is_bmg(target):
    [report] = plan(module("a", target=target)).report.kernels
    [named] = plan(module("a")).report.kernels
    assert (report.chip, report.diagnostics) == ("bmg", named.diagnostics)
    assert not any("bmg" in one.message for one in report.diagnostics)


def test_check_holds_a_conversion_against_the_file_only_if_it_is_needed():
    needed = check(module("a", f"#xegpu.layout<{ROWS}>", f"#xegpu.layout<{COLUMNS}>"))
    assert ["an SLM conversion of `%x`" in warning for warning in warnings(needed)] == [True]
    # A second load would do, but where SLM is free the best completion goes through it.
    k = Sketch(4)
    k.store(k.load("64x64xf32", "%x"), ROWS)
    k.store("%x", COLUMNS)
    free = ("slm_load", "slm_store", "slm_line", "barrier", "arithmetic")
    chosen = check(k.text, weights=dict.fromkeys(free, 0))
    assert "slm" in [one.kind for one in chosen.report.kernels[0].conversions]
    assert warnings(chosen) == []
