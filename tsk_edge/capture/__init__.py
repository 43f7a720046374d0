"""Labelled recordings from a serial line: `port` gives lines, `lines` samples, `clock` times, and `folder` files."""
