"""What `analyze`, `inspect` and `check` do with recordings."""
