import json
import random
import re
from pathlib import Path

import pytest

from xeplan.models.chips import CHIPS
from xeplan.planner import InputError, load_chip, load_request, load_weights, plan

EXAMPLES = Path(__file__).parents[3] / "examples"
TABLES = ("loads", "stores", "prefetches", "dpas", "dpas_mx")


@pytest.mark.parametrize(
    ("load", "name"), [(load_request, "request"), (load_weights, "costs"), (load_chip, "chip")]
)
def test_spelling_makes_no_difference(tmp_path, load, name):
    clean = EXAMPLES / f"{name}.toml"
    text = "\ufeff# größe ✓\n" + clean.read_text().replace(" =", "\t=", 1)
    (tmp_path / "odd.toml").write_bytes(text.replace("\n", "\r\n").encode())
    assert load(tmp_path / "odd.toml") == load(clean)


@pytest.mark.parametrize(
    ("load", "text", "line", "said"),
    [
        (load_request, "# grf = 1\n\ngrf = 64", 3, "`grf`"),
        (load_request, "grf = 128\nsubgroup = 8", 2, "`subgroup`: unknown key"),
        (load_request, "[weights]\nmma = 1\nspill = -1", 3, "`weights.spill`"),
        (load_request, '[pins]\n"%a" = 3', 2, "`pins.%a`"),
        (load_request, "\nchip = 3", 2, "`chip`"),
        (load_request, 'chip = "bmg" # grf = 1\nunpin = [\n"grf = 2",\n]\ngrf = 64', 5, "`grf`"),
        (load_request, "grf = 128\nweights.mma = 1\nweights.'spill' = -1", 3, "`weights.spill`"),
        (load_request, 'grf = 128\nunpin = [\n"%a",\n3]', 2, "`unpin.1`"),
        (load_request, "version = 2", 1, "`version`"),
        (load_request, "grf = 128\nllvm = main", 2, "invalid TOML"),
        pytest.param(load_request, "a = " + "[" * 5000, 1, "invalid TOML", id="deep"),
        (load_weights, "\nweights = 3", 2, "`weights`"),
        (load_weights, '\nmma = "8"', 2, "`mma`: input should be a whole number, without quotes"),
        (load_weights, "\nmma =\u00a08", 2, "at a no-break space"),
        (load_weights, "```toml\nmma = 8\n```", 1, "at '```toml'"),
        (load_weights, "mma = 1.5", 1, "`mma`"),
        (load_chip, '\nbase = "xe9"', 2, "`base`"),
        (load_chip, f'base = "bmg"\nregister_bytes = {2**70}', 2, "`register_bytes`"),
        (
            load_chip,
            'base = "bmg"\n[[dpas]]\noperands = ["f16"]\nresults = ["f32"]\nbits = 512',
            5,
            "`dpas.0.bits`",
        ),
        (load_chip, 'name = "x"', 1, "`loads`"),
        (load_chip, 'base = "bmg"\n[[loads]]\nbits = 8\nwidth = 32\nheights = []', 5, "heights"),
    ],
)
def test_faults_name_the_file_line_and_key(tmp_path, load, text, line, said):
    (tmp_path / "f.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        load(tmp_path / "f.toml")
    assert str(caught.value).startswith(f"{tmp_path}/f.toml:{line}:") and said in str(caught.value)


def test_a_base_may_be_in_capitals(tmp_path):
    (tmp_path / "c.toml").write_text('base = "BMG"')
    assert load_chip(tmp_path / "c.toml") == CHIPS["bmg"]


def test_a_chip_file_is_found_beside_its_request_and_is_obeyed(tmp_path):
    (tmp_path / "c.toml").write_text((EXAMPLES / "chip.toml").read_text())
    (tmp_path / "r.toml").write_text('chip = "c.toml"')
    (kernel,) = plan(EXAMPLES / "gemm.mlir", load_request(tmp_path / "r.toml")).report.kernels
    # 256x256 elements over 32 subgroups, in stores of 4x16.
    assert (kernel.chip, kernel.messages.block_store) == ("small", 256 * 256 // 32 // 64)


def odd_chip(rng):
    chip = CHIPS["bmg"].model_dump()
    sizes = [1, 2, 3, 8, 16, 24, 32, 64, 512]
    kept = {"name", "surface", "prefetch_needs_hints", "throughput"}
    for key in rng.sample(sorted(chip.keys() - kept), 2):
        if isinstance(chip[key], int):
            chip[key] = rng.choice(sizes)
        elif key == "runs":
            chip[key] = rng.sample(sizes, 2)
        elif rng.random() < 0.3:
            chip[key] = []
        for row in (row for row in chip[key] if isinstance(row, dict)) if key in TABLES else ():
            field = rng.choice(sorted(row.keys() & {"bits", "width", "heights", "counts"}))
            row[field] = rng.choice(sizes) if field in ("bits", "width") else rng.sample(sizes, 2)
    return "\n".join(f"{key} = {json.dumps(value)}" for key, value in chip.items()).replace(
        '":', '" ='
    )


@pytest.mark.parametrize("seed", range(16))
def test_odd_tables_end_in_a_verdict(tmp_path, seed):
    rng = random.Random(seed)
    path = EXAMPLES / rng.choice(["gemm.mlir", "softmax.mlir", "sliced.mlir"])
    (tmp_path / "chip.toml").write_text(odd_chip(rng))
    try:
        chip = load_chip(tmp_path / "chip.toml")
    except InputError as error:
        assert re.search("must be the width|no lane layout describes", str(error))
        return
    result = plan(path, chip=chip, llvm=rng.choice(["main", "22"]))
    assert result.report.kernels[0].status in ("optimal", "unsatisfiable"), result.summary


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('llvm = "22"\n[pins]\n"%a" = "inst_data = [8, 16"', r":3:1: .*pin on `%a`: each `\[`"),
        ('forbid = "slm"', r":1:1: .*`forbid`: input should be a list"),
    ],
)
def test_a_fault_in_a_pin_or_a_list_is_placed_in_the_request(tmp_path, text, said):
    (tmp_path / "request.toml").write_text(text)
    with pytest.raises(InputError, match="request.toml" + said):
        load_request(tmp_path / "request.toml")


def test_the_chip_keyword_takes_a_path():
    examples = Path(__file__).parents[3] / "examples"
    [report] = plan(examples / "softmax.mlir", chip=examples / "chip.toml").report.kernels
    assert report.chip == load_chip(examples / "chip.toml").name
