"""Tuned graphs. Each gives the answers of plain.py, and benchmarks/fast_paths.py shows what it gains."""
