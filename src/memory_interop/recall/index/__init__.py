"""The native index: arrays in memory, built from the log."""
