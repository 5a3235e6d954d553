"""Questions about the fleet. Each takes a Results and gives a DataFrame."""
