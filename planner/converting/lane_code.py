"""Lane-level MLIR for a conversion: the code that each of a subgroup's 16 lanes runs."""

from collections import Counter
from functools import cache
from math import gcd, prod

from xeplan.models.layout import LANES, AnyLayout
from xeplan.models.schedule import WORD_BITS, LaneTable, Round, Schedule
from xeplan.models.types import Type, vector
from xeplan.solvers.schedule import schedule


def emit(tile: Type, source: AnyLayout, target: AnyLayout) -> str:
    """A module whose function `@convert` maps a lane's source fragment to its target fragment.

    Raises InputError where `schedule` does.
    """
    plan = schedule(tile.shape, tile.bits, source, target)
    given = vector(plan.source_fragment, tile.element)
    returned = vector(plan.target_fragment, tile.element)
    code = _Code()
    result = "%source" if plan.is_identity else _ScheduleWriter(code, plan, given).write(returned)
    lines = [
        f"// {tile}, {plan}",
        f"// from {source}",
        f"// to   {target}",
        "module {",
        f"  func.func @convert(%source: {given}) -> {returned} {{",
        *(f"    {line}" for line in (*code.constants, *code.lines)),
        f"    return {result} : {returned}",
        "  }",
        "}",
    ]
    return "\n".join(lines) + "\n"


