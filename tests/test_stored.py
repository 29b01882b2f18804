"""Files that a release wrote or read must open, whole, in every later one. Never edit them."""

import json
import tomllib
from pathlib import Path

import pytest

from xeplan.planner import Report, check, load_chip, load_compiler, load_request, load_weights, plan

STORED = Path(__file__).with_name("stored")
COSTS = {"cache_line": 8, "barrier": 256}


def holds(whole, part):
    """Whether `whole` has everything in `part`. It may have more keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.json")), ids=lambda path: path.stem)
def test_a_report_opens_with_every_key(path):
    report = Report.model_validate_json(path.read_text())
    assert holds(report.model_dump(mode="json"), json.loads(path.read_text()))


def anchors(text):
    return [line for line in text.splitlines() if "_nd " in line]


@pytest.mark.parametrize("llvm", ["main", "22"])
def test_a_planned_kernel_passes_and_can_be_planned_again(llvm):
    path = STORED / "v1" / f"softmax_{llvm}.mlir"
    assert check(path, llvm=llvm).report.exit_status == 0
    # Its lines stay. What has been learnt of the compiler since may add conversions between them.
    assert anchors(plan(path, llvm=llvm).text) == anchors(path.read_text()) != []


def test_requests_costs_and_chips_keep_their_meaning():
    request = load_request(STORED / "v1" / "request.toml")
    assert (request.llvm, list(request.pins)) == ("22", ["%next"])
    assert load_weights(STORED / "v1" / "costs.toml").model_dump(exclude_unset=True) == COSTS
    chip = load_chip(STORED / "v1" / "chip.toml")
    assert (chip.name, chip.slm_bytes, chip.stores[0].heights) == ("small", 65536, (1, 2, 4))


def test_a_probed_record_keeps_its_meaning():
    stored = tomllib.loads((STORED / "v1" / "llvm.toml").read_text())
    compiler = load_compiler(STORED / "v1" / "llvm.toml").model_dump(mode="json")
    assert stored.pop("version") == 1
    for fact, value in stored.items():
        assert value == (sorted(compiler[fact]) if isinstance(value, list) else compiler[fact])
