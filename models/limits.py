"""The largest input that xeplan takes. Anything beyond is refused with a message."""

FILE_BYTES = 16 * 2**20
LINES = 1_000_000
TOKENS = 2_000_000
# Brackets of any kind. A region takes one level, or two in generic form.
NESTING = 100
OPS = 50_000
FUNCTIONS = 2_000
RANK = 6
EXTENT = 2**16
TILE_ELEMENTS = 2**22
# 1,024 work-items, the largest workgroup of any supported chip.
SUBGROUPS = 64
# Nested trip counts above this are capped, and the counts are then marked inexact.
EXECUTIONS = 2**32
# Trips ahead. Each of the first ones is written out before the loop.
PREFETCH = 32
