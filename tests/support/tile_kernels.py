"""Small kernels around a few ops: each input is gathered whole, and each output scattered."""

from math import prod

import numpy as np


def _parts(kind):
    *shape, element = kind.split("x")
    return tuple(map(int, shape)), element


def vec(kind):
    return f"vector<{kind}>" if "x" in kind else kind


def _access(name, kind, store):
    shape, element = _parts(kind)
    if not shape:
        memory = f"memref<1x{element}>"
        lines = [f"memref.store %{name}, %{name}_at[%c0] : {memory}"]
        return memory, lines if store else [f"%{name} = memref.load %{name}_at[%c0] : {memory}"]
    if len(shape) <= 2 and shape[-1] % (32 // len(shape)) == 0 and element[-2:] in ("16", "32"):
        memory = f"memref<{'x'.join(map(str, (*shape[:-1], max(shape[-1], 32))))}x{element}>"
        tile = f"!xegpu.tensor_desc<{kind}>"
        place = f"%{name}_tile[{', '.join('0' * len(shape))}]"
        lines = [f"%{name}_tile = xegpu.create_nd_tdesc %{name}_at : {memory} -> {tile}"]
        if store:
            return memory, [*lines, f"xegpu.store_nd %{name}, {place} : {vec(kind)}, {tile}"]
        return memory, [*lines, f"%{name} = xegpu.load_nd {place} : {tile} -> {vec(kind)}"]
    memory, extents = f"memref<{prod(shape)}x{element}>", kind.removesuffix(element)
    offsets, mask = f"vector<{extents}index>", f"vector<{extents}i1>"
    lines = [f"%{name}_all = arith.constant dense<true> : {mask}"]
    lines.append(f"%{name}_sum0 = arith.constant dense<0> : {offsets}")
    for d, extent in enumerate(shape):
        row, stem = f"vector<{extent}xindex>", f"%{name}_{d}"
        turned = np.where(np.arange(len(shape)) == d, shape, 1)
        column = f"vector<{'x'.join(map(str, turned))}xindex>"
        lines += [
            f"{stem}_step = vector.step : {row}",
            f"{stem}_pitch = arith.constant dense<{prod(shape[d + 1 :])}> : {row}",
            f"{stem}_far = arith.muli {stem}_step, {stem}_pitch : {row}",
            f"{stem}_turned = vector.shape_cast {stem}_far : {row} to {column}",
            f"{stem}_whole = vector.broadcast {stem}_turned : {column} to {offsets}",
            f"%{name}_sum{d + 1} = arith.addi %{name}_sum{d}, {stem}_whole : {offsets}",
        ]
    place, types = f"%{name}_at[%{name}_sum{len(shape)}], %{name}_all", f"{offsets}, {mask}"
    if store:
        lines.append(f"xegpu.store %{name}, {place} : {vec(kind)}, {memory}, {types}")
    else:
        lines.append(f"%{name} = xegpu.load {place} : {memory}, {types} -> {vec(kind)}")
    return memory, lines


def around(body, inputs, outputs, subgroups=2, header=""):
    """`inputs` and `outputs` map names to types such as `8x16xf32`, or `f32` for a scalar."""
    arguments, lines = [], {False: [], True: []}
    for store, values in ((False, inputs), (True, outputs)):
        for name, kind in values.items():
            memory, access = _access(name, kind, store)
            arguments.append(f"%{name}_at: {memory}")
            lines[store] += access
    ops = ["%c0 = arith.constant 0 : index", *lines[False], *body.split("\n"), *lines[True]]
    return (
        f'{header}gpu.module @m [#xevm.target<chip = "bmg">] {{\n'
        f"  gpu.func @k({', '.join(arguments)}) kernel\n"
        f"      attributes {{known_block_size = array<i32: {16 * subgroups}, 1, 1>}} {{\n"
        + "".join(f"    {op.strip()}\n" for op in ops)
        + "    gpu.return\n  }\n}\n"
    )
