"""Input past a limit is refused with a message, and input at a limit is planned."""

import pytest

from benchmarks import extremes
from xeplan.models import limits
from xeplan.planner import InputError, check, plan, read


def refusal(source):
    try:
        (kernel,) = plan(source).report.kernels
    except InputError as error:
        return error.diagnostic.message
    assert kernel.status == "error"
    return kernel.diagnostics[0].message


@pytest.mark.parametrize("case", extremes.REFUSED)
def test_past_a_limit(case):
    make, message = extremes.REFUSED[case]
    assert message in refusal(make())


@pytest.mark.parametrize(
    ("piece", "count", "message"),
    [
        (" ", limits.FILE_BYTES + 1, "larger than 16 MiB"),
        ("\r", limits.LINES + 1, "1,000,000 lines"),
        (",", limits.TOKENS + 1, "2,000,000 tokens"),
    ],
)
def test_size(piece, count, message):
    assert message in refusal(piece * count)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x01", "mlir-opt FILE -o"),
        (extremes.kernel().encode("utf-16"), "must be UTF-8"),
        (b"", "no kernel here"),
    ],
)
def test_files_that_are_not_mlir_text(tmp_path, data, message):
    (path := tmp_path / "k.mlir").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read(path)


def test_a_huge_file_and_a_folder(tmp_path):
    with (path := tmp_path / "k.mlir").open("wb") as stream:
        stream.truncate(4 * limits.FILE_BYTES)
    with pytest.raises(InputError, match="larger than 16 MiB"):
        read(path)
    with pytest.raises(InputError, match="cannot read the file"):
        read(tmp_path)


@pytest.mark.parametrize("llvm", ["main", "22"])
def test_nesting_at_the_limit(llvm):
    # The module, the function and the `<{` of a planned op take four levels.
    text = plan(extremes.nested(limits.NESTING - 4), llvm=llvm).text
    assert check(text, llvm=llvm).report.kernels[0].status == "feasible"
    assert plan(text, llvm=llvm, replan=True).text == text
    assert plan(extremes.nested(limits.NESTING - 3), llvm=llvm).text
    assert "nesting" in refusal(extremes.nested(limits.NESTING - 2))
