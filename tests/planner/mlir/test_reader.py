"""What the reader takes, and where it puts the blame for what it does not."""

import pytest

from benchmarks.extremes import DESC, LOAD, MEMORY, STORE, TILE, kernel
from tests.support.respelling import complaint, for_llvm22, reprinted
from xeplan.planner import InputError, parse, plan

COPY = f"{LOAD}\n{STORE}"
# Additions that leave the one load and the one store of the copy as they are.
VALID = {
    "i32 counter": """%a = arith.constant 0 : i32 %b = arith.constant 4 : i32
        scf.for unsigned %i = %a to %b step %b : i32 {}""",
    "empty arms": "scf.if %flag {} else {}",
    "result groups": """%r:2, %s = scf.if %flag -> (index, index, i1) {
          scf.yield %c0, %c1, %flag : index, index, i1
        } else { scf.yield %c1, %c0, %flag : index, index, i1 }
        %x = arith.select %s, %r, %r #1 : index""",
    "sibling names": "scf.if %flag { %x = index.constant 1 } else { %x = index.add %c0, %c1 }",
    "while": """%w = scf.while (%n = %c0) : (index) -> index { scf.condition(%flag) %n : index }
        do { ^bb0(%n: index): scf.yield %n : index } attributes {note}""",
    "unnamed results": f"arith.addi %c0, %c1 : index  arith.constant dense<0.0> : {TILE}",
    "unknown regions": """%x = scf.execute_region -> index {
          %y = arith.muli %c1, %c1 overflow<nsw> : index scf.yield %y : index }
        affine.if affine_set<(d0) : (d0 - 1 >= 0, d0 == 2, d0 <= 9)>(%x) {
          gpu.printf "a // }\\n" }""",
    "affine": "%x = affine.apply affine_map<(d0)[s0] -> (d0 * -2 + s0 floordiv 2)>(%c0)[%c1]",
    "views": f"""%b, %o, %z:2, %s:2 = memref.extract_strided_metadata %in
          : {MEMORY} -> memref<f32>, index, index, index, index, index
        %e = memref.load %b[] : memref<f32>  %f = math.clampf %e to [%e, %e] : f32
        %w = memref.subview %in[%o, 0] [8, 8] [1, 1]
          : {MEMORY} to memref<8x8xf32, strided<[256, 1], offset: ?>>""",
    "ids": """%x = gpu.block_id x upper_bound 4  %n = gpu.num_subgroups : index
        %lt = index.cmp ult(%x, %n)  xegpu.fence memory_kind = global, fence_scope = workgroup""",
}
HOST = """
func.func private @elsewhere(memref<*xf32>) attributes {llvm.emit_c_interface}
llvm.func @printf(!llvm.ptr, ...) -> i32
func.func @main(%m: memref<256x256xf32>, %flag: i1) {
  %c1 = arith.constant 1 : index
  %c4 = index.constant 4
  %n = index.shl %c4, %c4
  %blob = arith.constant dense_resource<weights> : tensor<2xi32>
  gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)
             threads(%g, %h, %i) in (%j = %c4, %k = %c1, %l = %c1) { gpu.terminator }
  %ready = gpu.wait async
  %done = gpu.launch_func async [%ready] @k::@"a kernel" blocks in (%c1, %c1, %c1)
    threads in (%n, %c1, %c1) args(%m : memref<256x256xf32>, %m : memref<256x256xf32>, %flag : i1)
  return
}
"""
METADATA = '{-# dialect_resources: { builtin: { weights: "0x040000000100000002000000" } } #-}\n'
GENERIC = ("--mlir-print-op-generic", "--mlir-print-debuginfo")


def counts(text, **options):
    result = plan(text, **options)
    assert result.text, result.summary
    assert not complaint(for_llvm22(result.text))
    kernels = result.report.kernels
    return [(k.name, k.subgroups, k.messages.block_load, k.messages.block_store) for k in kernels]


@pytest.mark.parametrize("case", VALID)
def test_valid_in_both_forms(case):
    text = kernel(f"{VALID[case]}\n{COPY}")
    assert counts(text) == counts(reprinted(text, *GENERIC)) == counts(kernel())


def test_host_code_and_its_launch():
    device = kernel().replace("func @k", 'func @"a kernel"')
    device = device.replace(" attributes {known_block_size = array<i32: 64, 1, 1>}", "")
    device = device.replace(") kernel", ") workgroup(%slm: memref<64xf32, 3>) kernel")
    text = f"module attributes {{gpu.container_module}} {{\n{device}{HOST}}}\n{METADATA}"
    assert counts(text) == counts(reprinted(text, *GENERIC))
    assert counts(text)[0][:2] == ("a kernel", 4)


