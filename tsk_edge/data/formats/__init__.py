"""Files that are not delimited text. All but NumPy's need a library from the [formats] extra."""
