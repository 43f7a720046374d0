"""A rule base as C with no floating point. Each module adds the numbers that the C file of its name reads."""
