"""Sugeno systems in the .fis format of MATLAB, Octave and fuzzylite, in and out."""

from tsk_edge.fis.check import check_fis
from tsk_edge.fis.reading import read_fis
from tsk_edge.fis.variables import fis_rows
from tsk_edge.fis.writing import fis_notes, fis_text

__all__ = ["check_fis", "fis_notes", "fis_rows", "fis_text", "read_fis"]
