"""From a kernel and a request to a network, and to Z3 formulas."""
