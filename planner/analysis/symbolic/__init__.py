"""Integers that depend on the workgroup, the trip or the data, and what can be proved of them."""
