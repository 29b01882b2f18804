"""Accesses that may meet need the same owners or a barrier, and others need neither."""

import random
from itertools import product

import numpy as np
import pytest

from tests.planner.checker.kernels import Kernel, layout
from xeplan.planner.checker import check_kernel
from xeplan.planner.checker.races import order
from xeplan.planner.mlir.attributes import parse_layout

TILE, MATRIX = "64x64xf32", "memref<256x256xf32>"
ROWS, COLUMNS = layout([4, 1], [16, 64], [1, 16]), layout([1, 4], [64, 16], [1, 16])
PAIR, LINE = layout([2, 1], [32, 64], [1, 16]), layout([4], [16], [16])
LOOP = "scf.for %i = %c0 to %c8 step %c1 {"
RANGE = "} {sg_id_range = #xegpu.range<[2, 4]>}"
RACE = "error: race"


def kernel(**arguments):
    k = Kernel(4, llvm="24")
    k.arguments |= {"%x": MATRIX, "%n": "index"} | {f"%{n}": t for n, t in arguments.items()}
    k.add("%c64 = arith.constant 64 : index\n%c256 = arith.constant 256 : index")
    return k


@pytest.mark.parametrize(
    ("between", "buffer", "outcome"),
    [("", "%y", None), ("", "%x", f"{RACE}...subgroups 0, 2"), ("gpu.barrier", "%x", None)],
)
def test_a_replicated_store_to_what_is_read(between, buffer, outcome):
    k = kernel()
    x = k.load(TILE, PAIR, "%x")
    k.add(between)
    k.store(x, PAIR, buffer)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("between", "how", "at", "outcome"),
    [
        ("", ROWS, "%n, 0", None),
        ("", COLUMNS, "%n, 0", "error...[0, 16] is read here by subgroup 1...by subgroup 0"),
        ("gpu.barrier", COLUMNS, "%n, 0", None),
        ("scf.if %yes {\n gpu.barrier\n}", COLUMNS, "%n, 0", RACE),
        (LOOP + "\n gpu.barrier\n}", COLUMNS, "%n, 0", None),
        ("scf.for %i = %c0 to %n step %c1 {\n gpu.barrier\n}", COLUMNS, "%n, 0", RACE),
        ("", COLUMNS, "%n, 64", None),
        ("%o = arith.addi %n, %c8 : index", ROWS, "%o, 0", RACE),
        ("%o = arith.addi %n, %c64 : index", COLUMNS, "%o, 0", None),
        ("", ROWS, "0, 0", f"{RACE}...if `%n` is"),
        ("", ROWS, "192, 0", RACE),
        ("", ROWS, "0, 64", None),
        # Whichever rows they take, a column stays with its subgroup only if they split columns.
        ("%o = arith.muli %n, %c64 : index", ROWS, "%o, 0", RACE),
    ],
)
def test_data_stays_with_its_subgroup_until_a_barrier(between, how, at, outcome):
    k = kernel()
    k.store(k.splat(TILE), ROWS, "%x", "%n, 0")
    k.add(between)
    k.load(TILE, how, "%x", at)
    k.expect(outcome)


@pytest.mark.parametrize(("how", "outcome"), [(ROWS, RACE), (COLUMNS, None)])
@pytest.mark.parametrize("memref", [MATRIX, "memref<?x?xf32>"])
def test_stores_that_may_meet(memref, how, outcome):
    k = Kernel(4, llvm="main")
    k.arguments |= {"%x": memref, "%n": "index"}
    k.store(k.splat(TILE), how, "%x", "0, 0")
    k.store(k.splat(TILE), how, "%x", "%n, 0")
    k.expect(outcome)


def test_a_tile_that_leaves_its_surface_does_not_reach_the_next_row():
    k = kernel(x="memref<256x96xf32>")
    k.store(k.splat(TILE), ROWS, "%x", "0, 64")
    k.store(k.splat(TILE), COLUMNS, "%x", "0, 0")
    k.expect(None)


VIEW = "memref<128x128xf32, strided<[256, 1], offset: 16448>>"
POINTER = (
    f"%p = memref.extract_aligned_pointer_as_index %x : {MATRIX} -> index\n"
    "%bytes = arith.constant 65792 : index\n%q = arith.addi %p, %bytes : index\n"
    "%r = arith.index_cast %q : index to i64"
)


