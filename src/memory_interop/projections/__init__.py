"""What is derived from the log: the interface in `base`, and the projections that belong to no other package."""
