"""Reading and writing MLIR text, keeping what the user wrote."""
