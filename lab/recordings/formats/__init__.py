"""A reader for each file format. Each returns the series in a file."""
