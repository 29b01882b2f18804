"""A small kernel to build on, and input past each limit."""

from xeplan.models import limits

TILE, DESC = "vector<32x32xf32>", "!xegpu.tensor_desc<32x32xf32>"
MEMORY = "memref<256x256xf32>"
LOAD = f"%v = xegpu.load_nd %t[0, 0] : {DESC} -> {TILE}"
STORE = f"xegpu.store_nd %v, %u[0, 0] : {TILE}, {DESC}"


def kernel(body: str = f"{LOAD}\n    {STORE}", name: str = "k") -> str:
    """`body` starts on line 7, and may use `%t`, `%u`, `%c0`, `%c1` and `%flag`."""
    return f"""gpu.module @{name} {{
  gpu.func @{name}(%in: {MEMORY}, %out: {MEMORY}, %flag: i1) kernel attributes {{{_BLOCK}}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %t = xegpu.create_nd_tdesc %in : {MEMORY} -> {DESC}
    %u = xegpu.create_nd_tdesc %out : {MEMORY} -> {DESC}
    {body}
    gpu.return
  }}
}}
"""


_BLOCK = "known_block_size = array<i32: 64, 1, 1>"


def copy(shape: str) -> str:
    return kernel().replace("<32x32xf32>", f"<{shape}xf32>")


def nested(depth: int) -> str:
    """Loops and branches in turn, around a copy."""
    opened = (
        f"scf.for %i{at} = %c0 to %c1 step %c1 {{" if at % 2 else "scf.if %flag {"
        for at in range(depth)
    )
    return kernel("\n".join([*opened, LOAD, STORE, "}" * depth]))


def aliased(definitions: str, alias: str) -> str:
    return definitions + kernel().replace("%t[0, 0]", f"%t[0, 0] <{{layout = {alias}}}>")


def _chain(length: int, link: str) -> str:
    lines = [f"#a{at + 1} = {link.format(f'#a{at}')}\n" for at in range(length)]
    first = "#a0 = #xegpu.layout<sg_layout = [4, 1], sg_data = [8, 32]>\n"
    return aliased(first + "".join(lines), f"#a{length}")


def _ops(count: int) -> str:
    return kernel("\n".join(f"%x{at} = arith.addi %c0, %c1 : index" for at in range(count)))


# How to make each input, and part of the message that refuses it.
REFUSED = {
    "2^40 rows": (lambda: copy(f"{2**40}x32"), "above the limit"),
    "2^32 elements": (lambda: copy("65536x65536"), "above the limit"),
    "rank 7": (lambda: copy("1x1x1x1x1x32x32"), "rank 7 is above the limit"),
    "an extent of 5,000 digits": (lambda: copy("9" * 5000), "above the limits"),
    "an offset of 5,000 digits": (
        lambda: kernel().replace("[0, 0]", f"[{'9' * 5000}, 0]"),
        "offsets must be integers",
    ),
    "2^40 results": (lambda: kernel(f'%r:{2**40} = "a.b"() : () -> ()'), "at most 32 results"),
    "2^40 work-items": (lambda: kernel().replace("i32: 64", f"i32: {2**40}"), "at most 64"),
    "50,000 nested regions": (lambda: nested(50_000), "nesting is deeper than 100"),
    "50,000 ops": (lambda: _ops(limits.OPS), "more than 50,000 ops"),
    "5,000 kernels": (
        lambda: "// -----\n".join(kernel(name=f"k{at}") for at in range(5000)),
        "more than 2,000 functions",
    ),
    "10,000 aliases in a chain": (lambda: _chain(10_000, "{}"), "more than 100 others"),
    "5,000 slices in a chain": (
        lambda: _chain(5000, "#xegpu.slice<{}, dims = [0]>"),
        "expected #xegpu.layout",
    ),
    "an alias cycle": (lambda: aliased("#a = #b\n#b = #a\n", "#a"), "before its definition"),
}
