"""Verdicts of a real compiler and the simulator: LLVM 24's, unless `llvm` says otherwise."""

import math

import numpy as np

from tests.support import needs
from xeplan.models.report import Messages, Result, Verification
from xeplan.planner import Request, parse, plan
from xeplan.planner.api import verifying
from xeplan.planner.toolchain.judge import Judge


def judge(spirv=False, **options) -> Judge:
    """`options` are fields of `Request`. Skips the test if the compiler is missing."""
    request = Request(**options)
    needs.package("ml_dtypes")
    if request.compiler.stock_pipeline:
        needs.llvm()
        return Judge(request, spirv=spirv)
    return Judge(request, needs.mlir_opt(), spirv=spirv)


def planned_right(text, **options) -> Result:
    """Plan, and assert that each plan computes what `text` does."""
    result = plan(text, **options)
    assert result.text is not None, result.summary
    result = verifying.verify_plan(parse(text), result, judge(**options), original=False)
    verdicts = {kernel.verification.verdict for kernel in result.report.kernels}
    assert verdicts == {"right"}, result.summary
    return result


def verdict(text, reference=None, **options) -> Verification:
    """On the one kernel of `text` as it stands, against `reference` or else itself."""
    compiler = judge(**options)
    [kernel] = compiler.kernels(text)
    [wanted] = compiler.references(reference) if reference else [kernel]
    return compiler.verify(compiler.launched(kernel), wanted)


def counted(text, **options) -> Messages:
    """What the compiler sends for the one kernel of `text`. Raises NotLowered."""
    compiler = judge(**options)
    [kernel] = compiler.kernels(text)
    return compiler.lower(compiler.launched(kernel)).messages


def right_by_itself(text, **options) -> bool:
    return verifying.right_by_itself(text, judge(**options))


def run(text, workgroup=(1, 1, 1), lanes=False, **options):
    """The buffers before and after one workgroup of the one kernel of `text`, on whole tiles.

    With `lanes`, the text is code for one lane.
    """
    compiler = judge(**options)
    from xeplan.planner.toolchain.simulator import comparison, inputs, machine, running

    [kernel] = compiler.references(text)
    launched = compiler.launched(kernel)
    device = machine.Device(launched.chip, launched.block, math.inf)
    runner = comparison.reader(kernel, launched.level, device)
    if lanes:
        runner = running.Runner(runner.code, device, (device.subgroups, 16))
    call = inputs.Inputs(kernel).call(inputs.CallChoice())
    done = runner.run(running.Scenario(call, (2, 2, 2), [workgroup]))
    assert not done.failure, done.failure

    def shaped(buffer, content):
        cells = buffer.elements(content)[buffer.offset :]
        strides = [stride * cells.itemsize for stride in buffer.strides]
        return np.ndarray(buffer.shape, cells.dtype, cells.view("u1"), strides=strides)

    return [
        [shaped(buffer, call.initial[buffer].octets) for buffer in call.buffers.values()],
        [shaped(buffer, done.memory.octets(buffer)) for buffer in call.buffers.values()],
    ]
