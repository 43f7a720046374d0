"""Writes tank.csv: a simulated tank that a valve fills and that drains by its own weight. Its level has noise."""

import numpy as np

rng, level = np.random.default_rng(0), np.ones(1200)
valve = np.repeat(rng.uniform(0.3, 1.6, 60), 20)
for t in range(1, len(level)):
    level[t] = level[t - 1] + 0.15 * (valve[t - 1] ** 2 - np.sqrt(level[t - 1]))
rows = np.column_stack([valve, level + rng.normal(0, 0.04, len(level))])
np.savetxt("tank.csv", rows, "%.4f", ",", header="valve,level", comments="")
