"""Recordings, the simulator, training and evaluation."""
