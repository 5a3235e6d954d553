"""The shapes that cross a boundary: messages, settings, result tables and model files."""
