"""Families of kernels for LLVM 24. Each is a function that writes one kernel with a `Writer`."""
