"""Small kernels around one access, and the judge of their plans."""

from xeplan.planner import plan


def kernel(arguments, body, subgroups=2, grid=3):
    """`%cN` are constants, `%b` is the workgroup, and `%bN` is N times that."""
    lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 8, 16, 32, 64)]
    lines += ["%b = gpu.block_id x", "%minus = arith.constant -3 : index"]
    lines += [f"%b{n} = arith.muli %b, %c{n} : index" for n in (2, 8, 16, 32, 64)]
    lines += [line.strip() for line in body.strip().splitlines()]
    return (
        'gpu.module @m [#xevm.target<chip = "bmg">] {\n'
        f"  gpu.func @k({arguments}) kernel attributes {{"
        f"known_block_size = array<i32: {16 * subgroups}, 1, 1>, "
        f"known_grid_size = array<i32: {grid}, 1, 1>}} {{\n"
        + "".join(f"    {line}\n" for line in lines)
        + "    gpu.return\n  }\n}\n"
    )


def load(tile, memref, at, name="%x", source="%X", shape=""):
    kind = f"!xegpu.tensor_desc<{tile}>"
    return f"""
        {name}_from = xegpu.create_nd_tdesc {source}{shape} : {memref} -> {kind}
        {name} = xegpu.load_nd {name}_from[{at}] : {kind} -> vector<{tile}>"""


def store(tile, memref, at, name="%x", target="%Y"):
    kind = f"!xegpu.tensor_desc<{tile}>"
    return f"""
        {name}_to = xegpu.create_nd_tdesc {target} : {memref} -> {kind}
        xegpu.store_nd {name}, {name}_to[{at}] : vector<{tile}>, {kind}"""


def reading(memref, tile, body, more="", **launch):
    """`body` makes `%x` from `%X`, and each workgroup stores it to a part of `%Y` of its own."""
    rows, rest = tile.split("x", 1)
    out, zeros = f"memref<{3 * int(rows)}x{rest}>", ", %c0" * rest.count("x")
    inside = ", ".join(["true"] * tile.count("x"))
    body += f"""
        %rows = arith.constant {rows} : index
        %own = arith.muli %b, %rows : index
        vector.transfer_write %x, %Y[%own{zeros}] {{in_bounds = [{inside}]}}
          : vector<{tile}>, {out}"""
    return kernel(f"%X: {memref}, %Y: {out}{more}", body, **launch)


def computing(tiles, body, tile, more=(), **launch):
    """`body` makes `%x` from the named tiles, each of which is a whole buffer."""
    arguments, lines = [*more], []
    for name, kind in tiles.items():
        zeros = ", ".join(["%c0"] * kind.count("x"))
        arguments.append(f"{name}_in: memref<{kind}>")
        lines.append(f"{name} = vector.load {name}_in[{zeros}] : memref<{kind}>, vector<{kind}>")
    rest = "".join(f", {argument}" for argument in arguments)
    return reading("memref<1xi64>", tile, "\n".join([*lines, body]), rest, **launch)


def writing(memref, tile, body, more="", **launch):
    """`body` stores `%x` to `%Y`."""
    source, zeros = f"memref<{tile}>", ", ".join(["%c0"] * tile.count("x"))
    first = f"%x = vector.load %X[{zeros}] : {source}, vector<{tile}>\n"
    return kernel(f"%X: {source}, %Y: {memref}{more}", first + body, **launch)


def right(text, **options):
    """The result of a plan that a real compiler lowers to the numbers of the kernel as given."""
    result = plan(text, verify=True, **options)
    [report] = result.report.kernels
    assert report.verification, result.summary
    assert report.verification.verdict == "right", result.summary
    again = {key: value for key, value in options.items() if key != "pins"}
    assert plan(result.text, **again).text == result.text
    return result


def kinds(result):
    return [rewrite.kind for rewrite in result.report.kernels[0].rewrites]


def messages(result):
    return result.report.kernels[0].messages
