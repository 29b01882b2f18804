"""Modules of MLIR's Python bindings, planned in place and as sources."""

import gc
import re
from pathlib import Path

import pytest

from tests.support import needs, verifying
from xeplan.planner import InputError, check, explain, explore, plan, plan_module, plan_pass, verify
from xeplan.planner.api.modules import merging
from xeplan.planner.api.modules.bindings import walk

ir = needs.package("torch_mlir.ir")
PassManager = needs.package("torch_mlir.passmanager").PassManager
KERNELS = Path(__file__).parents[2] / "kernels"

GPU_MODULE = """
  gpu.module @NAME [#xevm.target] {
    gpu.func @double(%x: memref<64x64xf32>, %y: memref<64x64xf32>) kernel {
      %c0 = arith.constant 0 : index loc(unknown)
      %pad = arith.constant 0.0 : f32 loc(unknown)
      %t = vector.transfer_read %x[%c0, %c0], %pad {in_bounds = [true, true]}
          : memref<64x64xf32>, vector<64x64xf32> loc("módel.py":11:5)
      %s = arith.addf %t, %t : vector<64x64xf32> loc(callsite("lib.py":3:1 at "módel.py":12:5))
      %d = xegpu.create_nd_tdesc %y : memref<64x64xf32> -> !xegpu.tensor_desc<64x64xf32>
          loc("módel.py":13:5)
      xegpu.store_nd %s, %d[0, 0] : vector<64x64xf32>, !xegpu.tensor_desc<64x64xf32>
          loc("out"("módel.py":14:5))
      gpu.return loc("módel.py":15:5)
    } loc("módel.py":10:1)
  }"""
HOST = """
  func.func @main(%x: memref<64x64xf32>, %y: memref<64x64xf32>, %t: tensor<4x4xf32>) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %weights = arith.constant dense_resource<blob> : tensor<2xi32>
    %u = linalg.add ins(%t, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>)
        -> tensor<4x4xf32>
    gpu.launch_func @a::@double blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%x : memref<64x64xf32>, %y : memref<64x64xf32>) loc("módel.py":30:3)
    gpu.launch_func @b::@double blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%x : memref<64x64xf32>, %y : memref<64x64xf32>)
    return
  }"""
TEXT = (
    "module attributes {gpu.container_module} {"
    + HOST
    + "".join(GPU_MODULE.replace("NAME", name) for name in "ab")
    + '}\n{-# dialect_resources: {builtin: {blob: "0x040000000700000009000000"}} #-}'
)
IMPOSSIBLE = {"@b::@double::%1": "sg_layout = [4, 1], sg_data = [20, 64]"}


@pytest.fixture(autouse=True)
def context():
    with ir.Context():
        yield


def located(module):
    return module.operation.get_asm(enable_debug_info=True)


def named(module, name):
    return [op for op in walk(module.operation) if op.name == name]


def counts(result):
    return [(k.symbol, k.status, k.cost, k.messages) for k in result.report.kernels]


def planned_as_its_text(path):
    module, wanted = ir.Module.parseFile(str(path)), plan(path)
    assert counts(plan_module(module)) == counts(wanted)
    assert module.operation.verify()
    assert str(module) == str(ir.Module.parse(wanted.mlir()))
    assert all(str(path) in str(op.location) for op in walk(module.operation))


@pytest.mark.parametrize("name", ["softmax.bare", "matmul_bias_relu.vector"])
def test_lighthouse_is_planned_in_place_as_its_text_is(name):
    planned_as_its_text(needs.shared() / f"corpus/lighthouse/{name}.mlir")


@pytest.mark.parametrize("name", ["cumsum", "embedding"])
def test_our_kernels_are_planned_in_place_as_their_text_is(name):
    planned_as_its_text(KERNELS / f"llm/{name}.mlir")


def test_handles_and_locations_survive():
    module = ir.Module.parse(TEXT)
    # Lists, as the bindings hash an op by its content.
    kept = [(op, op.location) for op in walk(module.operation) if op.name != "vector.transfer_read"]
    function, store = named(module, "gpu.func")[0], named(module, "xegpu.store_nd")[0]
    argument = function.regions[0].blocks[0].arguments[0]
    plan_module(module).mlir()
    now = [(op, op.location) for op in walk(module.operation)]
    assert all(pair in now for pair in kept)
    assert "sg_layout" in str(store)
    assert [use.owner.name for use in argument.uses] == ["xegpu.create_nd_tdesc"]
    assert {str(location) for op, location in now if (op, location) not in kept} == {
        'loc("m\\C3\\B3del.py":11:5)'
    }
    assert 'blob: "0x040000000700000009000000"' in str(module)
    assert {k.verification.verdict for k in verify(module).report.kernels} == {"right"}


def test_a_gpu_module_is_planned_alone_and_its_launch_follows():
    module = ir.Module.parse(TEXT)
    (a, b), launches = named(module, "gpu.module"), named(module, "gpu.launch_func")
    other = str(b)
    [kernel] = plan_module(a.opview, subgroups=8).report.kernels
    assert (kernel.symbol, kernel.subgroups) == ("@a::@double", 8)
    threads = [launch.operands[3].owner for launch in launches]
    assert [op.attributes["value"].value for op in threads] == [128, 64]
    assert threads[0].location == launches[0].location
    assert str(b) == other and "sg_layout" in str(a) and module.operation.verify()
    assert [k.symbol for k in verify(a).report.kernels] == ["@a::@double"]
    assert [(k.symbol, k.subgroups) for k in plan(b).report.kernels] == [("@b::@double", 4)]
    with pytest.raises(InputError, match="no kernel is named"):
        plan_module(b, kernel="@a::@double")


