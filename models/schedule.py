"""A lane conversion as extracts, shuffles and inserts that leave all 16 lanes right."""

from xeplan.models.base import Frozen
from xeplan.models.layout import Shape

WORD_BITS = 32

# One number for each of the 16 lanes.
LaneTable = tuple[int, ...]


class Move(Frozen):
    """Each lane reads `index` of its flattened source, and writes `position` of its result."""

    index: LaneTable
    position: LaneTable


class Round(Frozen):
    """One shuffle. Each lane packs what `moves` read into a word, and takes its donor's word."""

    donor: LaneTable
    moves: tuple[Move, ...]
    # Lanes that need nothing in this round. A select keeps their result as it was.
    idle: tuple[int, ...] = ()


class Schedule(Frozen):
    """The `local` moves, which stay within a lane, and then the `rounds`.

    A lane with fewer local elements than others writes stand-ins, which a round overwrites.
    """

    bits: int
    source_fragment: Shape
    target_fragment: Shape
    local: tuple[Move, ...] = ()
    rounds: tuple[Round, ...] = ()

    @property
    def is_identity(self) -> bool:
        """Every lane already has its target fragment, so there is nothing to do."""
        return not self.local and not self.rounds

    @property
    def moves(self) -> tuple[Move, ...]:
        return (*self.local, *(move for step in self.rounds for move in step.moves))

    @property
    def shuffles(self) -> int:
        """`gpu.shuffle` ops. An element wider than 32 bits takes one of its own width."""
        return len(self.rounds)

    @property
    def words(self) -> int:
        """The shuffles counted in 32-bit words, so twice for 64-bit elements."""
        return self.shuffles * -(-self.bits // WORD_BITS)

    @property
    def extracts(self) -> int:
        """Reads of the source fragment. Equal index tables share one."""
        return len({move.index for move in self.moves})

    @property
    def inserts(self) -> int:
        return len(self.moves)

    @property
    def selects(self) -> int:
        """Guarded inserts. Each also reads back the element that it may have to keep."""
        return sum(len(step.moves) for step in self.rounds if step.idle)

    def __str__(self) -> str:
        return f"extracts: {self.extracts}, shuffles: {self.shuffles}, selects: {self.selects}"
