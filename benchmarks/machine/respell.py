"""LLVM IR respelled for older LLVMs: 22, which optimises it, and 14, which IGC is built on."""

import re
import struct
from collections.abc import Callable

_PREAMBLE = (
    'target datalayout = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-'
    'v512:512-v1024:1024"\ntarget triple = "spir64-unknown-unknown"\n'
)
_RESPELLINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"(?m)^(target |!llvm\.module\.flags|;).*\n| !intel_reqd_sub_group_size !\d+", ""),
    (r"memory\(none\)", "readnone"),
    (r" (memory|captures|range|nofpclass)\([^)]*\)", ""),
    (r" (nocreateundeforpoison|nocallback|disjoint|nneg|samesign)\b", ""),
    (r"(trunc|getelementptr(?: inbounds)?)(?: nuw| nsw| nusw)+", r"\1"),
    # A cache hint on a pointer changes no count.
    (r"(?m)^declare .*@llvm\.ptr\.annotation.*\n", ""),
    (r"(?m)(?:tail )?call (ptr[^@]*) @llvm\.ptr\.annotation\S*?\(([^,]*),.*", r"bitcast \2 to \1"),
    (r"%(\d+)\b", r"%v\1"),
    (r"(?m)^(\d+):", r"v\1:"),
    (r"\bptr\b( addrspace\(\d\))?", r"i8\1*"),
    (r"@llvm\.(max|min)imum\.", r"@llvm.\1num."),  # as the SPIR-V back end does
    # IGC's 1-D block messages read from constant memory, and have no `_ui` in their names.
    (r"(intel_sub_group_block_read_\w+?PU3AS\d)([hjmt])\b", r"\1K\2"),
    (r"_Z(\d+)(intel_sub_group_block_\w+?)_ui", lambda m: f"_Z{int(m[1]) - 3}{m[2]}"),
    # MLIR omits the "v", and spells a repeated type out.
    (r"@(_Z\d+get_(sub_group_(id|local_id|size)|num_sub_groups))\(", r"@\1v("),
    (r"(@_Z\d+__spirv_ocl_\w+?(Dv\d+_(?:f|Dh)))\2\(", r"\1S_("),
)
_MATH = "exp2?|log2?|sin|cos|tanh|sqrt"
_TYPE = r"(?:<\d+ x \w+>|\w+)"
_POINTER = r"i8(?: addrspace\(\d\))?\*"
_GLOBAL = r"(?m)^(@\S+) = .*?( addrspace\(\d\))? (?:global|constant) (\[.*?\])"
_ELEMENT = rf"  (%\S+) = (getelementptr(?: inbounds)?) (\[.*?\]|{_TYPE}), ({_POINTER}) (%\w+), (.*)"
_ACCESS = rf"(  (?:%\S+ = load|store) ({_TYPE}).*?, )({_POINTER}) (.*?)(, align.*)"


def for_llvm22(ir: str) -> str:
    """LLVM 24 has new spellings of floats."""

    def from_bits(found: re.Match[str]) -> str:
        return _double(struct.unpack(">f", bytes.fromhex(found[1]))[0])

    ir = re.sub(r"\bf0x(\w{8})\b", from_bits, ir)
    ir = re.sub(r"(?<=[ ,])([+-])inf\b", lambda m: _double(float(m[0])), ir)
    ir = re.sub(r"(?<=[ ,])([+-])qnan\b", lambda m: _double(float(f"{m[1]}nan")), ir)
    return "\n".join(map(_exact_decimals, ir.splitlines()))


def _exact_decimals(line: str) -> str:
    """LLVM 22 refuses a decimal that its type must round. That is the last type before it."""

    def rounded(found: re.Match[str]) -> str:
        types = re.findall(r"\b(?:half|bfloat|float|double)\b", line[: found.start()])
        if not types or types[-1] == "double":
            return found[0]
        if types[-1] == "half":
            return _double(struct.unpack("e", struct.pack("e", float(found[0])))[0])
        bits = int.from_bytes(struct.pack(">f", float(found[0])))
        if types[-1] == "bfloat":
            return f"0xR{(bits + 0x8000) >> 16:04X}"
        return _double(struct.unpack(">f", bits.to_bytes(4))[0])

    return re.sub(r"(?<= )-?\d\.\d+e[+-]\d+", rounded, line)


