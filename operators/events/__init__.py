"""Which cylinder and which part: impacts by crank angle, and the causes that explain their changes."""
