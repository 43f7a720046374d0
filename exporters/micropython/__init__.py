"""A model as one module of integer-only Python, for MicroPython.

It is the fixed-point C, translated. No step is written a second time, and both give the same bits.
"""
