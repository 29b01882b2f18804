"""Seeded generators of layout-free kernels."""
