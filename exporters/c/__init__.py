"""A rule base as C99: its constants, then the code in library/, with plain.py's kernel or one from fast/."""
