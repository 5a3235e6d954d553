"""The life of an alert, whichever operator saw its cause."""
