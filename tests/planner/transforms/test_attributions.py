"""LLVM 24 takes attributions for arguments, so they become allocations."""

from tests.planner.transforms.accesses.kernels import kernel, load, right, store
from tests.support import verifying
from xeplan.planner import check, plan

SLM, TILE = "memref<16x32xf32, 3>", "16x32xf32"
BODY = f"""{load(TILE, "memref<48x32xf32>", "%b16, 0", "%a")}
    vector.store %a, %s[%c0, %c0] : {SLM}, vector<{TILE}>
    %x = vector.load %s[%c0, %c0] : {SLM}, vector<{TILE}>
    {store(TILE, "memref<48x32xf32>", "%b16, 0")}"""


def attributed(lists=f"workgroup(%s: {SLM})"):
    text = kernel("%X: memref<48x32xf32>, %Y: memref<48x32xf32>", BODY)
    return text.replace(") kernel", f") {lists} kernel")


def test_each_attribution_becomes_an_allocation():
    text = attributed(f"workgroup(%t: memref<8xi8, 3>, %s: {SLM}) private(%p: memref<4xf32, 5>)")
    result = right(text)
    assert result.text.count("memref.alloca") == 3
    assert "xf32>) kernel" in result.text


def test_in_generic_form_too():
    whole, inner = "memref<48x32xf32>", attributed().splitlines()[2:-2]
    text = f"""gpu.module @m [#xevm.target<chip = "bmg">] {{
      "gpu.func"() <{{function_type = ({whole}, {whole}) -> (), kernel,
        known_block_size = array<i32: 32, 1, 1>, workgroup_attributions = 1 : i64}}> ({{
      ^bb0(%X: {whole}, %Y: {whole}, %s: {SLM}):
        {chr(10).join(inner)}
      }}) {{sym_name = "k"}} : () -> ()
    }}"""
    assert right(text).text.count("memref.alloca") == 1


def test_the_buffer_counts_once():
    assert plan(attributed(), slm_bytes=16 * 32 * 4).text


def test_the_compiler_fails_on_one_and_check_says_so():
    text = plan(attributed()).mlir().replace(") kernel", f") workgroup(%t: {SLM}) kernel")
    assert verifying.verdict(text).verdict == "not_lowered"
    assert "takes attributions for arguments" in check(text).summary
