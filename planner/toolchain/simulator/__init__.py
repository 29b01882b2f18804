"""Runs a kernel on the CPU: on whole tiles as it was written, and lane by lane once lowered.

`inputs` and `scenarios` invent calls, `machine` runs one workgroup of a call on `memory`, with
the meanings in `ops`, and `comparison` holds the two results against each other.
"""