@pytest.mark.parametrize(("how", "outcome"), [(ROWS, None), (COLUMNS, f"{RACE} on `%x`")])
@pytest.mark.parametrize(
    ("lines", "source"),
    [
        (f"%v = memref.subview %x[64, 64] [128, 128] [1, 1] : {MATRIX} to {VIEW}", f"%v : {VIEW}"),
        (POINTER, "%r, shape: [192, 192], strides: [256, 1] : i64"),
    ],
)
def test_a_tile_is_known_through_a_view_or_a_pointer(lines, source, how, outcome):
    k = kernel()
    k.store(k.splat(TILE), ROWS, "%x", "64, 64")
    k.add(lines)
    k.load(TILE, how, source=source)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("other", "how", "at", "outcome"),
    [
        (MATRIX, ROWS, "%n, 0", None),
        (MATRIX, COLUMNS, "%n, 0", f"{RACE} on `%x` and `%y`, which may be one buffer"),
        (MATRIX, COLUMNS, "0, %n", None),
        ("memref<512x256xf32>", COLUMNS, "%n, 0", None),
    ],
)
def test_a_call_in_place(other, how, at, outcome):
    k = kernel(y=other)
    k.load(TILE, ROWS, "%x", "%n, 0")
    k.store(k.splat(TILE), how, "%y", at)
    k.expect(outcome)


def test_two_outputs_are_not_taken_for_one():
    k = kernel(y=MATRIX)
    k.store(k.splat(TILE), ROWS, "%x")
    k.store(k.splat(TILE), COLUMNS, "%y")
    k.expect(None)


@pytest.mark.parametrize(
    ("loop", "row", "last", "outcome"),
    [
        (LOOP, "%c0", "", f"{RACE}...an earlier iteration"),
        (LOOP, "%c0", "gpu.barrier", None),
        ("scf.for %i = %c0 to %c1 step %c1 {", "%c0", "", None),
        ("scf.for %i = %c0 to %n step %c64 {", "%i", "", None),
        ("scf.for %i = %n to %c256 step %c8 {", "%i", "", RACE),
        ("scf.for %i = %c0 to %c256 step %n {", "%i", "", RACE),
    ],
)
def test_a_loop_meets_its_next_iteration(loop, row, last, outcome):
    k = kernel()
    k.add(loop)
    k.store(k.splat(TILE), ROWS, "%x", f"{row}, 0")
    k.add("gpu.barrier")
    k.load(TILE, COLUMNS, "%x", f"{row}, 0")
    k.add(last + "\n}")
    k.expect(outcome)


@pytest.mark.parametrize(("halves", "outcome"), [("%c8", None), ("%c1", RACE)])
def test_buffers_that_take_turns_need_one_barrier_a_trip(halves, outcome):
    k = kernel()
    k.add("scf.for %i = %c0 to %n step %c1 {")
    k.add(f"%turn = arith.remui %i, {halves} : index\n%row = arith.muli %turn, %c64 : index")
    k.store(k.splat(TILE), ROWS, "%x", "%row, 0")
    k.add("gpu.barrier")
    k.load(TILE, COLUMNS, "%x", "%row, 0")
    k.add("}")
    k.expect(outcome)


CARRIERS = [
    (
        "%end = scf.for %i = %c0 to %c8 step %c1 iter_args(%row = %c0) -> index {",
        "scf.yield %next : index\n}",
    ),
    (
        "%end = scf.while (%at = %c0) : (index) -> index {\n"
        "%go = arith.cmpi slt, %at, %n : index\nscf.condition(%go) %at : index\n"
        "} do {\n^bb0(%row: index):",
        "scf.yield %next : index\n}",
    ),
]


@pytest.mark.parametrize(("step", "outcome"), [("%c64", None), ("%c8", RACE)])
@pytest.mark.parametrize(("head", "tail"), CARRIERS)
def test_a_carried_offset_is_followed(head, tail, step, outcome):
    k = kernel()
    k.add(head)
    k.store(k.splat(TILE), ROWS, "%x", "%row, 0")
    k.add(f"%next = arith.addi %row, {step} : index\n{tail}")
    k.expect(outcome)


def offsets(k, start, factor, shift):
    kind = "vector<64xindex>"
    factors, shifts = (
        k.op(f"arith.constant dense<{n}> : {kind}", "64xindex") for n in (factor, shift)
    )
    scaled = k.op(f"arith.muli {start}, {factors} : {kind}", "64xindex")
    return k.op(f"arith.addi {scaled}, {shifts} : {kind}", "64xindex")


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    ("factor", "shift", "outcomes"),
    [(2, 1, (None, None)), (2, 0, (None, None)), (2, 2, (RACE, RACE)), (1, 64, (None, RACE))],
)
def test_scatters(factor, shift, outcomes, loaded):
    k = kernel(y="memref<4096xf32>")
    start = k.op("vector.step : vector<64xindex>", "64xindex")
    if loaded:
        text = f"arith.index_cast {k.gather('64xi32', LINE)} : vector<64xi32> to vector<64xindex>"
        start = k.op(text, "64xindex")
    for extra in (0, shift):
        k.scatter(k.splat("64xf32"), LINE, "%y", offsets(k, start, factor, extra))
    k.expect(outcomes[loaded])


