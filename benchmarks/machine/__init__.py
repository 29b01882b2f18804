"""Plans held to the assembly of Intel's graphics compiler (IGC). See docs/costs.md for its set-up.

No GPU is needed, and nothing runs: the counts are not times.
"""
