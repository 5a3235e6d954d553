"""Baselines, health, drift and alerts for each engine."""
