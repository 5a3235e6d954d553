"""Physical models of piston engines and their faults."""
