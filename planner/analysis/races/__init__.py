"""Which accesses may touch the same memory. `analysis.hazards` decides what to do about it."""
