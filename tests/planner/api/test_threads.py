import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from xeplan.planner import convert, explain, explore, plan, read

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_threads_give_the_bytes_of_serial_calls():
    gemm = read(EXAMPLES / "gemm.mlir")
    calls = 2 * [
        *(partial(plan, path) for path in sorted(EXAMPLES.glob("*.mlir"))),
        partial(plan, gemm, llvm="22"),
        partial(explain, gemm, pins={"%a": "inst_data = [64, 16]"}),
        partial(explore, gemm, top=2),
        partial(convert, "8x2xbf16", "[8, 1]", "[2, 1]"),
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            threaded = list(pool.map(lambda call: call().model_dump_json(), calls))
    finally:
        sys.setswitchinterval(interval)
    assert threaded == 2 * [call().model_dump_json() for call in calls[: len(calls) // 2]]