def _double(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex().upper()


def for_llvm14(ir: str) -> str:
    """Rewrite LLVM IR for IGC's LLVM 14: typed pointers, older flags and builtins, 16 lanes."""
    for old, new in _RESPELLINGS:
        ir = re.sub(old, new, ir)
    ir = _opencl_math(ir)
    for declared in set(re.findall(r"(?m)^declare [^#\n]*", ir)):  # two may now have one name
        same = re.findall(rf"(?m)^{re.escape(declared)}.*\n", ir)
        ir = ir.replace(same[-1], "", 1) if len(same) > 1 else ir
    for name, space, kind in re.findall(_GLOBAL, ir):
        cast = f"bitcast ({kind}{space}* {name} to i8{space}*)"
        ir = re.sub(rf"(?<=\* ){re.escape(name)}\b", cast, ir)
    lines: list[str] = []
    entry = 0
    for number, line in enumerate(ir.splitlines()):
        while m := re.search(r"splat \(([^()]*)\)", line):
            # It is as long as the last vector type before it.
            length = int(re.findall(r"<(\d+) x ", line[: m.start()])[-1])
            line = f"{line[: m.start()]}<{', '.join([m[1]] * length)}>{line[m.end() :]}"
        typed = f"%typed{number}"
        if line.startswith("define spir_kernel"):
            # The number of the entry block follows those of the arguments.
            first = len(re.findall(r"%v\d+", line))
            lines += [
                line.removesuffix("{") + "!intel_reqd_sub_group_size !{i32 16} {",
                f"v{first}:",
            ]
            entry = len(lines)
        elif m := re.match(r"  (%\S+) = alloca (\[.*?\]|<.*?>|\w+)", line):
            # Only in the entry block is it static.
            lines.insert(entry, f"  {typed} = alloca {m[2]}, align 128")
            lines.append(f"  {m[1]} = bitcast {m[2]}* {typed} to i8*")
        elif m := re.match(_ACCESS, line):
            wanted = m[2] + m[3].removeprefix("i8")
            lines += [
                f"  {typed} = bitcast {m[3]} {m[4]} to {wanted}",
                f"{m[1]}{wanted} {typed}{m[5]}",
            ]
        elif (m := re.match(_ELEMENT, line)) and m[3] != "i8":
            wanted = m[3] + m[4].removeprefix("i8")
            lines += [
                f"  {typed} = bitcast {m[4]} {m[5]} to {wanted}",
                f"  {typed}.at = {m[2]} {m[3]}, {wanted} {typed}, {m[6]}",
                f"  {m[1]} = bitcast {wanted} {typed}.at to {m[4]}",
            ]
        else:
            lines.append(line)
    return _PREAMBLE + "\n".join(lines) + "\n"


def _opencl_math(ir: str) -> str:
    """Call OpenCL's function for each element of a math intrinsic, as the SPIR-V back end does."""
    scalars = set[str]()
    for m in re.finditer(
        rf"(?m)^declare ({_TYPE}) @llvm\.(({_MATH})\.(?:v(\d+))?f(16|32))\(.*", ir
    ):
        whole = m[1]
        element, code = ("float", "f") if m[5] == "32" else ("half", "Dh")
        function = f"{element} @_Z{len(m[3])}{m[3]}{code}"
        scalars.add(f"declare spir_func {function}({element}) nounwind readnone\n")
        length = int(m[4] or 1)
        vector = f"<{length} x {element}>"
        body = [f"%r0 = bitcast {whole} %x to {vector}"]
        for i in range(length):
            body += [
                f"%a{i} = extractelement {vector} %r0, i32 {i}",
                f"%b{i} = call spir_func {function}({element} %a{i})",
                f"%r{i + 1} = insertelement {vector} %r{i}, {element} %b{i}, i32 {i}",
            ]
        body += [f"%y = bitcast {vector} %r{length} to {whole}", f"ret {whole} %y"]
        head = f"define internal {whole} @each.{m[2]}({whole} %x) alwaysinline {{"
        ir = ir.replace(m[0], "\n  ".join([head, *body]) + "\n}")
        ir = ir.replace(f"@llvm.{m[2]}(", f"@each.{m[2]}(")
    return ir + "".join(sorted(scalars))
