"""Measure the `Compiler` record of the user's own build, with a small kernel for each fact."""
