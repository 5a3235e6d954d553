"""Scoring models, on splits that say where they leak."""
