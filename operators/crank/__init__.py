"""Crank angle, speed within the cycle and misfire, from tooth times."""
