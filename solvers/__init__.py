"""How to search: bounds, Z3 formulas, optimisation, conflicts and the donor index."""
