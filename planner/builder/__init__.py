"""Make a kernel from Python, without writing MLIR."""
