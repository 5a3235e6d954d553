"""A worker's checkpoint, and how it is committed together with the rows."""
