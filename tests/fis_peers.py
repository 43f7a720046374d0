"""What fuzzylite and Octave's toolkit make of a .fis file. They are only run, as programs."""

import subprocess

import numpy as np
from helpers import tool


def by_fuzzylite(path, rows):
    """Rows x outputs; NaN where no rule fires."""
    np.savetxt("rows.fld", rows, "%.17g")
    options = "-of fld -o answers.fld -d rows.fld -decimals 12 -dheader false -dinputs false"
    done = subprocess.run(
        [tool("fuzzylite"), "-i", path, "-if", "fis", *options.split()], capture_output=True, text=True
    )
    assert done.returncode == 0 and not done.stdout, done.stdout + done.stderr
    return np.loadtxt("answers.fld", ndmin=2)


def by_octave(cases):
    """For each path and its rows, rows x outputs. One call does all, as Octave is slow to start."""
    script = ["pkg load fuzzy-logic-toolkit"]
    for number, (path, rows) in enumerate(cases):
        np.savetxt(f"rows{number}.txt", rows, "%.17g")
        answers = f"evalfis(load('rows{number}.txt'), readfis('{path}'))"
        script.append(f"dlmwrite('answers{number}.txt', {answers}, ' ', 'precision', 17)")
    done = subprocess.run([tool("octave-cli"), "--norc", "--eval", ";".join(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [np.loadtxt(f"answers{number}.txt", ndmin=2) for number in range(len(cases))]
