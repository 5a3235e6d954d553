"""Notices what does not arrive."""
