"""Views, carried indices and other scalar ops on LLVM 22. The compiler confirms each refusal."""

import subprocess

import pytest

from tests.support import files, needs
from tests.support.lowering import judge, lower
from xeplan.planner import plan
from xeplan.planner.targets import llvm22_limits

M, D, V = "memref<128x128xf32>", "!xegpu.tensor_desc<32x16xf32>", "vector<32x16xf32>"
VIEW = "memref<64x64xf32, strided<[128, 1], offset: ?>>"


def kernel(body, subgroups=4, more=""):
    return f"""gpu.module @m [#xevm.target<chip = "bmg">] {{
  memref.global "private" @g : {M} = uninitialized
  gpu.func @k(%X: {M}, %Y: {M}, %n: index{more}) kernel
      attributes {{known_block_size = array<i32: {16 * subgroups}, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c16 = arith.constant 16 : index
    %bx = gpu.block_id x
    %first = arith.cmpi eq, %bx, %c0 : index
    %tx = xegpu.create_nd_tdesc %X : {M} -> {D}
    %ty = xegpu.create_nd_tdesc %Y : {M} -> {D}
    {body}
    gpu.return
  }}
}}
"""


def copy(column="0", source="%tx", name="%x", row="0"):
    return f"""
    {name} = xegpu.load_nd {source}[0, {column}] : {D} -> {V}
    xegpu.store_nd {name}, %ty[{row}, {column}] : {V}, {D}"""


def through(view, kind=VIEW, sizes=""):
    return f"%v = {view}\n%t = xegpu.create_nd_tdesc %v{sizes} : {kind} -> {D}" + copy(source="%t")


def subview(of):
    return through(f"memref.subview {of}[%bx, 0] [64, 64] [1, 1] : {M} to {VIEW}")


SUM = f"""%zero = arith.constant dense<0.0> : {V}
    %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%at = %c0, %s = %zero) -> (index, {V}) {{
      %x = xegpu.load_nd %tx[0, %at] : {D} -> {V}
      %next = arith.addi %at, %c16 : index
      %sum = arith.addf %s, %x : {V}
      scf.yield %next, %sum : index, {V}
    }}
    xegpu.store_nd %r#1, %ty[0, %r#0] : {V}, {D}"""
NESTED = f"""%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%outer = %c0) -> index {{
      %inner = scf.for %j = %c1 to %c3 step %c1 iter_args(%at = %outer) -> index {{{copy("%at")}
        %next = arith.addi %at, %c16 : index
        scf.yield %next : index
      }}
      scf.yield %inner : index
    }}"""
BRANCH = f"""%r = scf.if %first -> index {{{copy(name="%w", row="64")}
      %far = arith.addi %bx, %c16 : index
      scf.yield %far : index
    }} else {{
      scf.yield %c0 : index
    }}{copy("%r")}"""
AFFINE = "%at = affine.apply affine_map<()[s] -> (s floordiv 4)>()[%n]" + copy("%at")
DYNAMIC = ", %Z: memref<?xindex>"


def generic(text):
    command = [needs.mlir_opt(), "--mlir-print-op-generic"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("body", "subgroups", "form"),
    [(SUM, 4, str), (SUM, 1, generic), (NESTED, 4, str), (BRANCH, 4, str), (BRANCH, 4, generic)],
    ids=["loop", "generic loop", "nested", "branch", "generic branch"],
)
def test_a_carried_index_is_mended(body, subgroups, form):
    text = kernel(body, subgroups)
    verdict = judge(form(text))
    assert verdict.outcome == "right", verdict.detail
    assert "as an index" in plan(text, llvm="22").summary


STRANDED = {
    "subview": ("view", kernel(subview("%X"))),
    "subview in a subgroup": ("view", kernel(subview("%X"), 1)),
    "aligned": ("view", kernel(through(f"memref.assume_alignment %X, 64 : {M}", M))),
    "dim": (
        "scalar_op",
        kernel("%at = memref.dim %Z, %c0 : memref<?xindex>" + copy("%at"), 4, DYNAMIC),
    ),
    "load": (
        "scalar_op",
        kernel("%at = memref.load %Z[%c0] : memref<?xindex>" + copy("%at"), 4, DYNAMIC),
    ),
    "store": (
        "scalar_op",
        kernel("memref.store %n, %Z[%c0] : memref<?xindex>" + copy(), 4, DYNAMIC),
    ),
    "index": ("scalar_op", kernel("%at = index.mul %n, %bx" + copy("%at"))),
    "affine in a subgroup": ("scalar_op", kernel(AFFINE, 1)),
    "carried memref": (
        "scalar_op",
        kernel(
            f"""%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %X, %b = %Y) -> ({M}, {M}) {{
              %t = xegpu.create_nd_tdesc %a : {M} -> {D}{copy(source="%t")}
              scf.yield %b, %a : {M}, {M}
            }}"""
        ),
    ),
}


@pytest.mark.parametrize("name", STRANDED)
def test_an_op_that_the_compiler_cannot_distribute_is_refused_by_name(name, monkeypatch):
    rule, text = STRANDED[name]
    [report] = plan(text, llvm="22").report.kernels
    assert [cause.rule for cause in report.conflict] == [f"llvm22.{rule}"]
    assert report.conflict[0].advice
    monkeypatch.setattr(llvm22_limits, "first_stranded", lambda *_: None)
    assert lower(plan(text, llvm="22").text, report.level).error


POINTER = f"""%base = memref.extract_aligned_pointer_as_index %X : {M} -> index
    %c512 = arith.constant 512 : index
    %rows = arith.muli %n, %c512 : index
    %start = arith.addi %base, %rows : index
    """ + through(
    "arith.index_cast %start : index to i64", "i64", ", shape: [64, 64], strides: [128, 1]"
)
LOWERED = {
    "pointer": kernel(POINTER),
    "view as an argument": kernel(
        f"%t = xegpu.create_nd_tdesc %W : {VIEW} -> {D}" + copy(source="%t"), more=f", %W: {VIEW}"
    ),
    "view of a global": kernel(f"%g = memref.get_global @g : {M}\n" + subview("%g")),
    "unused view": kernel(subview("%X").replace("load_nd %t[", "load_nd %tx[")),
    "chosen buffer": kernel(through(f"arith.select %first, %X, %Y : {M}", M)),
    "static dim": kernel(f"%at = memref.dim %X, %c0 : {M}" + copy("%at")),
    "index of ids": kernel("%at = index.mul %c16, %bx" + copy("%at")),
    "affine": kernel(AFFINE),
}


@pytest.mark.parametrize("name", LOWERED)
def test_what_the_compiler_distributes_is_not_refused(name):
    assert lower(plan(LOWERED[name], llvm="22").mlir(), "workgroup").error is None


def test_a_plan_with_whole_rows_costs_the_same_when_planned_again():
    first = plan(files.kernel("other/softmax_96_wide"), llvm="22")
    assert plan(first.text, llvm="22").summary == first.summary
    assert "warning" not in first.summary
    assert lower(first.text, "workgroup", spirv=True).error is None
