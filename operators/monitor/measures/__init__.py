"""What baselines rest on: measures of the signal, in dB, that no model changes."""
