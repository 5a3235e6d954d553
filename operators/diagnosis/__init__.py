"""From windows to labels: IVMD, features and the trained classifier."""
