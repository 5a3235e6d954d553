"""Fitting the parts of a model, and turning scikit-learn's results into plain arrays."""
