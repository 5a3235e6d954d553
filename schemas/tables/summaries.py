"""Per-minute summaries, which reports read in place of every window."""