def test_planning_again_changes_nothing_and_replanning_does():
    module = ir.Module.parse(TEXT)
    plan_module(module, pins={"%1": "sg_layout = [2, 2]"})
    first = located(module)
    assert plan_module(module).text and located(module) == first
    assert plan_module(module, replan=True, subgroups=2).text
    assert "sg_layout = [2, 2]" not in str(module) and module.operation.verify()


def test_weights_larger_than_any_file_stay_out_of_the_text():
    numpy = needs.package("numpy")
    module = ir.Module.parse(TEXT)
    weights = ir.DenseElementsAttr.get(numpy.arange(3_000_000, dtype="f4"))
    named(module, "func.func")[0].attributes["weights"] = weights
    assert len(plan_module(module).mlir()) < 10_000
    assert named(module, "func.func")[0].attributes["weights"] == weights


def test_one_kernel_without_a_plan_leaves_all_untouched_and_points_at_the_source():
    module = ir.Module.parse(TEXT)
    before = located(module)
    result = plan_module(module, pins=IMPOSSIBLE)
    assert result.text is None and located(module) == before
    good, bad = result.report.kernels
    assert good.planned and (bad.status, bad.file, bad.line) == ("unsatisfiable", "módel.py", 10)
    assert (12, 5) in {(cause.line, cause.column) for cause in bad.conflict}
    assert re.search(r"--> módel.py:12:5\n *\d+ \| %1 = arith.addf", result.summary)
    assert "<xeplan>" not in result.model_dump_json()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"subgroups": 0}, "invalid request"),
        ({"pins": {"%nothing": "sg_layout = [2, 2]"}}, "nothing"),
        ({"verify_with": "/no/such/mlir-opt"}, "not a program"),
    ],
)
def test_bad_requests_leave_the_module_untouched(options, said):
    module = ir.Module.parse(TEXT)
    before = located(module)
    with pytest.raises(InputError, match=said):
        plan_module(module, **options)
    assert located(module) == before


def test_a_fault_in_the_merge_leaves_the_module_untouched(monkeypatch):
    monkeypatch.setattr(merging, "_copy_attributes", lambda source, target: None)
    module = ir.Module.parse(TEXT)
    before = located(module)
    with pytest.raises(InputError, match="bug in xeplan"):
        plan_module(module)
    assert located(module) == before


def test_an_exception_halfway_through_the_merge_does_not_abort(monkeypatch):
    monkeypatch.setattr(merging, "_copy_attributes", lambda source, target: 1 / 0)
    module = ir.Module.parse(TEXT)
    before = located(module)
    with pytest.raises(ZeroDivisionError):
        plan_module(module)
    gc.collect()
    assert located(module) == before


def test_what_is_no_module_is_refused():
    module = ir.Module.parse(TEXT)
    with pytest.raises(InputError, match="call `plan`"):
        plan_module(TEXT)
    with pytest.raises(InputError, match=r"not `arith\.addf`"):
        plan_module(named(module, "arith.addf")[0])
    with pytest.raises(InputError, match="no kernel in this"):
        plan_module(named(module, "func.func")[0])
    with pytest.raises(InputError, match="append it to a module"):
        plan_module(named(module, "gpu.module")[0].clone())
    named(module, "gpu.return")[0].erase()
    with pytest.raises(InputError, match="does not verify"):
        plan_module(module)


@pytest.mark.parametrize("command", [plan, check, explain, explore])
def test_commands_take_a_module_and_leave_it(command):
    module = ir.Module.parse(TEXT)
    if command is check:
        plan_module(module)
    before = located(module)
    options = {"kernel": "@a::@double", **({"top": 2} if command is explore else {})}
    result, wanted = command(source=module, **options), command(str(module), **options)
    assert counts(result) == counts(wanted) and result.text == wanted.text
    assert {(kernel.file, kernel.line) for kernel in result.report.kernels} == {("módel.py", 10)}
    assert located(module) == before


def test_messages_name_lines_of_the_source():
    result = plan(ir.Module.parse(TEXT), subgroups=8, kernel="@a::@double")
    assert "the launch on line 30 " in result.summary and "módel.py:11:5: note" in result.summary
    assert [anchor.line for anchor in result.report.kernels[0].anchors] == [11, 14]


def test_an_op_from_another_file_is_named_with_that_file():
    result = plan(ir.Module.parse(TEXT.replace('"módel.py":11:5', '"lib.py":7:2')))
    assert re.search(r"módel.py:10:1: note: .*\(at lib.py:7:2\)", result.summary)


def test_without_locations_lines_are_those_of_the_printed_module():
    module = ir.Module.parse(TEXT)
    PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
    result, wanted = plan(module, pins=IMPOSSIBLE), plan(str(module), pins=IMPOSSIBLE)
    assert result.summary == wanted.summary.replace("<text>", "<module>")


def test_the_pass_plans_between_other_passes():
    module, results = ir.Module.parse(TEXT), []
    manager = PassManager("builtin.module")
    manager.add("cse")
    manager.add(plan_pass(subgroups=2, on_result=results.append))
    manager.add("cse")
    manager.run(module.operation)
    assert [kernel.subgroups for kernel in results[0].report.kernels] == [2, 2]
    judge = verifying.judge()
    assert {judge.verify(judge.launched(k)).verdict for k in judge.kernels(str(module))} == {
        "right"
    }


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"pins": IMPOSSIBLE}, "del.py:12:5"),
        ({"kernel": "@c"}, "no kernel is named"),
        ({"pins": IMPOSSIBLE, "on_result": lambda result: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_the_pass_fails_with_the_reason(options, said):
    module = ir.Module.parse(TEXT)
    before = located(module)
    manager = PassManager("builtin.module")
    manager.add(plan_pass(**options))
    with pytest.raises(ir.MLIRError, match=said):
        manager.run(module.operation)
    assert located(module) == before
