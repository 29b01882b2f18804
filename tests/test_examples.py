from pathlib import Path

import pytest

from tests.support import verifying
from xeplan.planner import cli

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
