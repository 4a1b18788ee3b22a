"""Erasure, redaction and compaction: what they cover, and where copies may remain."""
