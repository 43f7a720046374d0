"""Rules in the data's own names and units: as exact text, and from it."""