def test_sections_functions_and_aliases():
    aliased = f"!my-tile = {TILE}\n!e = f32\n" + kernel(name="b").replace(TILE, "!my-tile")
    plain = kernel(name="c").replace("gpu.func", "func.func").replace(") kernel", ")")
    plain = plain.replace("known_", "gpu.known_").replace("gpu.return", "return")
    text = f"{kernel(name='a')}// -----\n{aliased.replace('256xf32', '256x!e')}{plain}"
    assert counts(text) == [(name, *counts(kernel())[0][1:]) for name in "abc"]


def test_large_constants_read_alike_as_lists_and_as_bytes():
    numbers = [3 * at - 7 for at in range(128)]
    text = kernel(f"%x = arith.constant dense<{numbers}> : vector<128xi16>")
    assert '"0x' in reprinted(text)
    for source in (text, reprinted(text)):
        assert parse(source).kernels[0].ops[4].attrs["elements"] == tuple(numbers)


# `$` marks the place that the error must name.
INVALID = [
    (f"%x = arith.addf %v, $%nothing : {TILE}", "undefined value `%nothing`"),
    (f"%x = arith.addf $%v#1, %v : {TILE}", "undefined value"),
    ("scf.if %flag { %x = index.constant 1 } %y = index.add $%x, %x", "undefined value"),
    ("$%v = index.constant 1", "redefinition"),
    ("%x = arith.addf $%v, %v : vector<32x32xf16>", "but is used as `vector<32x32xf16>`"),
    ('%x = "math.exp"($%v) : (vector<8xf32>) -> vector<8xf32>', "but is used as"),
    ("%x = arith.addi $%c0, %c1 : i32", "has the type `index`"),
    (f"$%x = xegpu.load_nd %t[0, 0] : {DESC} -> vector<32x32xf16>", "do not fit"),
    (f"$%x = xegpu.load_nd %t[0, 0] : {DESC} -> vector<64xf32>", "distributed to lanes"),
    (f"%x = $arith.addf %v : {TILE}", "cannot read"),
    (f"%x = $vector.transpose %v, [1, 0] : {TILE}", "needs 2 type"),
    (f"$%x = arith.adf %v, %v : {TILE}", "unknown op `arith.adf` works on vectors"),
    (f"$%x = xegpu.update_nd_offset %t, [0, 8] : {DESC}", "give the offsets to each load"),
    ("$%x = scf.execute_region -> index { %i = gpu.lane_id scf.yield %i : index }", "holds"),
    (f"%x = math.exp %v : {TILE} $oops", "unexpected `oops`"),
    (f"%x = math.exp %v $oops : {TILE}", "unexpected `oops`"),
    (f"xegpu.store_nd %v, %t[0, 0] $<oops {{a}}> : {TILE}, {DESC}", "expected properties"),
    (f"%x = xegpu.load_nd %t[0, 0] $<{{a}} oops> : {DESC} -> {TILE}", "expected properties"),
    (f"%x = xegpu.convert_layout %v $<> : {TILE}", "expected properties"),
    (f'%x = "math.exp"(%v) $<a = 1> : ({TILE}) -> {TILE}', "expected properties"),
    ("gpu.barrier $oops", "unexpected `oops`"),
    ("%x = index.add %c0, %c1 $12", "unexpected `12`"),
    (f"%x = memref.load %in[%c0, %c0] : {MEMORY} $oops", "unexpected `oops`"),
    ("scf.if %flag {} $otherwise {}", "unexpected `otherwise`"),
    ("$scf.yield", "cannot stand here"),
    (f"%x = math.exp %v {{$a = 1 b = 2}} : {TILE}", "expected `name = value`"),
    (f"%x = math.exp %v {{a, $a}} : {TILE}", "given twice"),
    ("gpu.barrier loc($#nowhere)", "undefined alias `#nowhere`"),
    ("%x = affine.apply $#nowhere(%c0)", "undefined alias"),
    ("%x = memref.alloca() : $!nothing", "undefined alias"),
    ("$%x = arith.constant dense<[1, 2, 3]> : vector<4xi32>", "expected one number, or 4"),
    (f"$%x = vector.reduction <sum>, %v : {TILE} into f32", "kind of reduction"),
    ('gpu.printf $"open', "never closed"),
    ("%x = index.add $(%c0, %c1", "never closed"),
    ("gpu.barrier$;", "unexpected character"),
]


@pytest.mark.parametrize(("marked", "message"), INVALID)
def test_invalid(marked, message):
    text = kernel(f"{LOAD}\n{marked.replace('$', '')}\n{STORE}")
    with pytest.raises(InputError) as caught:
        _ = parse(text).kernels
    found = caught.value.diagnostic
    assert message in found.message
    assert (found.line, found.column) == (8, marked.index("$") + 1)


def test_a_bad_kernel_does_not_stop_the_others():
    kernels = plan(kernel("%x = index.add %y, %y", "bad") + kernel()).report.kernels
    assert [(k.name, k.status) for k in kernels] == [("bad", "error"), ("k", "optimal")]
