"""Recordings as people keep them: in folders, zip files, several files or an array. Each opens as a table."""
