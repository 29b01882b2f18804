"""The probe on LLVM 24, and on stand-ins that differ from it in one behaviour."""

import re
from functools import cache

import pytest

from tests.support import files, needs
from tests.support.verifying import judge, planned_right
from xeplan.models.compilers import CAUTIOUS, FAMILY, MEASURED, Compiler
from xeplan.planner import InputError, cli, load_compiler
from xeplan.planner.probing import arithmetic
from xeplan.planner.probing.measuring import PROBES, measure
from xeplan.planner.toolchain.errors import NotLowered
from xeplan.planner.toolchain.tool import Tool


def facts(compiler):
    return compiler.model_dump(exclude={"name"})


@cache
def real_run(text, stages):
    try:
        return judge().tool.run(text, stages)
    except NotLowered as error:
        return error


class StandIn(Tool):
    """LLVM 24, with `change` done to each kernel that it lowers, and `passes` to its pipeline."""

    def __init__(self, change=str, passes=str, lane_code=str):
        super().__init__("stand-in")
        self.change, self.passes, self.lane_code = change, passes, lane_code

    def _expand(self, pipeline):
        return self.passes(judge().tool._expand(pipeline))

    def run(self, text, stages, timeout=None):
        lowers = len(stages) > 1
        printed = real_run(self.change(text) if lowers else text, tuple(stages))
        if isinstance(printed, NotLowered):
            raise printed
        return [*map(self.lane_code, printed)] if lowers else printed


def probed(**changes):
    compiler = judge()
    compiler.tool = StandIn(**changes)
    return measure(compiler)


def failing_on(*words):
    def change(text):
        if all(word in text for word in words):
            raise NotLowered("the compiler crashed (signal 11)")
        return text

    return change


def adds_accumulators(text):
    return re.sub(
        r'(%\w+) = "xegpu.dpas"\((%\w+, %\w+)\)(.*) : \((.*)\) -> (vector<8x16xf32>)',
        r"%zero = arith.constant dense<0.0> : \5\n"
        r'\1 = "xegpu.dpas"(\2, %zero)\3 : (\4, \5) -> \5',
        text,
    )


def one_round_a_row(text):
    """Where the blocks of a transpose or a broadcast would be mixed up, it takes larger ones."""
    if "vector<64x64xf32>" in text:
        text = re.sub(r"\[16, 16\](?=, inst_data = \[16, 8\])", "[32, 16]", text)
        return text.replace("sg_data = [16, 16]", "sg_data = [16, 32]")
    return text.replace("[2, 16]", "[2, 32]") if "vector<8x64xf32>" in text else text


def without_a_barrier(code):
    """Only a conversion has a buffer of 4x32 floats. The code lowers, and races."""
    return re.sub(r'.*"gpu.barrier".*', "", code) if "memref<512xi8, 3>" in code else code


def test_the_wheel_gives_the_built_in_record(tmp_path, capfd):
    needs.llvm()
    assert cli.run(["probe", "-o", str(tmp_path / "mine.toml")]) == 0
    assert capfd.readouterr() == ("`torch_mlir` is as LLVM 24 in every fact\n", "")
    assert facts(load_compiler(tmp_path / "mine.toml")) == facts(Compiler())


UNLOWERED = Compiler().unlowered_ops


@pytest.mark.parametrize(
    ("fact", "value", "changes"),
    [
        ("needs_accumulator", False, {"change": adds_accumulators}),
        ("orders_rounds", True, {"change": one_round_a_row}),
        ("converts_through_slm", False, {"lane_code": without_a_barrier}),
        ("dpas_mx", False, {"change": failing_on("xegpu.dpas_mx")}),
        ("needs_even_block", True, {"change": failing_on("multi_reduction", "i32: 48,")}),
        ("unlowered_ops", UNLOWERED | {"math.tan"}, {"change": failing_on('"math.tan"')}),
        (
            "unlowered_ops",
            UNLOWERED - {"vector.fma"},
            {"change": lambda text: text.replace("vector.fma", "math.fma")},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_changed_behaviour_is_found(fact, value, changes, tmp_path):
    found = probed(**changes)
    assert facts(found.compiler) == facts(Compiler()) | {fact: value}, found.summary
    head, line = found.summary.splitlines()
    assert head == "`stand-in` differs from LLVM 24:" and line.startswith(f"  {fact} ")
    (tmp_path / "r.toml").write_text(found.text)
    assert facts(load_compiler(tmp_path / "r.toml")) == facts(found.compiler)


def test_what_cannot_be_judged_gets_its_safe_value():
    def unknown_op(code):
        return code.replace("gpu.barrier", "xevm.new") if "memref<512xi8, 3>" in code else code

    found = probed(change=failing_on('chip = "cri"'), lane_code=unknown_op)
    expected = {"dpas_mx": False, "converts_through_slm": False}
    assert facts(found.compiler) == facts(Compiler()) | expected
    assert not found.differences and "in every fact that could be judged" in found.summary
    for fact, why in (("dpas_mx", "its control"), ("converts_through_slm", "its kernel could not")):
        assert f"warning: not judged, so {fact} = false, to be safe: {why}" in found.summary
        assert f"{fact} = false  # not judged" in found.text


def test_an_older_family_is_sent_to_llvm_22(tmp_path, capfd):
    assert cli.run(["probe", "--verify-with", needs.mlir_opt(), "-o", str(tmp_path / "r")]) == 2
    assert "use `--llvm 22`" in capfd.readouterr().err and not list(tmp_path.iterdir())

    def crashes_on_one_element_a_lane(text):
        return text if "stride = [1, 8]" in text else failing_on("load_matrix", "8x16xf32")(text)

    compiler = judge()
    compiler.tool = StandIn(crashes_on_one_element_a_lane)
    with pytest.raises(InputError, match="`matrix_by_columns`; use `--llvm 22`"):
        measure(compiler, [one for one in PROBES if one.fact in FAMILY])


def test_a_build_that_gets_a_copy_wrong_is_refused():
    with pytest.raises(InputError, match="even a plain copy is wrong"):
        probed(change=lambda text: text.replace("arith.negf", "math.absf"))


def test_every_fact_has_a_probe():
    assert set(MEASURED) <= {one.fact for one in PROBES} | {"long_vectors", "unlowered_ops"}
    assert set(Compiler().unlowered_ops) <= set(arithmetic.OPS)
    patterns = re.findall(r"'([\w ]+)'", str(Compiler.model_fields["lane_patterns"].annotation))
    assert [one.pattern for one in PROBES if one.pattern] == patterns


def test_every_control_is_right_on_llvm_24():
    compiler = judge()
    # A load has one type or the other.
    for one in (one for one in PROBES if one.fact != "stacks_arrays"):
        [kernel] = compiler.read(one.control.text)
        found = compiler.verify(compiler.launched(kernel, one.control.level))
        assert found.verdict == "right", (one.name, found.detail)


@pytest.mark.parametrize("name", ["gemm", "softmax"])
def test_plans_for_the_safe_values_are_right(name):
    planned_right((files.EXAMPLES / f"{name}.mlir").read_text(), llvm=CAUTIOUS)
