"""Export from start to finish: find the rule base, have it emitted, check the result against torch, and write it."""
