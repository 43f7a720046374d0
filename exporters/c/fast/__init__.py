"""Tuned kernels. Each gives the answers of the plain one, and benchmarks/fast_paths.py shows what it gains."""
