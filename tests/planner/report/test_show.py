"""`xeplan show` in the terminal."""

import re
from itertools import product
from pathlib import Path

import pytest

from benchmarks.lane_pairs import owned, pairs
from xeplan.planner import cli
from xeplan.planner.mlir.shorthand import layout_from
from xeplan.planner.report.grid import grids, id_set

EXAMPLES = Path(__file__).parents[3] / "examples"
GEMM = str(EXAMPLES / "gemm.mlir")
TILE = (
    "--type",
    "256x256xf32",
    "--layout",
    "sg_layout=[8,4], inst_data=[8,16], lane_layout=[1,16]",
)


@pytest.fixture
def show(capsys, monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(*args, **environment):
        for name, value in {"COLUMNS": "80", "TERM": "xterm-256color", **environment}.items():
            monkeypatch.setenv(name, value)
        return cli.run(["show", *map(str, args)]), *capsys.readouterr()

    return run


def numbers(text):
    """Read `3`, `0-3`, `0,4..28` or `0-1,8-9` back."""
    if match := re.fullmatch(r"(\d+),(\d+)\.\.(\d+)", text):
        first, second, last = map(int, match.groups())
        return list(range(first, last + 1, second - first))
    ends = [part.split("-") for part in text.split(",")]
    return [n for part in ends for n in range(int(part[0]), int(part[-1]) + 1)]


def read_grid(lines, shape):
    """The owners of every element, as a reader of one drawn grid would work them out."""
    cells, units, heads = {}, list(shape), []
    for line in lines:
        if match := re.fullmatch(r"dimension (\d) repeats this every (\d+), up to \d+", line):
            units[int(match[1])] = int(match[2])
        elif "|" in line:
            label, *row, _ = (part.strip() for part in line.split("|"))
            for head, cell in zip(heads, row, strict=True):
                spans = [*filter(None, label.split(", ")), head]
                cells |= dict.fromkeys(product(*map(numbers, spans)), numbers(cell))
        elif line.startswith(" "):
            heads = line.split()
    return {
        at: cells[tuple(x % unit for x, unit in zip(at, units, strict=True))]
        for at in product(*map(range, shape))
    }


def owners_by_definition(layout, shape, grid, count):
    found = {}
    for owner in range(count):
        for element in owned(layout, shape, owner, grid):
            found.setdefault(element, []).append(owner)
    return found


@pytest.mark.parametrize("width", [30, 100])
def test_lane_grids_read_back_as_the_real_owners(width):
    for tile, layout, _ in pairs(seed=7, count=150):
        lines = [line.plain for line in grids(layout, tile.shape, range(1), "lane", width)]
        assert read_grid(lines, tile.shape) == owners_by_definition(layout, tile.shape, "lane", 16)


@pytest.mark.parametrize(
    ("shape", "text", "subgroups"),
    [
        ((64, 64), "sg_layout = [8, 4], order = [0, 1]", 32),
        ((64, 8), "sg_layout = [8, 4], sg_data = [2, 8]", 64),
        ((4096,), "sg_layout = [64], sg_data = [16]", 64),
        ((128,), "slice<layout<sg_layout = [8, 4], sg_data = [32, 32]>, dims = [0]>", 32),
        ((2, 4, 8, 6), "sg_layout = [2, 2, 2, 3], sg_data = [1, 1, 4, 2]", 24),
    ],
)
def test_subgroup_grids_read_back_as_the_real_owners(shape, text, subgroups):
    layout = layout_from(text, shape)
    lines = [line.plain for line in grids(layout, shape, range(subgroups), "sg", 60)]
    assert read_grid(lines, shape) == owners_by_definition(layout, shape, "sg", subgroups)
    assert max(map(len, lines)) <= 60


def test_id_sets():
    sets = [[5], [0, 1, 2, 3], [0, 8], list(range(1, 32, 4)), [0, 1, 8, 9]]
    assert list(map(id_set, sets)) == ["5", "0-3", "0,8", "1,5..29", "0-1,8-9"]


def test_a_large_tile_fits_one_screen_as_plain_ascii_in_a_pipe(show):
    status, out, _ = show(*TILE)
    assert status == 0
    assert out.isascii() and "\x1b" not in out
    assert len(out.splitlines()) <= 24
    assert "224-255 |    28   |    29   |    30   |    31   |" in out


def test_a_narrow_terminal_gets_bands(show):
    rows = [line for line in show(*TILE, COLUMNS="32")[1].splitlines() if "|" in line]
    assert max(map(len, rows)) <= 32
    assert len(rows) == 2 * 8 + 2


def test_colour_only_adds_to_the_text(show):
    plain, coloured = show(*TILE)[1], show(*TILE, FORCE_COLOR="1")[1]
    assert "48;" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    assert "48;" not in show(*TILE, FORCE_COLOR="1", NO_COLOR="1")[1]


def test_a_kernel_shows_its_product_and_names_the_rest(show):
    status, out, err = show(GEMM)
    assert status == 0
    assert out.startswith("%next: vector<256x256xf32>, from xegpu.dpas")
    assert "subgroups of 256x256" in out and "lanes of one 8x16 tile" in out
    assert {"%a", "%b", "%acc"} <= set(out.splitlines()[-1].split())
    assert "@gemm: optimal" in err


def test_a_chosen_value_shows_its_replicas(show):
    pin = "%next=sg_layout=[8,4]"
    out = show(GEMM, "--value", "b", "--by", "subgroup", "--kernel", "gemm", "--pin", pin)[1]
    assert read_grid(out.splitlines(), (32, 256))[0, 64] == list(range(1, 32, 4))
    assert "lanes of" not in out


def test_subgroups_are_numbered_from_the_start_of_their_range(show, tmp_path):
    (tmp_path / "k.mlir").write_text(
        """gpu.module @m { gpu.func @k(%A: memref<64x64xf32>, %yes: i1) kernel {
        scf.if %yes {
          %t = xegpu.create_nd_tdesc %A : memref<64x64xf32> -> !xegpu.tensor_desc<32x16xf32>
          %x = xegpu.load_nd %t[0, 0] : !xegpu.tensor_desc<32x16xf32> -> vector<32x16xf32>
        } {sg_id_range = #xegpu.range<[2, 6]>}
        gpu.return } }"""
    )
    flags = "--subgroups", 8, "--by", "subgroup", "--pin", "%x=sg_layout=[4,1], sg_data=[8,16]"
    owners = read_grid(show(tmp_path / "k.mlir", *flags)[1].splitlines(), (32, 16))
    assert [owners[row, 0] for row in (0, 8, 31)] == [[2], [3], [5]]


def test_without_a_plan_the_conflict_is_printed(show):
    status, out, err = show(GEMM, "--pin", "%a=inst_data=[64,16]")
    assert (status, out) == (1, "")
    assert "no plan" in err and "help:" in err


@pytest.mark.parametrize(
    ("args", "fault"),
    [
        ((), "either a file"),
        (("--type", "8xf32"), "either a file"),
        ((GEMM, *TILE), "either a file"),
        ((*TILE, "--html", "page.html"), "`--html` needs a file"),
        ((GEMM, "--html", "-", "--by", "lane"), "`--by` is for the terminal"),
        ((*TILE, "--subgroups", 8), "needs 32 subgroups, but there are 8"),
        (("--type", "8xf32", "--layout", "[1, 16]"), "has rank 2"),
        ((GEMM, "--value", "%nothing"), "no planned vector is named `%nothing`; there are %zero"),
        ((GEMM, "--kernel", "other"), "no kernel is named `other`; the file has @gemm"),
    ],
)
def test_bad_input_is_refused_with_its_cause(show, args, fault):
    status, out, err = show(*args)
    assert (status, out) == (2, "")
    assert fault in err
