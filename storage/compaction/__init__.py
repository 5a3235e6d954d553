"""Merges small Parquet files, and archives or deletes old days."""
