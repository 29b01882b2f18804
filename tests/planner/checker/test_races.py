"""The four rules against races."""

import pytest

from tests.planner.checker.kernels import Kernel, layout

TILE = "64x64xf32"
ROWS, COLUMNS = layout([4, 1], [16, 64], [1, 16]), layout([1, 4], [64, 16], [1, 16])
PAIR = layout([2, 1], [32, 64], [1, 16])
LOOP = "scf.for %i = %c0 to %c8 step %c1 {"
RANGE = "} {sg_id_range = #xegpu.range<[2, 4]>}"


@pytest.mark.parametrize(("buffer", "outcome"), [("%y", None), ("%x", "error...all write")])
def test_a_replicated_store_to_what_is_read(buffer, outcome):
    k = Kernel(4)
    k.store(k.load(TILE, PAIR, "%x"), PAIR, buffer)
    k.expect(outcome)


def test_buffers_are_traced_through_pointers():
    k = Kernel(4)
    x = k.load(TILE, PAIR, "%x")
    k.add("%p = memref.extract_aligned_pointer_as_index %x : memref<4096x4096xf32> -> index")
    k.add("%q = arith.index_cast %p : index to i64")
    offsets, mask = k.splat("64x64xindex"), k.splat("64x64xi1")
    kinds = f"{k.types[x]}, i64, {k.types[offsets]}, {k.types[mask]}"
    k.add(f"xegpu.store {x}, %q[{offsets}], {mask} <{{layout = {PAIR}}}> : {kinds}")
    k.expect("error...all write...to `%x`")


@pytest.mark.parametrize(
    ("between", "how", "at", "outcome"),
    [
        ("", ROWS, "%n, 0", None),
        ("", COLUMNS, "%n, 0", "error...[0, 16] is read here by subgroup 1...by subgroup 0"),
        ("gpu.barrier", COLUMNS, "%n, 0", None),
        ("scf.if %yes {\n gpu.barrier\n}", COLUMNS, "%n, 0", "error: race"),
        ("", COLUMNS, "%n, 64", None),
        ("%o = arith.addi %n, %c8 : index", ROWS, "%o, 0", "error: race"),
        ("", ROWS, "0, 0", "warning...may meet"),
        ("", ROWS, "0, 64", None),
    ],
)
def test_data_stays_with_its_subgroup_until_a_barrier(between, how, at, outcome):
    k = Kernel(4)
    k.arguments["%n"] = "index"
    k.store(k.splat(TILE), ROWS, "%x", "%n, 0")
    k.add(between)
    k.load(TILE, how, "%x", at)
    k.expect(outcome)


@pytest.mark.parametrize(("last", "outcome"), [("gpu.barrier", None), ("", "error...iteration")])
def test_a_loop_meets_its_next_iteration(last, outcome):
    k = Kernel(4)
    k.add(LOOP)
    k.store(k.splat(TILE), ROWS, "%x")
    k.add("gpu.barrier")
    k.load(TILE, COLUMNS, "%x")
    k.add(last + "\n}")
    k.expect(outcome)


ID = "%id = gpu.subgroup_id : index\n%b = arith.cmpi eq, %id, %c0 : index\n"


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (LOOP, "gpu.barrier\n}", None),
        (LOOP + "\ngpu.barrier", "}", None),
        (LOOP, "}\ngpu.barrier", "error...in a loop"),
        (LOOP, "scf.if %yes {\n gpu.barrier\n}\n}", "error...in a loop"),
        ("scf.if %yes {", "}", None),
        (ID + "scf.if %b {", "}", "error...depends on a subgroup"),
        (ID + "scf.for %i = %id to %c8 step %c1 {", "gpu.barrier\n}", "error...depends on"),
        ("scf.if %yes {", "} {sg_id_range = #xegpu.range<[0, 4]>}", "error...sg_id_range"),
    ],
)
@pytest.mark.parametrize("reduction", [False, True])
def test_slm_exchanges_and_their_barriers(before, after, outcome, reduction):
    k = Kernel(4)
    k.add(before)
    x = k.load(TILE, ROWS)
    if reduction:
        k.reduce(x, [0], "64xf32")
    else:
        k.convert(x, ROWS, COLUMNS)
    k.add(after)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        (PAIR, None),
        (ROWS, "error...needs 4 subgroups, but there are 2"),
        (layout([1, 1], [64, 64], [1, 16]), "error...must be equal"),
    ],
)
def test_a_range_has_its_own_subgroups(how, outcome):
    k = Kernel(4)
    zero = k.splat(TILE)
    k.add("scf.if %yes {")
    k.store(zero, how)
    k.add(RANGE)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("outside", "outcome"),
    [
        (layout([1, 1], [1, 64], [1, 16]), None),
        (layout([1, 4], [1, 16], [1, 16]), "error...spread"),
    ],
)
def test_only_replicated_values_enter_a_range(outside, outcome):
    k = Kernel(4)
    row = k.load("1x64xf32", outside)
    k.add("scf.if %yes {")
    k.store(k.unary("broadcast", row, TILE), PAIR)
    k.add(RANGE)
    k.expect(outcome)


@pytest.mark.parametrize(("first", "outcome"), [(2, None), (1, "warning...ignore sg_id_range")])
def test_a_step_is_not_rebased(first, outcome):
    k = Kernel(4)
    k.add("scf.if %yes {")
    step = k.op("vector.step : vector<64xindex>", "64xindex")
    text = f"arith.index_cast {step} : vector<64xindex> to vector<64xi32>"
    k.store(k.op(text, "64xi32"), layout([2], [32], [32]))
    k.add(f"}} {{sg_id_range = #xegpu.range<[{first}, {first + 2}]>}}")
    k.expect(outcome)
