"""Erasure and redaction: what they cover, and where copies may remain."""
