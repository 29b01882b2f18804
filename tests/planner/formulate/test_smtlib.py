"""The dumped constraints give the planner's verdict, and every answer is reproducible."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pins import tiny_request
from tests.support.smt import z3_prints
from xeplan.planner import plan
from xeplan.planner.api import formulas

SEEDS = range(8)
VERDICTS = {"optimal": "sat", "unsatisfiable": "unsat"}


def test_z3_reads_back_the_planners_verdict():
    seen = set()
    for seed in SEEDS:
        text, request = tiny_request(seed)
        verdict = VERDICTS[plan(text, request).report.kernels[0].status]
        assert z3_prints(formulas.formulas(text, request)) == [verdict], seed
        seen.add(verdict)
    assert seen == {"sat", "unsat"}


@pytest.mark.parametrize(("rows", "verdict"), [(8, "sat"), (3, "unsat")])
@pytest.mark.parametrize("name", ["%true", "%f0", "%a-b.c$", "%0"])
def test_names_stay_text(name, rows, verdict):
    symbol = '@"x|) (assert false) (echo \\22é\\22) \\0A(exit) ;"'
    kernel = f"""gpu.module {symbol} {{ gpu.func {symbol}(%m: memref<64x64xf32>) kernel {{
      %t = xegpu.create_nd_tdesc %m : memref<64x64xf32> -> !xegpu.tensor_desc<8x16xf32>
      {name} = xegpu.load_nd %t[0, 0] : !xegpu.tensor_desc<8x16xf32> -> vector<8x16xf32> // |)
      xegpu.store_nd {name}, %t[8, 0] : vector<8x16xf32>, !xegpu.tensor_desc<8x16xf32>
      gpu.return }} }}"""
    options = {"subgroups": 1, "pins": {name: f"inst_data = [{rows}, 16]"}}
    assert VERDICTS[plan(kernel, **options).report.kernels[0].status] == verdict
    assert z3_prints(formulas.formulas(kernel, **options)) == [verdict]


_DIGESTS = """
import hashlib, sys
from tests.support.pins import tiny_request
from xeplan.planner.api import commands, formulas
for seed in map(int, sys.argv[1:]):
    text, request = tiny_request(seed)
    answer = commands.explore(text, request, top=3).model_dump_json()
    answer += formulas.formulas(text, request)
    print(seed, hashlib.sha256(answer.encode()).hexdigest())
"""


def digests(hash_seed, seeds):
    done = subprocess.run(
        [sys.executable, "-c", _DIGESTS, *map(str, seeds)],
        env={**os.environ, "PYTHONHASHSEED": str(hash_seed)},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        check=True,
        text=True,
    )
    return sorted(done.stdout.splitlines())


def test_the_bytes_depend_on_neither_the_hash_seed_nor_earlier_calls():
    seeds = (1, 2, 10, 37)
    first = digests(1, seeds)
    assert len(first) == len(seeds) and first == digests(2, reversed(seeds))
