"""Seeded damage to MLIR text, and the outcome that any input must have."""

import random
import re
import subprocess
from pathlib import Path

from benchmarks.generators.llvm22 import FAMILIES, generate
from xeplan.models.errors import InputError
from xeplan.planner import check, parse, plan

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
# Cuts text into pieces that join to it again. Independent of the reader's tokenizer.
PIECE = re.compile(r'\s+|//[^\r\n]*|"[^"\n]*"|->|[%#!@^]?[\w.$]+(?:#\d+)?|-[\d.]+|.', re.DOTALL)
_SPARE = [
    *"()[]{}<>,:=%#!@^\"'-?*;\0\ufeff\udcff\u00e9\r\n",
    *("->", "<{", "}>", "{}", "()", "[]", "//", "\n// -----\n", "{-#", "#-}", "loc(#nowhere)"),
    *("%r:2", "%r#1", "^bb1:", "#xegpu.layout<>", "vector<f32>", "dense<[]>", "attributes"),
    *("scf.yield", "gpu.return", "gpu.barrier", "index", "i1", "f64", "true", "else", "packed"),
]
_SORTS = (
    *(r"%[\w#]+", r"\b[a-z]+\.\w+", r"vector<[^<>]*>", r"#\w+\b(?!\.)", r"(?<=x)[bfi]+\d+"),
    *(r"(?<![\w%#])\d+|(?<=\dx)\d+(?=x)", r"\[[\d, ]*\]", r"\w+ = [^,{}<>\[]*(\[.*?\])?,"),
)
_NUMBERS = (0, 1, 2, 3, 4, 7, 8, 16, 17, 32, 48, 64, 256, 4096, 2**16, 2**31, 2**40, 2**64, -1)


def originals(mlir_opt: str, families=tuple(FAMILIES)) -> list[str]:
    """Examples and generated kernels: bare and planned for each target, in both forms."""
    bare = [path.read_text() for path in sorted(EXAMPLES.glob("*.mlir"))]
    bare += [generate(family, 0).text for family in families]
    on_22 = [*bare, *filter(None, (plan(text, llvm="22").text for text in bare))]
    texts = [*on_22, *filter(None, (plan(text).text for text in bare))]
    flags = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
    for at, text in enumerate(on_22):
        command = [mlir_opt, "--split-input-file", *flags[: 1 + at % 2]]
        texts.append(subprocess.check_output(command, input=text, text=True))
    return texts


def _tokens(rng, text):
    pieces = PIECE.findall(text) or [""]
    solid = [at for at, piece in enumerate(pieces) if not piece.isspace()] or [0]
    at, other = rng.choice(solid), rng.choice(solid)
    changed = ("", pieces[at] * 2, pieces[other], rng.choice(_SPARE), f"{pieces[at]} stray")
    pieces[at] = rng.choice(changed)
    return "".join(pieces)


def _alike(rng, text):
    """Swap a value, op, type, alias or number for another, in one place or everywhere."""
    pattern = rng.choice(_SORTS)
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    old, new = rng.choice(found), rng.choice(found)[0]
    if old[0].isdigit():
        new = str(rng.choice(_NUMBERS))
    elif old[0].endswith(","):
        new = ""
    if rng.random() < 0.4:
        return re.sub(pattern, lambda m: new if m[0] == old[0] else m[0], text)
    return text[: old.start()] + new + text[old.end() :]


def _lines(rng, text):
    lines = text.split("\n")
    at, other = rng.randrange(len(lines)), rng.randrange(len(lines))
    line = lines.pop(at) if rng.random() < 0.7 else lines[at]
    if rng.random() < 0.6:
        lines.insert(other, line)
    return "\n".join(lines)


def _bytes(rng, text):
    data = bytearray(text.encode(errors="surrogateescape"))
    at = rng.randrange(len(data) + 1)
    end = rng.choice((at, at + 1, at + 1, at + rng.randrange(40), len(data)))
    data[at:end] = rng.randbytes(rng.randrange(3))
    return data.decode(errors="surrogateescape")


def mutated(texts: list[str], seed: int) -> str:
    rng = random.Random(seed)
    text = rng.choice(texts)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        text = rng.choice((_tokens, _alike, _alike, _lines, _bytes))(rng, text)
    return text


def reads(text: str) -> bool:
    """Whether all kernels are read. If not, the error must point into the text."""
    try:
        return bool(parse(text).kernels)
    except InputError as error:
        lines, where = re.split(r"\r\n?|\n", text), error.diagnostic
        assert 1 <= where.line <= len(lines), error
        assert 1 <= where.column <= len(lines[where.line - 1]) + 1, error
        assert str(error).encode()
        return False


def verdicts(text: str, seed: int, time_limit: float) -> list[str]:
    """The statuses from `plan` and `check`, with a target and mode that depend on the seed."""
    options = {"llvm": ("24", "22")[seed % 2], "time_limit": time_limit}
    results = [plan(text, replan=seed % 4 > 1, **options), check(text, **options)]
    for result in results:
        assert result.report.model_dump_json()
    return [kernel.status for result in results for kernel in result.report.kernels]
