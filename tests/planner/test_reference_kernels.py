"""The project's own reference kernels, on the default target."""

import pytest

from tests.planner.rules.sketch import planned, refused
from tests.support import files

INTEGER = "reference/gemm_i8"


@pytest.mark.parametrize("name", [name for name in files.names("reference") if name != INTEGER])
def test_a_reference_kernel_is_planned(name):
    report, _ = planned(files.kernel(name))
    assert report.level == ("subgroup" if "/sg_" in name else "workgroup")


def test_the_integer_product_is_refused():
    assert list(refused(files.kernel(INTEGER))) == ["target.integer_dpas"]


def test_the_f16_product_takes_96_block_loads():
    assert planned(files.kernel("reference/gemm_f16"))[0].messages.block_load == 96
