"""A schedule of shuffles and selects for any two lane layouts of a tile.

In one shuffle a lane offers one word and takes one word, and many lanes may take the same one.
Several ways to deal the words into rounds are tried, and the shortest is kept. Elements go
straight from a lane that holds them to a lane that wants them, never by way of a third.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest

from xeplan.models.donor import Donor
from xeplan.models.errors import InputError
from xeplan.models.layout import LANES, AnyLayout, Shape, dimensions
from xeplan.models.schedule import WORD_BITS, LaneTable, Move, Round, Schedule
from xeplan.solvers.donor import Fragment, fragments, solve_donor

# The elements that travel in one shuffle.
_Word = tuple[Shape, ...]
# For each lane that receives in a round, its donor and the word.
_Exchange = dict[int, tuple[int, _Word]]
# Lanes that hold, or that want, the same elements.
_Group = tuple[int, ...]
# The words that each group of holders owes to each group of receivers.
_Demand = dict[tuple[_Group, _Group], list[_Word]]

_LANES = range(LANES)


@lru_cache(maxsize=1024)
def schedule(shape: Shape, bits: int, source: AnyLayout, target: AnyLayout) -> Schedule:
    """Schedule the conversion of one tile. Only the lane fields and `order` count.

    Raises InputError for a layout that is not legal for the tile, and for a tile of more than
    65,536 elements.
    """
    if bits < 1:
        raise InputError("a lane conversion needs elements that are numbers")
    held = _legal_fragments("source", shape, source)
    wanted = _legal_fragments("target", shape, target)
    empty = Schedule(
        bits=bits,
        source_fragment=source.distributed_shape("lane", shape),
        target_fragment=target.distributed_shape("lane", shape),
    )
    if held == wanted:
        return empty
    per_word = max(WORD_BITS // bits, 1)
    demand = _demand(held, wanted, per_word)
    plans = [_by_xor(demand), _by_colouring(demand), _by_colouring(_without_holders(demand))]
    donor = solve_donor(shape, bits, source, target)
    if not donor.declined:
        plans.insert(0, _by_donor(donor, held, wanted, per_word))
    fewest = min(map(len, plans))
    shortest = (_tabulate(empty, plan, held, wanted) for plan in plans if len(plan) == fewest)
    return min(shortest, key=_overhead)


def _legal_fragments(side: str, shape: Shape, layout: AnyLayout) -> list[Fragment]:
    if (lanes := layout.owners("lane")) > LANES:
        raise InputError(f"the {side} layout has {lanes} lanes, but a subgroup has {LANES}")
    try:
        return fragments(shape, layout)
    except ValueError as error:
        raise InputError(
            f"the {side} layout does not distribute {dimensions(shape)}: {error}"
        ) from None


def _overhead(plan: Schedule) -> tuple[int, int, int]:
    """Among schedules with as many shuffles, prefer few selects and constant positions."""
    varying = sum(len(set(move.position)) > 1 for move in plan.moves)
    return plan.selects, varying, plan.extracts + plan.inserts


def _groups(lanes: list[Fragment]) -> list[_Group]:
    """Two fragments of one layout are equal or disjoint, so the first element tells them apart."""
    groups = defaultdict(list)
    for lane, fragment in enumerate(lanes):
        groups[next(iter(fragment))].append(lane)
    return [tuple(group) for group in groups.values()]


def _demand(held: list[Fragment], wanted: list[Fragment], per_word: int) -> _Demand:
    holders = {element: group for group in _groups(held) for element in held[group[0]]}
    owed = defaultdict(list)
    for receivers in _groups(wanted):
        for element in wanted[receivers[0]]:
            owed[holders[element], receivers].append(element)
    return {
        (donors, receivers): [
            tuple(elements[at : at + per_word]) for at in range(0, len(elements), per_word)
        ]
        for (donors, receivers), elements in owed.items()
        if not set(receivers) <= set(donors)
    }


def _without_holders(demand: _Demand) -> _Demand:
    """Split the receivers by what they hold: fewer words for each, but fewer broadcasts too."""
    holders = {donors for donors, _ in demand}
    split: _Demand = {}
    for (donors, receivers), words in demand.items():
        parts = defaultdict(list)
        for lane in receivers:
            parts[next((group for group in holders if lane in group), ())].append(lane)
        split |= {(donors, tuple(part)): words for own, part in parts.items() if own != donors}
    return split


def _by_donor(
    donor: Donor, held: list[Fragment], wanted: list[Fragment], per_word: int
) -> list[_Exchange]:
    """The donor scheme for all 16 lanes, with the elements of one delta packed together."""
    by_delta = defaultdict(list)
    for found, elements in zip(donor.sources, zip(*wanted, strict=True), strict=True):
        if not all(element in held[lane] for lane, element in enumerate(elements)):
            by_delta[found.delta].append(elements)
    return [
        {
            lane: (lane % donor.period + delta, word)
            for lane, word in enumerate(zip(*positions[at : at + per_word], strict=True))
        }
        for delta, positions in by_delta.items()
        for at in range(0, len(positions), per_word)
    ]


def _by_xor(demand: _Demand) -> list[_Exchange]:
    """Lanes swap with `lane xor distance`, which suits grids whose sizes are powers of two."""
    by_distance: dict[int, dict[int, list[_Word]]] = defaultdict(dict)
    for (donors, receivers), words in demand.items():
        for lane in receivers:
            if distance := min(lane ^ donor for donor in donors):
                by_distance[distance][lane] = words
    return [
        {lane: (lane ^ distance, word) for lane, word in zip(owed, words, strict=True) if word}
        for distance, owed in sorted(by_distance.items())
        for words in zip_longest(*owed.values())
    ]


def _by_colouring(demand: _Demand) -> list[_Exchange]:
    """Colour the edges of the graph from donors to receiver groups; a colour is a round.

    By König's theorem, this takes only as many rounds as the busiest of them has words.
    """
    groups = sorted({receivers for _, receivers in demand})
    queues: list[list[list[_Word]]] = [[[] for _ in _LANES] for _ in _LANES]
    load = [0] * LANES
    for (donors, receivers), words in demand.items():
        row = queues[groups.index(receivers)]
        for word in words:
            donor = min(donors, key=load.__getitem__)
            load[donor] += 1
            row[donor].append(word)
    pending = [[iter(queue) for queue in row] for row in queues]
    plan = []
    for matching in _matchings([[len(queue) for queue in row] for row in queues]):
        sent = ((row, donor, next(pending[row][donor], ())) for donor, row in matching.items())
        plan.append(
            {lane: (donor, word) for row, donor, word in sent if word for lane in groups[row]}
        )
    return plan


def _matchings(edges: list[list[int]]) -> Iterator[dict[int, int]]:
    """Split a square matrix of edge counts into perfect matchings, from column to row."""
    rows, columns = [sum(row) for row in edges], [sum(line) for line in zip(*edges, strict=True)]
    degree = max(*rows, *columns)
    # Spare edges make the graph regular, and a regular graph always has a perfect matching.
    for row in _LANES:
        for column in _LANES:
            spare = degree - max(rows[row], columns[column])
            edges[row][column] += spare
            rows[row] += spare
            columns[column] += spare
    while any(edges[0]):
        matching: dict[int, int] = {}
        for row in _LANES:
            _augment(edges, matching, row, set())
        repeats = min(edges[row][column] for column, row in matching.items())
        for column, row in matching.items():
            edges[row][column] -= repeats
        yield from [matching] * repeats


def _augment(edges: list[list[int]], matching: dict[int, int], row: int, seen: set[int]) -> bool:
    """Match `row`, moving earlier rows along an alternating path where that is needed."""
    for column in _LANES:
        if edges[row][column] and column not in seen:
            seen.add(column)
            if column not in matching or _augment(edges, matching, matching[column], seen):
                matching[column] = row
                return True
    return False


def _tabulate(
    empty: Schedule, plan: list[_Exchange], held: list[Fragment], wanted: list[Fragment]
) -> Schedule:
    """Turn exchanges of elements into tables of fragment indices, and add the local moves."""
    received = [
        {element for exchange in plan if lane in exchange for element in exchange[lane][1]}
        for lane in _LANES
    ]
    count = max(len(wanted[lane]) - len(received[lane]) for lane in _LANES)
    # Local elements first; those that follow are the stand-ins of lanes that have too few.
    kept = [sorted(wanted[lane], key=received[lane].__contains__)[:count] for lane in _LANES]
    local = tuple(
        Move(
            index=_fill({lane: held[lane][e] for lane, e in enumerate(row) if e in held[lane]}),
            position=tuple(wanted[lane][e] for lane, e in enumerate(row)),
        )
        for row in zip(*kept, strict=True)
    )
    rounds = tuple(_round(exchange, held, wanted) for exchange in plan)
    return empty.model_copy(update={"local": local, "rounds": rounds})


def _round(exchange: _Exchange, held: Sequence[Fragment], wanted: Sequence[Fragment]) -> Round:
    moves = []
    for at in range(max(len(word) for _, word in exchange.values())):
        # A short word repeats its last element, which spares a select.
        sent = [
            (lane, donor, word[min(at, len(word) - 1)]) for lane, (donor, word) in exchange.items()
        ]
        index = _fill({donor: held[donor][element] for _, donor, element in sent})
        position = _fill({lane: wanted[lane][element] for lane, _, element in sent})
        moves.append(Move(index=index, position=position))
    return Round(
        donor=_fill({lane: donor for lane, (donor, _) in exchange.items()}),
        moves=tuple(moves),
        idle=tuple(lane for lane in _LANES if lane not in exchange),
    )


def _fill(known: Mapping[int, int]) -> LaneTable:
    """Complete a table with its shortest period, so that it is in range and often affine."""
    for period in (1, 2, 4, 8, LANES):
        cycle = {lane % period: value for lane, value in known.items()}
        if all(cycle[lane % period] == value for lane, value in known.items()):
            break
    default = min(known.values())
    return tuple(cycle.get(lane % period, default) for lane in _LANES)
