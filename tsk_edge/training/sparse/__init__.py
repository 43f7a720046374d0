"""Training short rules: sums of decision trees of ramps, grown a few rules at a time.

Validation needs many small fits, and each alone would spend its time on torch's overhead. So all arrays here have a
first axis of members: models that train side by side, each on its own rows and with its own penalty.
"""
