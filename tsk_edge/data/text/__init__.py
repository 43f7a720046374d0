"""Delimited text and sheets: bytes become lines, a sample of those gives the layout, and the reader follows it."""
