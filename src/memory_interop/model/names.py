"""Names in stored data that more than one package acts on."""

CHECKPOINTED = "checkpointed"
"""In a memory's context: the `state` memories of its session hold a copy of it, which only erasing them removes."""

PROGRESS_AGENT = "$distill"
"""The agent of the `state` memories that say how far each session has been distilled."""

OWN_SCHEMA_AGENT = "$schemas"
"""The agent of the schemas that bind one space."""

TOKENS, DEMANDS, PUBLICATIONS = "tokens", "demands", "publications"
"""Agents of the reserved space. A publication's key starts with the digest of its space's name."""
