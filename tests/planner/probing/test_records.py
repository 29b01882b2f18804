"""`--llvm FILE.toml`: the file, and that the planner and the checker follow each fact."""

import json
from pathlib import Path

import pytest

from tests.support import files
from xeplan.models.compilers import CAUTIOUS, FAMILY, Compiler
from xeplan.planner import InputError, check, cli, convert, load_compiler, load_request, plan
from xeplan.planner.probing.measuring import PROBES

STORED = (Path(__file__).parents[2] / "stored" / "v1" / "llvm.toml").read_text()
GEMM = files.EXAMPLES / "gemm.mlir"
# The planner follows these, but the checker takes either spelling or has no rule.
UNCHECKED = ("stacks_arrays", "generic_forms", "tables_of_any_rank")


def record(probe, right):
    """LLVM 24, but for whether it gets the probe's kernels right."""
    value = probe.means == right
    if probe.pattern:
        value = frozenset([probe.pattern] if value else [])
    return Compiler(**{"name": "mine", probe.fact: value})


@pytest.mark.parametrize(
    "probe", [one for one in PROBES if one.fact not in FAMILY], ids=lambda probe: probe.name
)
def test_the_checker_and_the_planner_mean_what_the_probe_asks(probe):
    for kernel in probe.kernels[:2]:
        able, unable = ({"llvm": record(probe, r), "level": kernel.level} for r in (True, False))
        passed = check(kernel.text, **able)
        assert passed.report.exit_status == 0, passed.summary
        assert check(kernel.text, **unable).report.exit_status == 1 or probe.fact in UNCHECKED
        # Status 3 is that of a plan that the checker rejects.
        for planned in (plan(kernel.text, **able), plan(kernel.text, replan=True, **unable)):
            assert planned.report.exit_status in (0, 1), planned.summary


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(STORED)
    Path("narrow.toml").write_text(STORED.replace("forms_arrays = true", "forms_arrays = false"))


def test_a_plan_follows_the_file(folder, capfd):
    assert plan(GEMM, llvm="mine.toml").text == plan(GEMM).text
    assert cli.run(["plan", str(GEMM), "--llvm", "narrow.toml", "--json"]) == 0
    out, err = capfd.readouterr()
    [report] = json.loads(out)["kernels"]
    assert report["target"] == "narrow.toml" and "LLVM narrow.toml" in err
    assert {anchor["array_length"] for anchor in report["anchors"]} == {1}
    assert max(anchor.array_length for anchor in plan(GEMM).report.kernels[0].anchors) == 2


def test_a_record_reaches_workers_requests_and_convert(folder, capfd):
    Path("sub").mkdir()
    Path("sub/r.toml").write_text('llvm = "../narrow.toml"')
    assert load_request("sub/r.toml").compiler == load_compiler("narrow.toml")
    paths = [str(files.EXAMPLES / name) for name in ("sliced.mlir", "softmax.mlir")]
    assert cli.run(["plan", *paths, "--request", "sub/r.toml", "--json", "-j", "1"]) == 0
    assert {k["target"] for k in json.loads(capfd.readouterr().out)["kernels"]} == {"narrow.toml"}
    Path("lanes.toml").write_text(STORED.replace("patterns = []", 'patterns = ["extract"]'))
    found = convert("8x1xf32", "slice<[1, 1, 16], dims = [2]>", "[8, 1]", llvm=Path("lanes.toml"))
    assert (found.targets["24"].lowers, found.targets["lanes.toml"].lowers) == ("no", "one op")


def test_a_fact_that_is_left_out_has_its_safe_value(folder):
    Path("{0} é.toml").write_bytes(b"\xef\xbb\xbfversion = 1\r\ndpas_mx = true\r\n")
    changes = {"name": "_0___.toml", "dpas_mx": True}
    assert load_compiler("{0} é.toml") == CAUTIOUS.model_copy(update=changes)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "r.toml:1:1: error: `version = 1` is missing"),
        ("version = 2", "reads only `version = 1`"),
        ("version = 1\nsubgroups = 4", "r.toml:2:1: error: `subgroups`: not a fact"),
        ("version = 1\nwarp_distribution = true", "`warp_distribution`: not a fact"),
        ("version = 1\n\ndpas_mx = 7", "r.toml:3:1: error: `dpas_mx`: input should be"),
        ('version = 1\nlane_patterns = ["all"]', "r.toml:2:1: error: `lane_patterns.0`"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(folder, capfd, text, said):
    Path("r.toml").write_text(text)
    assert cli.run(["plan", str(GEMM), "--llvm", "r.toml"]) == 2
    assert said in capfd.readouterr().err


def test_bad_names_are_refused(folder, capfd):
    for flags, said in (
        (["--llvm", "23"], "`--llvm`: must be 24, 22, main, or a .toml file from `xeplan probe`"),
        (["--llvm", "absent.toml"], "absent.toml:1:1: error: cannot read"),
        (["--llvm", "mine.toml", "-o", "mine.toml"], "overwrite the input"),
    ):
        assert cli.run(["plan", str(GEMM), *flags]) == 2
        assert said in capfd.readouterr().err
    with pytest.raises(InputError, match="`llvm`: must be 24"):
        plan(GEMM, llvm=23)
