"""Coding agents: their hooks, and setting them up."""
