"""Compile a linalg.matmul to the LLVM dialect, with xeplan as one pass of the pipeline.

It needs MLIR's Python bindings, which xeplan's extra `llvm` installs.
"""

import sys

from torch_mlir import ir  # your own build may call this package `mlir`
from torch_mlir.dialects.transform import interpreter
from torch_mlir.passmanager import PassManager

from xeplan.planner import plan_pass

MATMUL = """
func.func @matmul(%a: tensor<512x512xf16>, %b: tensor<512x512xf16>, %c: tensor<512x512xf32>)
    -> tensor<512x512xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<512x512xf16>, tensor<512x512xf16>)
      outs(%c : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %d : tensor<512x512xf32>
}
"""

# Each workgroup of 128 work-items gets a 128x128 tile of the result, and takes 32 columns a step.
SCHEDULES = """
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile_and_vectorize(%root: !op) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %grid = transform.structured.tile_using_forall %matmul tile_sizes [128, 128]
        (mapping = [#gpu.block<x>, #gpu.block<y>]) : (!op) -> (!op, !op)
    %step, %loop = transform.structured.tile_using_for %tile tile_sizes [0, 0, 32]
        : (!op) -> (!op, !op)
    %func = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %vectors = transform.structured.vectorize_children_and_apply_patterns %func
        {fold_type_extensions_into_contract} : (!op) -> !op
    transform.yield
  }
  transform.named_sequence @launch(%root: !op) {
    %func = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %func generate_gpu_launch : (!op) -> !op
    transform.xegpu.set_gpu_launch_threads %launch threads = [128, 1, 1] : !op
    transform.yield
  }
}
"""
BUFFERIZE = (
    "canonicalize,cse,loop-invariant-code-motion,loop-invariant-subset-hoisting,"
    "one-shot-bufferize{bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map},"
    "cse,canonicalize,fold-memref-alias-ops,canonicalize"
)
OUTLINE = (
    "lower-affine,canonicalize,gpu-launch-sink-index-computations,gpu-kernel-outlining,"
    "canonicalize,xevm-attach-target{chip=bmg}"
)


def run(module, *passes):
    manager = PassManager("builtin.module")
    for each in passes:
        manager.add(each)
    manager.run(module.operation)


def outlined():
    """The matmul as a gpu.func in the vector dialect."""
    module, schedules = ir.Module.parse(MATMUL), ir.Module.parse(SCHEDULES)
    tile_and_vectorize, launch = schedules.body.operations
    interpreter.apply_named_sequence(module, tile_and_vectorize, schedules)
    run(module, BUFFERIZE)
    interpreter.apply_named_sequence(module, launch, schedules)
    run(module, OUTLINE)
    return module


def to_llvm_dialect():
    """MLIR's own pipeline, up to its last pass, which needs a SPIR-V back end."""
    stock = PassManager("builtin.module")
    stock.add("gpu-lower-to-xevm-pipeline{xegpu-op-level=workgroup}")
    passes = str(stock).partition("(")[2]
    return passes[: passes.rindex("gpu-module-to-binary")].rstrip(", \n")


if __name__ == "__main__":
    with ir.Context():
        module = outlined()
        xeplan = plan_pass(on_result=lambda result: sys.stderr.write(result.summary))
        run(module, xeplan, to_llvm_dialect())
        print(module)
