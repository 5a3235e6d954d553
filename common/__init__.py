"""Helpers that every other folder may use: errors, files, delimited text and process pools."""
