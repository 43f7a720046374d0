"""From a rule base to a file: program.py lowers it, a target of targets.py builds and checks it, api.py writes it."""