@pytest.mark.parametrize(("count", "outcome"), [(40, None), (41, RACE)])
def test_a_mask_keeps_a_scatter_from_the_next_one(count, outcome):
    k = kernel(y="memref<4096xf32>")
    step = k.op("vector.step : vector<64xindex>", "64xindex")
    mask = k.op(f"vector.constant_mask [{count}] : vector<64xi1>", "64xi1")
    for shift in (0, 40):
        k.scatter(k.splat("64xf32"), LINE, "%y", offsets(k, step, 1, shift), mask)
    k.expect(outcome)


def test_a_scalar_load_is_made_by_every_subgroup():
    k = kernel()
    k.store(k.splat(TILE), ROWS, "%x")
    k.add(f"%s = memref.load %x[%c8, %c1] : {MATRIX}")
    k.expect(f"{RACE}...read here by subgroups 0 to 3")


@pytest.mark.parametrize(
    ("between", "shift", "outcome"),
    [("", 0, RACE), ("gpu.barrier", 0, None), ("", 16384, None), ("", 16320, RACE)],
)
def test_exchanges_of_two_types_share_a_buffer(between, shift, outcome):
    k, whole = kernel(), "memref<32768xi8, 3>"
    k.add(f"%slm = memref.alloca() : {whole}")
    for name, tile, size, start in (("a", TILE, 16384, 0), ("b", "64x64xf16", 8192, shift)):
        part, kind = f"memref<{size}xi8, 3>", f"!xegpu.mem_desc<{tile}>"
        k.add(f"%{name}0 = arith.constant {start} : index")
        k.add(f"%{name}1 = memref.view %slm[%{name}0][] : {whole} to {part}")
        k.add(f"%{name} = xegpu.create_mem_desc %{name}1 : {part} -> {kind}")
        place = f"%{name}[0, 0] <{{layout = {ROWS}}}>"
        k.add(f"xegpu.store_matrix {k.splat(tile)}, {place} : vector<{tile}>, {kind}\ngpu.barrier")
        k.op(f"xegpu.load_matrix {place.replace(ROWS, COLUMNS)} : {kind} -> vector<{tile}>", tile)
        k.add(between)
    k.expect(outcome)


def test_the_barrier_inside_an_exchange_counts():
    k = kernel()
    k.store(k.convert(k.load(TILE, ROWS, "%x"), ROWS, COLUMNS), COLUMNS, "%x")
    k.expect(None)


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


def test_two_exchanges_in_a_loop_part_each_other():
    k = kernel()
    k.add(LOOP)
    k.convert(k.convert(k.load(TILE, ROWS), ROWS, COLUMNS), COLUMNS, ROWS)
    k.add("}")
    k.expect(None)


def test_a_barrier_that_some_subgroups_miss():
    k = kernel()
    k.load(TILE, ROWS)
    k.add(ID + "scf.if %b {\n gpu.barrier\n}")
    k.expect("error...not all subgroups reach")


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


@pytest.mark.parametrize("llvm", ["24", "main"])
@pytest.mark.parametrize(
    ("first", "end", "outcome"),
    [
        (0, 2, None),
        (0, 1, "error...subgroup 1 is in sg_id_range, but fails"),
        (1, 3, "error...needs a convert_layout"),
    ],
)
def test_a_guarded_store_takes_what_its_subgroups_hold(first, end, outcome, llvm):
    k = Kernel(4, llvm=llvm)
    x = k.load(TILE, PAIR, "%x")
    k.add(f"gpu.barrier\n%id = gpu.subgroup_id : index\n%end = arith.constant {end} : index")
    k.add("%few = arith.cmpi ult, %id, %end : index\nscf.if %few {")
    k.store(x, PAIR, "%x")
    k.add(f"}} {{sg_id_range = #xegpu.range<[{first}, {first + 2}]>}}")
    k.expect(outcome)


@pytest.mark.parametrize("llvm", ["24", "main"])
@pytest.mark.parametrize(
    ("first", "outcome"), [(2, None), (1, "error...in subgroup 2...subgroup 1")]
)
def test_a_step_is_not_rebased(first, outcome, llvm):
    k = Kernel(4, llvm=llvm)
    k.add("scf.if %yes {")
    step = k.op("vector.step : vector<64xindex>", "64xindex")
    text = f"arith.index_cast {step} : vector<64xindex> to vector<64xi32>"
    k.store(k.op(text, "64xi32"), layout([2], [32], [32]))
    k.add(f"}} {{sg_id_range = #xegpu.range<[{first}, {first + 2}]>}}")
    k.expect(outcome)


