"""Compiling and caching kernels, and vector code."""
