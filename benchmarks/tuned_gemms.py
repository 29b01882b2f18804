"""Where `launch_cost` ranks Lighthouse's tuned GEMMs: `python -m benchmarks.tuned_gemms`.

Every variant goes through the planner. Ties count against the tuned one.
"""

import json
from argparse import ArgumentParser
from itertools import product
from typing import NamedTuple

from benchmarks.measure import ROOT, table
from xeplan.planner import KernelReport, Request, load_chip, parse
from xeplan.planner.analysis.launch_cost import with_launch_cost
from xeplan.planner.job import jobs_of
from xeplan.planner.pipeline import attempt
from xeplan.solvers.deadline import Deadline

_TUNED = ROOT.parent / "shared/corpus/lighthouse_matmul_params.json"
_SIDES, _STEPS, _SUBGROUPS = (64, 128, 256, 512), (16, 32, 64), (8, 16, 32, 64)


class Variant(NamedTuple):
    rows: int
    columns: int
    step: int
    subgroups: int


def gemm(m: int, n: int, k: int, variant: Variant) -> str:
    """C += A x B, as Lighthouse writes it before it has layouts."""
    rows, columns, step, subgroups = variant
    a, b, c = f"{rows}x{step}xf16", f"{step}x{columns}xf16", f"{rows}x{columns}xf32"
    in_a, in_b, in_c = f"memref<{m}x{k}xf16>", f"memref<{k}x{n}xf16>", f"memref<{m}x{n}xf32>"
    return f"""gpu.module @gemm {{
  gpu.func @gemm(%A: {in_a}, %B: {in_b}, %C: {in_c}) kernel attributes {{
      known_block_size = array<i32: {16 * subgroups}, 1, 1>,
      known_grid_size = array<i32: {m // rows}, {n // columns}, 1>}} {{
    %c0 = arith.constant 0 : index
    %rows = arith.constant {rows} : index
    %columns = arith.constant {columns} : index
    %step = arith.constant {step} : index
    %depth = arith.constant {k} : index
    %x = gpu.block_id x
    %y = gpu.block_id y
    %i = arith.muli %x, %rows : index
    %j = arith.muli %y, %columns : index
    %ta = xegpu.create_nd_tdesc %A : {in_a} -> !xegpu.tensor_desc<{a}>
    %tb = xegpu.create_nd_tdesc %B : {in_b} -> !xegpu.tensor_desc<{b}>
    %tc = xegpu.create_nd_tdesc %C : {in_c} -> !xegpu.tensor_desc<{c}>
    %c = xegpu.load_nd %tc[%i, %j] : !xegpu.tensor_desc<{c}> -> vector<{c}>
    %sum = scf.for %k = %c0 to %depth step %step iter_args(%acc = %c) -> (vector<{c}>) {{
      %a = xegpu.load_nd %ta[%i, %k] : !xegpu.tensor_desc<{a}> -> vector<{a}>
      %b = xegpu.load_nd %tb[%k, %j] : !xegpu.tensor_desc<{b}> -> vector<{b}>
      %next = xegpu.dpas %a, %b, %acc : vector<{a}>, vector<{b}>, vector<{c}> -> vector<{c}>
      scf.yield %next : vector<{c}>
    }}
    xegpu.store_nd %sum, %tc[%i, %j] : vector<{c}>, !xegpu.tensor_desc<{c}>
    gpu.return
  }}
}}
"""


def launch_costs(
    m: int, n: int, k: int, request: Request, plans: dict[tuple[int, Variant], KernelReport]
) -> dict[Variant, int]:
    """`plans` is shared between calls, as M and N change a launch and no layout."""
    costs = {}
    for variant in map(Variant._make, product(_SIDES, _SIDES, _STEPS, _SUBGROUPS)):
        if m % variant.rows or n % variant.columns or k % variant.step:
            continue
        [job], _ = jobs_of(parse(gemm(m, n, k, variant)), request)
        if (k, variant) not in plans:
            plans[k, variant] = attempt(job, Deadline(request.time_limit)).report
        report = plans[k, variant]
        if report.planned:
            costs[variant] = with_launch_cost(report, job.kernel, job.setting).launch_cost or 0
    return costs


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--chip", type=load_chip, default=None, metavar="FILE.toml")
    parser.add_argument("--prefetch", type=int, default=1, metavar="N")
    request = Request(**vars(parser.parse_args()))
    plans: dict[tuple[int, Variant], KernelReport] = {}
    rows: list[tuple[object, ...]] = []
    for entry in json.loads(_TUNED.read_text()):
        sizes = entry["m"], entry["n"], entry["k"]
        subgroups = entry["wg_m"] // entry["sg_m"] * entry["wg_n"] // entry["sg_n"]
        tuned = Variant(entry["wg_m"], entry["wg_n"], entry["k_tile"], subgroups)
        costs = launch_costs(*sizes, request, plans)
        rank = sum(cost <= costs[tuned] for cost in costs.values())
        behind = f"{costs[tuned] / min(costs.values()) - 1:.1%}"
        rows.append(("x".join(map(str, sizes)), rank, len(costs), 10 * rank <= len(costs), behind))
    table("M x N x K|Rank|Variants|In the first tenth|Behind the first", rows)


if __name__ == "__main__":
    main()
