"""Thin drivers of the real runtimes, shared by the comparisons and the benchmarks."""
