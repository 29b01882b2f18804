"""Compile a kernel for bmg with the IGC in `$IGC_PREFIX`, where the results are also kept."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from benchmarks.machine.assembly import opcodes, spill_bytes
from benchmarks.machine.lowering import NotCompiled, to_llvm
from benchmarks.machine.respell import for_llvm14, for_llvm22
from xeplan.models.request import Level

# Product family, core family, device, revision and IP version of an Arc B580.
_BMG = (1274, 0xC09, 0xE20B, 4, 20 << 22 | 1 << 14 | 4)
_HEADERS = (".", "cif", "ocl_igc_shared/executable_format", "ocl_igc_shared/device_enqueue")
_OPTIMISE = ("opt-22", "-O2", "-mtriple=spirv64", "--disable-loop-unrolling", "-S")
_SECONDS = 90
_ESTIMATES = ("maxGRFPressure", "maxRP")
_UNRESOLVED = re.compile(r"R_SYM_ADDR_32: (_Z\w+)")


@dataclass(frozen=True)
class Compiled:
    """For one subgroup. `instructions` is None after an error, or if IGC changed the loops."""

    instructions: int | None = None
    spill_bytes: int = 0
    error: str = ""
    assembly: Path | None = None
    # The live registers by IGC's own counts: its scheduler's, and its allocator's if that had work.
    estimates: tuple[int, ...] = ()


class Igc:
    def __init__(self) -> None:
        self._prefix = Path(os.environ.get("IGC_PREFIX", ""))
        if not (self._prefix / "lib/libigc.so.1").exists():
            raise SystemExit("set IGC_PREFIX to the folder that IGC is in; see docs/costs.md")
        self._cache = self._prefix / "xeplan"
        self._cache.mkdir(exist_ok=True)
        source = Path(__file__).with_name("driver.cpp")
        self._driver = self._cache / f"driver-{_hash(source.read_text())}"
        if not self._driver.exists():
            includes = [f"-I{self._prefix / 'include/igc' / folder}" for folder in _HEADERS]
            _run("g++", "-std=c++17", "-w", *includes, source, "-o", self._driver, "-ldl")

    def compile(self, text: str, level: Level, grf: int) -> Compiled:
        """Each text is lowered once, and each distinct LLVM IR is compiled once."""
        entry = self._cache / f"{_hash(f'{level} {grf} {text}')}.json"
        if not entry.exists():
            try:
                ir, trips = to_llvm(text, level)
                entry.write_text(json.dumps({"code": self._assemble(ir, grf), "trips": trips}))
            except NotCompiled as error:
                entry.write_text(json.dumps({"error": str(error)}))
        known = json.loads(entry.read_text())
        if "error" in known:
            return Compiled(error=known["error"])
        path = self._cache / known["code"]
        assembly = path.read_text()
        if unknown := _UNRESOLVED.search(assembly):
            return Compiled(error=f"IGC has no builtin {unknown[1]}")
        counts = opcodes(assembly, known["trips"])
        estimates = tuple(map(int, re.findall(r"//\.estimate (\d+)", assembly)))
        instructions = counts.total() if counts else None
        return Compiled(instructions, spill_bytes(assembly), assembly=path, estimates=estimates)

    def _assemble(self, ir: str, grf: int) -> str:
        kept = self._cache / f"{_hash(f'{grf} {ir}')}.asm"
        if kept.exists():
            return kept.name
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "kernel.ll")
            source.write_text(for_llvm14(_run(*_OPTIMISE, text=for_llvm22(ir))))
            _run("llvm-as-14", source)
            _run(
                self._driver,
                source.with_suffix(".bc"),
                *map(str, _BMG),
                f"-cl-intel-{grf}-GRF-per-thread",
                "-cl-intel-greater-than-4GB-buffer-required",
                IGC_ShaderDumpEnable="1",
                IGC_DumpToCustomDir=scratch,
                IGC_DisableLoopUnroll="1",
                IGC_VISAOptions="-dumpVISAJsonStatsVerbose",
                LD_LIBRARY_PATH=str(self._prefix / "lib"),
            )
            kept.write_text(_kept_try(Path(scratch)))
        return kept.name


def _kept_try(dumps: Path) -> str:
    """After a spill IGC tries again, and may keep either try. The binary says what it spills."""
    [details] = dumps.glob("*.zeinfo")
    spilled = sum(map(int, re.findall(r"spill_size: +(\d+)", details.read_text())))
    latest_first = sorted(dumps.glob("*_entry_*.asm"), key=lambda path: -len(path.name))
    for path in latest_first:
        assembly = path.read_text()
        # A call of an unknown function reserves a stack, which the binary counts as a spill.
        if spill_bytes(assembly) == spilled or _UNRESOLVED.search(assembly):
            [stats] = json.loads(path.with_suffix(".stats.json").read_text())
            return assembly + "".join(f"\n//.estimate {stats.get(key, 0)}" for key in _ESTIMATES)
    raise NotCompiled(f"none of IGC's dumps spills the {spilled} B that its binary does")


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:20]


def _run(*command: str | Path, text: str = "", **environment: str) -> str:
    name = Path(command[0]).name.partition("-")[0].replace("driver", "IGC")
    try:
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            env=os.environ | environment,
        )
    except subprocess.TimeoutExpired:
        raise NotCompiled(f"{name} timed out") from None
    if done.returncode:
        said = " ".join(done.stderr.replace("\0", "").split())[:200]
        raise NotCompiled(f"{name} failed with status {done.returncode}: {said}")
    return done.stdout
