"""Turns engine states of older formats, read as plain data, into those of today."""
