import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support import needs, verifying
from xeplan.planner import cli, plan_pass
from xeplan.planner.api.modules.bindings import walk

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
@pytest.mark.parametrize("llvm", ["24", "22"])
def test_each_kernel_plans_lowers_and_computes_the_same(path, llvm):
    result = verifying.planned_right(path.read_text(), llvm=llvm)
    assert result.report.kernels[0].status == "optimal"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_settings_file_runs_as_its_first_line_says(path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    command = path.read_text().splitlines()[0].removeprefix("# xeplan ")
    assert path.name in command and cli.run(command.split()) == 0


def test_a_linalg_matmul_goes_through_xeplan_to_the_llvm_dialect():
    ir = needs.package("torch_mlir.ir")
    example, results = runpy.run_path(str(EXAMPLES / "linalg_matmul.py")), []
    with ir.Context():
        module = example["outlined"]()
        example["run"](module, plan_pass(verify=True, on_result=results.append))
        (c, a, b), (d, _, _) = verifying.run(str(module))
        example["run"](module, example["to_llvm_dialect"]())
        dialects = {op.name.partition(".")[0] for op in walk(module.operation)}
    assert results[0].report.kernels[0].verification.verdict == "right"
    assert dialects == {"builtin", "gpu", "llvm"}
    tile = slice(128, 256)  # the simulator runs workgroup (1, 1)
    wanted = a[tile].astype("f4") @ b[:, tile].astype("f4") + c[tile, tile]
    assert np.allclose(d[tile, tile], wanted, atol=1e-3)
