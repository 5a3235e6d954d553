"""From labelled windows to a model."""
