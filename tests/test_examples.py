from pathlib import Path

import pytest

from tests.support import lowering, simulator
from xeplan.planner import cli, plan

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_each_kernel_plans_lowers_and_computes_the_same(path):
    assert plan(path).report.kernels[0].status == "optimal"
    result = plan(path, llvm="22")
    level = result.report.kernels[0].level
    assert not lowering.lower(result.mlir(), level).error
    assert simulator.mismatch(path.read_text(), result.mlir(), level) == 0


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_settings_file_runs_as_its_first_line_says(path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    command = path.read_text().splitlines()[0].removeprefix("# xeplan ")
    assert path.name in command and cli.run(command.split()) == 0
