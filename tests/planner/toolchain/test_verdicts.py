"""Each verdict, on small model-written kernels that LLVM 24 really lowers."""

import re

import pytest

from benchmarks.generators import graphs
from tests.planner.checker.kernels import Kernel, layout
from tests.support import needs
from tests.support.verifying import planned_right, verdict
from xeplan.models.chips import CHIPS
from xeplan.planner import verify

needs.llvm()

TILE = "32x32xf32"
ROWS = layout([4, 1], [8, 32], [8, 16])
SQUARES = layout([2, 2], [16, 16], [8, 16])


def copy(how=ROWS, at=None, memref=None, grid=None):
    k = Kernel(4, grid=grid)
    if memref:
        k.arguments = {"%in": memref, "%out": memref}
    k.add("%x = gpu.block_id x")
    k.add("%c32 = arith.constant 32 : index")
    k.add("%row = arith.muli %x, %c32 : index")
    k.store(k.load(TILE, how, "%in", at), how, "%out", at)
    return k.text()


def judged(text, **options):
    """The exit status, the verdict and its detail."""
    report = verify(text, **options).report
    (kernel,) = report.kernels
    return report.exit_status, kernel.verification.verdict, kernel.verification.detail


def test_a_copy_is_right_and_its_messages_are_counted():
    (kernel,) = verify(copy()).report.kernels
    assert (kernel.status, kernel.verification.verdict) == ("feasible", "right")
    assert {name: n for name, n in kernel.verification.messages if n} == {
        "block_load": 2,
        "block_store": 2,
    }


@pytest.mark.parametrize(("end", "loads", "exact"), [("%c8", 16, True), ("%n", 10, False)])
def test_messages_are_weighted_by_trips(end, loads, exact):
    k = Kernel(4)
    k.arguments["%n"] = "index"
    k.add(f"scf.for %i = %c0 to {end} step %c1 {{")
    k.store(k.load(TILE, ROWS, "%in", "%i, 0"), ROWS, "%out")
    k.add("}")
    found = verdict(k.text(), trip_count=5)
    assert (found.verdict, found.messages.block_load, found.counts_exact) == ("right", loads, exact)


def test_the_first_wrong_element_is_named_with_its_buffer():
    """Two subgroups run a grid of four, so rows 16 to 31 of the tile are never written."""
    status, found, detail = judged(copy(at="64, 32").replace("i32: 64", "i32: 32"))
    assert (status, found) == (1, "wrong")
    assert re.match(r"`%out\[80, 32\]` is \S+ instead of \S+, and 511 more are wrong", detail)


def test_a_small_error_in_a_product_is_no_rounding():
    k = Kernel()
    a, b = layout(inst=[8, 16]), layout(inst=[16, 16], per=[2, 1])
    product = k.dpas(k.load("8x256xf16", a), k.load("256x16xf16", b), "8x16xf32", (a, b, a))
    k.store(product, a, "%out")
    assert verdict(k.text()).verdict == "right"
    assert verdict(k.text().replace("dense<0.0>", "dense<0.01>"), k.text()).verdict == "wrong"


def test_a_fault_in_the_last_workgroup_is_found():
    right = copy(at="%row, 0", grid=8)
    clamp = "%c7 = arith.constant 7 : index\n%y = arith.remui %x, %c7 : index\n%c32 ="
    found = verdict(right.replace("%c32 =", clamp).replace("muli %x", "muli %y"), right)
    assert (found.verdict, found.detail[:14]) == ("wrong", "`%out[224, 0]`")


def handed_over(barrier, memref=None):
    k = Kernel(4)
    if memref:
        k.arguments["%shared"] = memref
    k.store(k.load(TILE, ROWS), ROWS, "%shared", "96, 0")
    k.add(barrier)
    k.store(k.load(TILE, SQUARES, "%shared", "96, 0"), SQUARES)
    return k.text()


@pytest.mark.parametrize("memref", [None, "memref<65536x65536xf32>"])
def test_a_race_is_wrong_though_lockstep_hides_it(memref):
    status, found, detail = judged(handed_over("", memref))
    assert (status, found) == (1, "wrong")
    assert re.match(r"a race on `%shared\[96, 16\]`: subgroup 1 loads what subgroup 0 st", detail)
    assert judged(handed_over("gpu.barrier", memref))[:2] == (0, "right")


def test_a_race_of_a_call_in_place():
    k = Kernel(4)
    k.arguments = dict.fromkeys(("%in", "%out", "%old"), "memref<256x256xf32>")
    value = k.load(TILE, ROWS, "%in")
    k.store(k.splat(TILE), SQUARES, "%out")
    k.store(value, ROWS, "%old", "64, 0")
    status, _, detail = judged(k.text())
    assert status == 1 and "a race" in detail and "`%in` passed as `%out` too" in detail


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (copy(memref="memref<256x255xf32>"), "pitch"),
        (copy(memref="memref<256x256xf32, strided<[256, 1], offset: 1>>"), "base"),
        (copy(at="0, 1").replace("f32", "f16"), "column"),
    ],
    ids=["pitch", "base", "column"],
)
def test_an_illegal_block_message_is_wrong(text, cause):
    status, found, detail = judged(text)
    assert (status, found) == (1, "wrong") and cause in detail, detail


def test_a_block_that_the_chip_lacks_is_wrong():
    bmg = CHIPS["bmg"]
    chip = bmg.model_copy(update={"stores": tuple(row for row in bmg.stores if row.bits != 32)})
    status, _, detail = judged(copy(), chip=chip)
    assert status == 1 and "a plain 8x16 block of 32-bit elements, which the tables" in detail


def test_a_layout_that_the_compiler_rejects_is_not_lowered():
    status, found, detail = judged(copy(layout([4, 1], [7, 32], [7, 16])))
    assert (status, found) == (1, "not_lowered") and "reports an error at line 11" in detail


def test_the_compiler_still_serves_after_a_kernel_that_fails():
    texts = copy(layout([4, 1], [8, 32], [8, 16], per=[1, 4])), copy()
    kernels = verify("\n// -----\n".join(texts)).report.kernels
    assert [kernel.verification.verdict for kernel in kernels] == ["not_lowered", "right"]


def test_a_kernel_that_stores_nothing_is_never_right():
    k = Kernel(4)
    k.prefetch(TILE, ROWS)
    assert judged(k.text()) == (3, "not_simulated", "the kernel stores nothing to its arguments")


def test_a_file_of_another_system_gets_the_same_verdict():
    assert judged("\ufeff// größe\r\n" + copy().replace("\n", "\r\n\t")) == judged(copy())


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_elements_of_buffers_of_many_gibibytes_are_named(element):
    right = copy(at="70000, 4096", memref=f"memref<131072x65536x{element}>")
    right = right.replace("f32", element)
    assert judged(right)[:2] == (0, "right")
    assert judged(right.replace("i32: 64", "i32: 32"))[2].startswith("`%out[70016, 4096]` is")


def test_a_graph_on_a_corner_of_large_buffers():
    assert "memref<1048576x256xf32>" in planned_right(graphs.dense(20, 0)).text


def test_a_buffer_beyond_the_limit_is_not_simulated():
    status, _, detail = judged(copy(memref="memref<1048576x65536xf32>"))
    assert (status, detail) == (3, "`%in` spans more than 128 GiB")
