"""Barriers and ties, against listing every element that each subgroup touches."""

import random
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest

from tests.planner.analysis.moves import Event, Traffic
from tests.planner.analysis.programs import kernel_of, read
from tests.support.settings import setting_for
from xeplan.models.chips import CHIPS
from xeplan.planner.analysis import hazards
from xeplan.planner.analysis.addresses import addresses_of
from xeplan.planner.analysis.control import Control
from xeplan.planner.analysis.races import overlap
from xeplan.planner.analysis.races.accesses import accesses_of

SETTING = setting_for(chip=CHIPS["bmg"], level="workgroup", subgroups=4, grf=256, slm_bytes=2**17)
# The subgroups that hold each element, as bits. With `twice`, each element has two.
OWNERS = {
    "rows": lambda i, j: 1 << i % 4,
    "columns": lambda i, j: 1 << j % 4,
    "twice": lambda i, j: 5 << i % 2,
}
BOTH = ("global", "workgroup")


def find(kernel):
    return hazards.find_hazards(kernel, Control(kernel, SETTING), addresses_of(kernel, SETTING), 4)


def races_in(trace, owners, barriers, alias):
    """The lines of accesses whose outcome depends on how fast each subgroup runs."""
    epochs, logs = [], {space: defaultdict(list) for space in BOTH}
    for step in trace:
        if isinstance(step, Event):
            held = OWNERS[owners[step.line]](*np.indices(step.addresses.shape))
            held = held if step.addresses.size > 1 else np.array([15])
            log = logs["workgroup" if step.buffer == "%S" else "global"]
            for address, who in zip(step.addresses.flat, held.flat, strict=True):
                if address >= 0:
                    log[alias.get(step.buffer, step.buffer), address].append((step, who))
        elif isinstance(step, tuple) or step in barriers:
            for space in step if isinstance(step, tuple) else BOTH:
                epochs.append(logs[space])
                logs[space] = defaultdict(list)
    cells = (cell for log in (*epochs, *logs.values()) for cell in log.values() if len(cell) > 1)
    return {tuple(event.line for event, _ in cell) for cell in cells if not in_order(cell)}


def in_order(cell):
    stores = [who for event, who in cell if event.writes]
    everyone = {who for _, who in cell}
    if not stores or (len(everyone) == 1 and everyone < {1, 2, 4, 8}):
        return True
    if len(stores) == len(cell):  # the same subgroups store the same values in the same order
        return len(everyone) == 1
    return len(stores) == 1 and cell[0][0].writes and all(who & ~stores[0] == 0 for who in everyone)


def barriers_under(found, owners):
    lines = {barrier.before.line for barrier in found.barriers}
    for tie in found.ties:
        first, second = owners[tie.race.first.line], owners[tie.race.second.line]
        if first != second or (tie.sole_owner and first == "twice"):
            lines.add(tie.barrier.line)
    return lines


def meet(race, traces, alias):
    for trace in traces:
        seen = set()
        for event in (step for step in trace if isinstance(step, Event)):
            buffer = alias.get(event.buffer, event.buffer)
            cells = {(buffer, address) for address in event.addresses.flat if address >= 0}
            if event.line == race.second.line and not seen.isdisjoint(cells):
                return True
            if event.line == race.first.line:
                seen |= cells
    return False


@pytest.mark.parametrize("seeds", [range(120)])
def test_no_race_is_left_under_any_owners_and_few_barriers_are_needless(seeds):
    counts = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        traffic = Traffic(rng)
        kernel = read(traffic.text)
        found, accesses = find(kernel), accesses_of(kernel, addresses_of(kernel, SETTING))
        twins = any(len(access.memory) > 1 for some in accesses.values() for access in some)
        alias = {"%B": "%A"} if twins else {}
        inputs = product((0, 1), (0, 3), (0, 1))
        traces = [traffic.trace(bx=bx, n=n, flag=flag) for bx, n, flag in inputs]
        for trace in traces:
            names = rng.choice([["rows"], ["twice"], [*OWNERS], ["rows"] * 4 + ["columns"]])
            owners = {op.line: rng.choice(names) for op in kernel.ops}
            assert not races_in(trace, owners, barriers_under(found, owners), alias), seed
        counts["racy"] += bool(races_in(trace, owners, (), alias))
        counts["ties"] += len(found.ties)
        counts["in place"] += twins
        if "%n step" not in traffic.text and "%flag {" not in traffic.text:
            counts.update(meet(barrier.race, traces, alias) for barrier in found.barriers)
    assert min(counts["racy"], counts["ties"], counts[True]) > 5 and counts["in place"], counts
    assert counts[False] <= counts[True] // 4, counts


def tiles_in_place(places, memref="memref<4096x4096xf32>", target="%A", loop=False):
    kind = "!xegpu.tensor_desc<32x64xf32>"
    lines = [f"%t = xegpu.create_nd_tdesc %A : {memref} -> {kind}"]
    lines.append(f"%u = xegpu.create_nd_tdesc {target} : {memref} -> {kind}")
    lines += ["scf.for %i = %n to %m step %n {"] * loop
    for n, (row, column) in enumerate(places):
        if isinstance(row, str):
            lines.append(f"{row} = memref.load %I[%n] : memref<?xindex>")
        lines.append(f"%x{n} = xegpu.load_nd %t[{row}, {column}] : {kind} -> vector<32x64xf32>")
        lines.append(f"xegpu.store_nd %x{n}, %u[{row}, {column}] : vector<32x64xf32>, {kind}")
    arguments = f"%A: {memref}, %B: {memref}, %I: memref<?xindex>, %n: index, %m: index"
    return read(kernel_of(arguments, lines + ["}"] * loop))


GRID = [(32 * (n // 20), 64 * (n % 20)) for n in range(400)]


@pytest.mark.parametrize(
    ("places", "options", "ties"),
    [
        (GRID, {}, 400),
        (GRID, {"memref": "memref<?x?xf32>", "target": "%B"}, 400),
        (GRID, {"loop": True}, 800),
        ([(0, 64 * n) for n in range(400)], {"memref": "memref<32x65536xf32>"}, 400),
        ([(0, 0)] * 400, {}, 3 * 400 - 2),
    ],
)
def test_each_access_is_compared_with_few_others(places, options, ties, monkeypatch):
    compared, compare = [], overlap.Overlaps.of
    monkeypatch.setattr(overlap.Overlaps, "of", lambda *x: compared.append(x) or compare(*x))
    found = find(tiles_in_place(places, **options))
    assert not found.barriers and 400 <= len(found.ties) <= ties
    assert len(compared) <= 4 * 400


def test_tiles_at_rows_from_a_table_are_parted_from_each_other():
    found = find(tiles_in_place([(f"%r{n}", 0) for n in range(50)]))
    assert (len(found.barriers), len(found.ties)) == (49, 50)
