"""LLVM main's syntax in LLVM 22's, so that the real verifier can judge output for main."""

import re
import subprocess

from tests.support import needs

_DPAS = re.compile(r"(xegpu\.(?:dpas|atomic_rmw)\s[^:<{]*)<(\{.*?\})>", re.DOTALL)
_SLICE = re.compile(
    r"(_strided_slice\s[^:{=]*?)(offsets\s*=[^:{]*\])(?:\s*\{([^{}]*)\})?", re.DOTALL
)
_TARGET_ONLY = re.compile(r"<\{\s*target_layout = (#\w+|#xegpu\.layout<[^<>]*>)\s*\}>")


def for_llvm22(text: str) -> str:
    text = _DPAS.sub(r"\1\2", text)
    text = _SLICE.sub(lambda m: m[1] + "{" + ", ".join(filter(None, (m[2], m[3]))) + "}", text)
    return _TARGET_ONLY.sub(r"<{input_layout = \1, target_layout = \1}>", text)


def _run(text, flags):
    command = [needs.mlir_opt(), "--split-input-file", *flags]
    data = text.encode(errors="surrogateescape")
    return subprocess.run(command, input=data, capture_output=True, timeout=60, check=False)


def complaint(text: str) -> str:
    """What LLVM 22's parser and verifier say against the text; empty if they accept it."""
    done = _run(text, ["--allow-unregistered-dialect"])
    return done.stderr.decode(errors="replace") if done.returncode else ""


def reprinted(text: str, *flags: str) -> str:
    """The text as LLVM 22 prints it with these flags."""
    done = _run(text, flags)
    assert not done.returncode, done.stderr.decode(errors="replace")
    return done.stdout.decode()
