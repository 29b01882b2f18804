"""The reference kernels for LLVM 22 pass, and seeded mutations of them do not."""

import random
import re

import pytest

from tests.support.needs import shared
from tests.support.settings import setting_for
from xeplan.models.chips import CHIPS
from xeplan.planner.checker import check_kernel, is_complete
from xeplan.planner.mlir.reader import read_source

TEXTS = {
    path.name.split(".")[0]: path.read_text() for path in (shared() / "kernels").glob("*.ref.mlir")
}
NAMES = sorted(TEXTS)


def having(pattern):
    return [name for name in NAMES if re.search(pattern, TEXTS[name])]


def findings(name, text=None, severity="error", **options):
    (kernel,) = read_source(text or TEXTS[name]).kernels
    level = "subgroup" if name.startswith("sg_") else "workgroup"
    options = {"long_vectors": True, "subgroups": kernel.threads // 16} | options
    setting = setting_for(llvm="22", chip=CHIPS["bmg"], level=level, **options)
    assert is_complete(kernel, setting)
    return [d.message for d in check_kernel(kernel, setting) if d.severity == severity]


@pytest.mark.parametrize("name", NAMES)
def test_references_pass(name):
    assert findings(name) + findings(name, severity="warning") == []


@pytest.mark.parametrize("name", having("sg_layout"))
def test_too_few_subgroups(name):
    threads = int(re.search(r"array<i32: (\d+)", TEXTS[name])[1])
    assert any("subgroups, but there are" in m for m in findings(name, subgroups=threads // 32))


TWO_WAY_GRID = r"(#(?!\w*prefetch)\w+ = #xegpu.layout<sg_layout = \[(?!1,)\d+, (?!1\])[^>]*)>"


# In the SLM exchange each side may have any owners, as a barrier parts them.
@pytest.mark.parametrize("name", sorted(set(having(TWO_WAY_GRID)) - {"slm_exchange"}))
def test_a_changed_order(name):
    for match in re.finditer(TWO_WAY_GRID, TEXTS[name]):
        bare = re.sub(r", order = \[.*?\]", "", match[1])
        flipped = f"{bare}, order = {[1, 0] if '[0, 1]' in match[1] else [0, 1]}>"
        assert any("subgroup" in m for m in findings(name, TEXTS[name].replace(match[0], flipped)))


@pytest.mark.parametrize("name", having("convert_layout"))
def test_a_missing_conversion(name):
    pattern = r" *(%\w+) = xegpu.convert_layout (%\w+).*\n"
    for match in re.finditer(pattern, TEXTS[name]):
        text = re.sub(rf"{match[1]}\b", match[2], TEXTS[name].replace(match[0], ""))
        assert findings(name, text), match[0]


@pytest.mark.parametrize("name", having(r"inst_data = \[\d+, "))
def test_a_shape_that_does_not_exist(name):
    rng = random.Random(name)
    for old in sorted(set(re.findall(r"inst_data = \[\d+, \d+\]", TEXTS[name]))):
        new = f"inst_data = {rng.choice([[64, 16], [8, 8], [3, 16], [16, 128]])}"
        assert findings(name, TEXTS[name].replace(old, new)), (old, new)


@pytest.mark.parametrize(
    "name", having(r"xegpu.dpas(?s:.*)convert_layout|convert_layout(?s:.*)dpas")
)
def test_a_dpas_of_sixteen_rows(name):
    text = TEXTS[name].replace("inst_data = [8, ", "inst_data = [16, ")
    assert any("tiles of 16 rows" in m for m in findings(name, text))


def test_long_vectors_warn_unless_the_toolchain_takes_them():
    assert findings("softmax", severity="warning", long_vectors=False) == []
    warnings = findings("gemm_f16", severity="warning", long_vectors=False)
    assert len(warnings) == 2
    assert all("32 elements" in message for message in warnings)


def test_a_row_major_slm_buffer_is_miscompiled():
    text = TEXTS["slm_exchange"].replace(", #xegpu.mem_layout<stride = [1, 32]>", "")
    assert any("not adjacent" in m for m in findings("slm_exchange", text))


@pytest.mark.parametrize("llvm", ["main", "22"])
def test_scrambled_layouts_never_raise(llvm):
    """Whatever the reader takes gets diagnostics at lines of the file."""
    rng, checked = random.Random(llvm), 0
    paths = sorted((shared() / "corpus" / "llvm-main").glob("*.mlir"))
    for text in [*(TEXTS[name] for name in NAMES), *(path.read_text() for path in paths)] * 2:
        text = re.sub(
            r"(?:sg|lane|inst)_(?:data|layout) = \[[^]]*\]",
            lambda field: re.sub(
                r"\d+", lambda n: rng.choice([n[0]] * 20 + ["1", "2", "3", "64"]), field[0]
            ),
            text,
        )
        for kernel in read_source(text).kernels:
            level, subgroups = rng.choice([("workgroup", 32), ("workgroup", 6), ("subgroup", 1)])
            setting = setting_for(llvm=llvm, chip=CHIPS["cri"], level=level, subgroups=subgroups)
            assert all(d.line <= text.count("\n") for d in check_kernel(kernel, setting))
            checked += 1
    assert checked > 100


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("gather_scatter", "sg_layout = [8]", "sg_layout = [4]", "exactly 16 elements"),
        ("transpose_f32", ", order = [1, 0]", "", "spells out `order`"),
        ("gemm_f16", "[32, 64], inst_data = [16, 16]", "[32, 64]", "tiles of 16x16, not 32x64"),
        (
            "gemm_f16",
            "#b = #xegpu.layout<sg_layout = [8,",
            "#b = #xegpu.layout<sg_layout = [2,",
            "alike",
        ),
        ("softmax", "[16, 64], lane_layout", "[16, 32], lane_layout", "must span what is reduced"),
        ("add_f16", "inst_data = [8, 16]", "inst_data = [1, 16]", "tiles of one row"),
        ("softmax", ", intel_reqd_sub_group_size = 16 : i32", "", "intel_reqd_sub_group_size"),
        ("gemm_f16", "sg_data = [32, 64]", "sg_data = [32, 32]", "several rounds"),
        ("column_sum", "[1, 8], sg_data = [32, 16]", "[2, 4], sg_data = [16, 32]", "spans 2"),
    ],
)
def test_limits_of_llvm_22(name, old, new, fault):
    assert any(fault in message for message in findings(name, TEXTS[name].replace(old, new)))
