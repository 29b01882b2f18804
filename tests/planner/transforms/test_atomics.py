"""Scalar atomics beside tiles, and calls."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, kinds, load, right, store
from tests.support.verifying import verdict
from xeplan.planner import check, plan

MATRIX, TILE, SUMS = "memref<96x32xf32>", "32x32xf32", "memref<32xf32>"
ID = "%id = gpu.subgroup_id : index\n%row = arith.muli %id, %c32 : index"


def summing(kind="addf", head="", row="%b32", place="%b", tail="", **launch):
    body = f"""{head}{load(TILE, MATRIX, f"{row}, %c0")}
        %zero = arith.constant 0.0 : f32
        %sum = vector.multi_reduction <add>, %x, %zero [0, 1] : vector<{TILE}> to f32
        %old = memref.atomic_rmw {kind} %sum, %S[{place}] : (f32, {SUMS}) -> f32
        {tail}"""
    return kernel(f"%X: {MATRIX}, %S: {SUMS}", body, **launch)


@pytest.mark.parametrize(
    "text",
    [summing(), summing(subgroups=1), summing(head=ID, row="%row"), summing(head=ID, place="%id")],
    ids=["workgroup", "one subgroup", "a tile each", "a sum each"],
)
def test_a_sum_is_added_once(text):
    assert kinds(right(text)) == ["atomic"]
    assert "race.atomic" in check(text).summary


@pytest.mark.parametrize(
    "text",
    [summing("maximumf"), summing(head="%t = gpu.thread_id x", place="%t")],
    ids=["a maximum", "each lane's own"],
)
def test_what_all_may_do_stays(text):
    assert kinds(right(text)) == []


def test_a_result_that_would_differ_between_work_items_is_refused():
    text = summing(tail=f"memref.store %old, %S[%c8] : {SUMS}")
    assert "race.atomic" in plan(text).summary


def with_functions(text, functions):
    return text.replace("  gpu.func @k", f"{functions}\n  gpu.func @k")


COPY = load(TILE, MATRIX, "%row, %c0") + store(TILE, MATRIX, "%row, %c0")


@pytest.mark.parametrize(
    ("number", "level"), [("gpu.subgroup_id : index", "subgroup"), ("gpu.block_id x", "workgroup")]
)
def test_an_id_is_followed_through_calls(number, level):
    functions = f"""func.func @inner() -> index {{
          %n = {number}
          return %n : index
        }}
        func.func @outer() -> index {{
          %n = call @inner() : () -> index
          return %n : index
        }}"""
    body = "%n = func.call @outer() : () -> index\n%row = arith.muli %n, %c32 : index" + COPY
    text = with_functions(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body, grid=1), functions)
    assert right(text).report.kernels[0].level == level


def test_a_callee_does_not_share_tiles_among_subgroups():
    callee = f"""func.func @copy(%X: {MATRIX}, %Y: {MATRIX}, %row: index) {{
          %c0 = arith.constant 0 : index{COPY}
          return
        }}"""
    body = f"{ID}\nfunc.call @copy(%X, %Y, %row) : ({MATRIX}, {MATRIX}, index) -> ()"
    text = with_functions(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body, grid=1), callee)
    assert "race.call" in plan(text, subgroups=2).summary
    assert verdict(plan(text, level="subgroup").text).verdict == "right"


UPDATE = f"""%old = memref.load %S[%b] : {SUMS}
    %new = arith.addf %old, %old : f32
    memref.store %new, %S[%b] : {SUMS}"""
ATOMIC = f"""%one = arith.constant 1.0 : f32
    %old = memref.atomic_rmw addf %one, %S[%b] : (f32, {SUMS}) -> f32"""
UNREAD = {
    "loop": "affine.for %i = 0 to 2 {{\n{}\n}}",
    "switch": "scf.index_switch %b\ndefault {{\n{}\n}}",
    "call": f"func.call @update(%S, %b) : ({SUMS}, index) -> ()",
}


@pytest.mark.parametrize("name", UNREAD)
@pytest.mark.parametrize("update", [UPDATE, ATOMIC], ids=["in place", "atomic"])
def test_an_update_in_code_that_is_not_read_is_made_once(name, update):
    body = f"%row = arith.muli %b, %c32 : index{COPY}\n{UNREAD[name].format(update)}"
    callee = f"func.func @update(%S: {SUMS}, %b: index) {{\n{update}\nreturn\n}}"
    text = with_functions(kernel(f"%X: {MATRIX}, %Y: {MATRIX}, %S: {SUMS}", body), callee)
    assert kinds(right(text)) == ["atomic"]


def test_each_work_item_updates_its_private_memory():
    body = f"""%row = arith.muli %b, %c32 : index{COPY}
        %S = memref.alloca() : {SUMS}
        %half = arith.constant 0.5 : f32
        memref.store %half, %S[%b] : {SUMS}
        {UNREAD["loop"].format(UPDATE)}
        %sum = memref.load %S[%b] : {SUMS}
        memref.store %sum, %Y[%row, %c0] : {MATRIX}"""
    assert kinds(right(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body))) == []


def test_an_atomic_through_a_pointer_waits_for_the_tile():
    body = f"""%p = llvm.ptrtoint %P : !llvm.ptr<1> to i64
        %x = arith.constant dense<1.0> : vector<{TILE}>
        {store(TILE, "i64", "0, 0", target="%p, shape: [32, 32], strides: [32, 1]")}
        %two = arith.constant 2.0 : f32
        %old = llvm.atomicrmw fmax %P, %two monotonic : !llvm.ptr<1>, f32"""
    assert plan(kernel("%P: !llvm.ptr<1>", body, grid=1)).text.count("gpu.barrier") == 1
