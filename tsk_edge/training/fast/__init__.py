"""Training steps with gradients derived by hand. On small models, autograd's bookkeeping outweighs the arithmetic.

Nothing here changes what is learnt: tests/training/test_fast_steps.py holds each to the plain step.
Rows lie along the last axis throughout, which makes reading a head's features a copy of whole lines.
"""
