"""The fleet file and its sections."""
