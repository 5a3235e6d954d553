"""Several workers: sharding, processes and Ray."""
