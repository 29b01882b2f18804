"""Modules of MLIR's Python bindings: print one, plan the text, and carry the changes back."""
