"""Queries over the results, and the report and dashboard built on them."""
