"""`verify` tells a complete lowering from every way of not getting one."""

import sys

import pytest

from tests.support import needs
from xeplan.planner.toolchain.verify import verify

WORKGROUP = "sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]"


def copy(fields=WORKGROUP):
    layout = f"#xegpu.layout<{fields}>"
    tiles = f"!xegpu.tensor_desc<32x32xf32, {layout}>"
    return f"""
gpu.module @kernels {{
  gpu.func @copy(%x: memref<64x64xf32>) kernel {{
    %t = xegpu.create_nd_tdesc %x : memref<64x64xf32> -> {tiles}
    %v = xegpu.load_nd %t[0, 0] {{layout = {layout}}} : {tiles} -> vector<32x32xf32>
    xegpu.store_nd %v, %t[32, 0] {{layout = {layout}}} : vector<32x32xf32>, {tiles}
    gpu.return
  }}
}}
"""


HOSTED = f"""
// Größe: 64
module @program attributes {{gpu.container_module}} {{
  {copy()}
  func.func @main(%x: memref<64x64xf32>) {{
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@copy blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%x : memref<64x64xf32>)
    return
  }}
}}
"""
TOO_TALL = copy(WORKGROUP.replace("[8, 16]", "[16, 16]"))  # no store is 16 rows high

# LLVM 22 has the stock pipeline too, so it can stand in for main on kernels that both lower.
both = pytest.mark.parametrize("llvm", ["22", "main"])


def reason(text, tool=None, llvm="22", level="workgroup", chip="bmg", **options):
    return verify(text, tool or needs.mlir_opt(), llvm=llvm, level=level, chip=chip, **options)


def script(folder, code):
    path = folder / "mlir opt; stand-in"
    path.write_text(f"#!{sys.executable}\nimport os, sys, time\n{code}\n")
    path.chmod(0o755)
    return path


@both
def test_host_code_and_sections_lower(llvm):
    sections = [HOSTED, "func.func private @no_kernel()", copy()]
    assert reason("\n// -----\n".join(sections), llvm=llvm) is None


@both
def test_a_fault_in_a_later_section_is_found(llvm):
    assert "tile_height" in reason(f"{copy()}\n// -----\n{TOO_TALL}", llvm=llvm)


@both
def test_a_subgroup_kernel_is_blocked_first(llvm):
    assert reason(copy("inst_data = [8, 16]"), llvm=llvm, level="subgroup") is None


@pytest.mark.parametrize(("llvm", "left"), [("22", "warp_execute"), ("main", "conversion_cast")])
def test_a_half_done_lowering_is_not_a_success(llvm, left):
    text = (needs.shared() / "kernels/gather_scatter.ref.mlir").read_text()
    text = text.replace("vector<128x", "vector<256x").replace("sg_data = [16]", "sg_data = [32]")
    assert left in reason(text, llvm=llvm)


def test_the_level_must_fit_the_layouts():
    assert "sg_layout" in reason(copy("inst_data = [8, 16]"))
    assert "sg_layout" in reason(copy(), level="subgroup")


def test_ops_that_no_pass_would_see_are_a_reason():
    assert "no gpu.module" in reason("func.func private @f()")
    assert "outside" in reason(copy() + "func.func @f() {\n xegpu.alloc_nbarrier 8\n return\n}")


def test_a_syntax_error_is_one_line():
    found = reason(copy().replace("load_nd", "lode_nd"))
    assert "lode_nd" in found
    assert "\n" not in found


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("os.kill(os.getpid(), 9)", "crashed (signal 9)"),
        ("sys.exit(1)", "status 1): no message"),
        ("sys.exit('Unknown argument\\nTry --help')", "Unknown argument"),
        ("print('-:1:1: error: stuck', file=sys.stderr)", "reported: stuck"),
        ("pass", "no gpu.module"),
        ("print(sys.stdin.read())", "left over after lowering: xegpu.create_nd_tdesc"),
    ],
)
def test_a_misbehaving_tool(tmp_path, code, expected):
    assert expected in reason(copy(), script(tmp_path, code))


def test_a_tool_that_hangs(tmp_path):
    assert "timed out" in reason(copy(), script(tmp_path, "time.sleep(60)"), timeout=0.2)


def test_a_tool_that_cannot_run(tmp_path):
    with pytest.raises(FileNotFoundError):
        reason(copy(), tmp_path / "absent")
    (tmp_path / "plain").touch()
    with pytest.raises(PermissionError):
        reason(copy(), tmp_path / "plain")


def test_a_chip_name_cannot_add_passes(tmp_path):
    with pytest.raises(ValueError, match="chip name"):
        reason(copy(), tmp_path / "absent", chip="bmg},inline{")
