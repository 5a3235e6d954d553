"""The results folder: Parquet tables, saved state, compaction and the archive."""