@pytest.mark.parametrize("looped", [False, True])
def test_tiles_updated_in_place_are_compared_only_with_their_neighbours(looped, monkeypatch):
    k, pairs = kernel(x="memref<8192x1280xf32>"), []
    find = order.find_meeting
    monkeypatch.setattr(order, "find_meeting", lambda *pair: pairs.append(pair) or find(*pair))
    k.add("%band = arith.constant 1280 : index\n%all = arith.constant 5120 : index")
    k.add("scf.for %i = %c0 to %all step %band {" if looped else "%i = gpu.block_id x")
    for row in range(0, 1280, 64):
        k.add(f"%k{row} = arith.constant {row} : index\n%r{row} = arith.addi %i, %k{row} : index")
        for column in range(0, 1280, 64):
            at = f"%r{row}, {column}"
            k.store(k.load(TILE, ROWS, "%x", at), ROWS, "%x", at)
    k.add("}" if looped else "")
    k.expect(None)
    assert len(pairs) == 400


SMALL = [
    layout([4, 1], [4, 32], [1, 16]),
    layout([2, 2], [8, 16], [1, 16]),
    layout([2, 2], [8, 16], [1, 16], order=[0, 1]),
    layout([1, 2], [16, 16], [1, 16]),
]


def random_steps(rng, depth=0):
    """Barriers, loops as (trips, steps), and accesses with a row and a column in the ids."""
    steps, favourite = [], rng.choice(SMALL)
    for _ in range(rng.randint(1, 3)):
        draw = rng.random()
        if draw < 0.2:
            steps.append(None)
        elif draw < 0.45 and depth < 2:
            steps.append((rng.randint(1, 3), random_steps(rng, depth + 1)))
        else:
            row = [rng.choice((0, 0, 8, 16, 48)) for _ in range(depth + 2)]
            column = [rng.choice((0, 0, 16, 32)) for _ in range(depth + 2)]
            how = favourite if rng.random() < 0.8 else rng.choice(SMALL)
            steps.append({"stores": rng.random() < 0.5, "how": how, "at": (row, column)})
    return steps


def write(k, steps, ids):
    for step in steps:
        number = len(k.lines)
        if step is None:
            k.add("gpu.barrier")
        elif isinstance(step, tuple):
            k.add(f"%e{number} = arith.constant {step[0]} : index")
            k.add(f"scf.for %i{number} = %c0 to %e{number} step %c1 {{")
            write(k, step[1], [*ids, f"%i{number}"])
            k.add("}")
        else:
            dims = ", ".join(f"d{d}" for d in range(len(ids)))
            for name, factors in zip("yz", step["at"], strict=True):
                terms = " + ".join(f"d{d} * {n}" for d, n in enumerate(factors))
                map_ = f"affine_map<({dims}) -> ({terms})>"
                k.add(f"%{name}{number} = affine.apply {map_}({', '.join(ids)})")
            at = f"%y{number}, %z{number}"
            if step["stores"]:
                k.store(k.splat("16x32xf32"), step["how"], "%x", at)
            else:
                k.load("16x32xf32", step["how"], "%x", at)


def trace(steps, ids):
    """Each barrier as None, and each access with the set of subgroups at every address."""
    for step in steps:
        if step is None:
            yield None
        elif isinstance(step, tuple):
            for trip in range(step[0]):
                yield from trace(step[1], [*ids, trip])
        else:
            row, column = (np.dot(factors, ids) for factors in step["at"])
            how, masks = parse_layout(step["how"]), np.zeros((512, 512), np.uint8)
            for subgroup in range(4):
                rows, columns = np.transpose(how.elements("sg", subgroup, (16, 32)))
                masks[row + rows, column + columns] |= 1 << subgroup
            yield step["stores"], masks[:128, :80].copy()


def races(events):
    reads, since = any(event and not event[0] for event in events), []
    for event in events:
        for (wrote, first), (writes, second) in product(since, [event] if event else []):
            one, other = first[(first > 0) & (second > 0)], second[(first > 0) & (second > 0)]
            if wrote and not writes and (other & ~one).any():
                return True
            if wrote and writes and not reads and (one & ~other).any():
                return True
            if writes and reads and ((one != other) | (one & (one - 1) > 0)).any():
                return True
        since = [*since, event] if event else []
    return False


def test_races_agree_with_running_every_workgroup():
    verdicts = []
    for seed in range(150):
        steps, k = random_steps(random.Random(seed)), Kernel(4, grid=3)
        k.arguments["%x"] = "memref<128x80xf32>"
        k.add("%b = gpu.block_id x")
        k.load("16x32xf32", SMALL[0], "%other")
        write(k, steps, ["%c1", "%b"])
        verdicts.append(any(races([*trace(steps, [1, block])]) for block in range(3)))
        assert bool(check_kernel(k.read(), k.setting)) == verdicts[-1], k.text()
    assert 30 < sum(verdicts) < 120