class _Code:
    """Straight-line code in which an expression is written once, however often it is asked for."""

    def __init__(self) -> None:
        self.constants: list[str] = []
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._stems: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        self._stems[stem] += 1
        return f"%{stem}{self._stems[stem] - 1}"

    def value(self, stem: str, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = self.fresh(stem)
            self.lines.append(f"{self._names[expression]} = {expression}")
        return self._names[expression]

    def constant(self, number: int, type_: str = "index") -> str:
        name = f"%c{number}" if type_ == "index" else f"%c{number}_{type_}"
        expression = f"arith.constant {number} : {type_}"
        if expression not in self._names:
            self._names[expression] = name
            self.constants.append(f"{name} = {expression}")
        return name

    def apply(self, stem: str, op: str, value: str, number: int, type_: str = "index") -> str:
        return self.value(stem, f"arith.{op} {value}, {self.constant(number, type_)} : {type_}")

    def cast(self, stem: str, op: str, value: str, old: Type | str, new: Type | str) -> str:
        return value if old == new else self.value(stem, f"{op} {value} : {old} to {new}")

    def subscript(self, table: LaneTable) -> str:
        return str(table[0]) if len(set(table)) == 1 else self.per_lane("at", table)

    def per_lane(self, stem: str, table: LaneTable) -> str:
        """An index that is `table[lane]`. Tables that differ by a constant share their code."""
        offset = min(table)
        stride = gcd(*(entry - offset for entry in table))
        if not stride:
            return self.constant(offset)
        steps = tuple((entry - offset) // stride for entry in table)
        if steps in _digits():
            value = self._digit(*_digits()[steps])
        else:
            value = self.look_up(stem, [str(step) for step in steps], "index")
        if stride != 1:
            value = self.apply(stem, "muli", value, stride)
        return self.apply(stem, "addi", value, offset) if offset else value

    def look_up(self, stem: str, entries: list[str], element: str) -> str:
        type_ = vector((LANES,), element)
        table = self.value("table", f"arith.constant dense<[{', '.join(entries)}]> : {type_}")
        return self.value(stem, f"vector.extract {table}[{self._lane()}] : {element} from {type_}")

    def _lane(self) -> str:
        return self.value("lane", "gpu.lane_id")

    def _digit(self, flip: int, step: int, size: int) -> str:
        value = self._lane()
        if flip:
            value = self.apply("partner", "xori", value, flip)
        if step > 1:
            value = self.apply("group", "divui", value, step)
        return self.apply("slot", "remui", value, size) if step * size < LANES else value


@cache
def _digits() -> dict[LaneTable, tuple[int, int, int]]:
    """The tables of `((lane xor flip) div step) mod size`, each with its simplest spelling."""
    forms: dict[LaneTable, tuple[int, int, int]] = {}
    for flip in range(LANES):
        for step in range(1, LANES):
            for size in range(2, LANES + 1):
                table = tuple((lane ^ flip) // step % size for lane in range(LANES))
                forms.setdefault(table, (flip, step, size))
    return forms


class _ScheduleWriter:
    """Writes a schedule. Elements travel as signless integers, so that no bit is changed."""

    def __init__(self, code: _Code, plan: Schedule, given: Type) -> None:
        self.code, self.plan, self.given = code, plan, given
        # tf32 fills a word, but MLIR counts 19 bits in it and refuses the bitcast.
        self.carrier = "tf32" if given.element == "tf32" else f"i{plan.bits}"
        self.recast = "arith.index_cast" if given.element == "index" else "vector.bitcast"
        self.source_type = vector((given.size,), self.carrier)
        self.result_type = vector((prod(plan.target_fragment),), self.carrier)
        flat_type = vector((given.size,), given.element)
        flat = code.cast("flat", "vector.shape_cast", "%source", given, flat_type)
        self.source = code.cast("bits", self.recast, flat, flat_type, self.source_type)
        zero = "0.0" if self.carrier == "tf32" else "0"
        self.result = code.value("result", f"arith.constant dense<{zero}> : {self.result_type}")

    def write(self, returned: Type) -> str:
        """Write all moves, and give the name of the target fragment."""
        code = self.code
        if self.plan.local:
            code.lines.append("// Elements that stay in their lane.")
        for move in self.plan.local:
            self._insert(self._extract(move.index), move.position)
        for number, step in enumerate(self.plan.rounds, 1):
            code.lines.append(f"// Shuffle {number} of {self.plan.shuffles}.")
            for move, element in zip(step.moves, self._exchange(step), strict=True):
                self._insert(element, move.position, step.idle)
        flat_type = vector((returned.size,), returned.element)
        flat = code.cast("flat", self.recast, self.result, self.result_type, flat_type)
        return code.cast("target", "vector.shape_cast", flat, flat_type, returned)

    def _extract(self, index: LaneTable) -> str:
        return self._read("element", self.source, self.source_type, index)

    def _read(self, stem: str, value: str, type_: Type, index: LaneTable) -> str:
        at = self.code.subscript(index)
        return self.code.value(stem, f"vector.extract {value}[{at}] : {self.carrier} from {type_}")

    def _insert(self, element: str, position: LaneTable, idle: tuple[int, ...] = ()) -> None:
        code = self.code
        if idle:
            flags = ["true" if lane in idle else "false" for lane in range(LANES)]
            keep = code.look_up("idle", flags, "i1")
            old = self._read("old", self.result, self.result_type, position)
            element = code.value("new", f"arith.select {keep}, {old}, {element} : {self.carrier}")
        at = f"{self.result}[{code.subscript(position)}]"
        self.result = code.value(
            "result", f"vector.insert {element}, {at} : {self.carrier} into {self.result_type}"
        )

    def _exchange(self, step: Round) -> list[str]:
        """Pack, shuffle and unpack: the received element of each move."""
        elements = [self._extract(move.index) for move in step.moves]
        if (len(elements) == 1 and self.plan.bits in (8, 16)) or self.plan.bits >= WORD_BITS:
            return [self._shuffle(elements[0], self.carrier, step.donor)]
        code, word_type = self.code, f"i{WORD_BITS}"
        shifts = [at * self.plan.bits for at in range(len(elements))]
        word, *rest = (
            code.cast("wide", "arith.extui", element, self.carrier, word_type)
            for element in elements
        )
        for part, shift in zip(rest, shifts[1:], strict=True):
            shifted = code.apply("part", "shli", part, shift, word_type)
            word = code.value("word", f"arith.ori {word}, {shifted} : {word_type}")
        word = self._shuffle(word, word_type, step.donor)
        parts = (code.apply("part", "shrui", word, s, word_type) if s else word for s in shifts)
        return [code.cast("taken", "arith.trunci", p, word_type, self.carrier) for p in parts]

    def _shuffle(self, value: str, type_: str, donors: LaneTable) -> str:
        code = self.code
        donor = code.cast(
            "donor", "arith.index_cast", code.per_lane("from", donors), "index", "i32"
        )
        name, width = code.fresh("received"), code.constant(LANES, "i32")
        code.lines.append(
            f"{name}, {code.fresh('valid')} = gpu.shuffle idx {value}, {donor}, {width} : {type_}"
        )
        return name
