"""Keeps a backend up to date with the log."""
