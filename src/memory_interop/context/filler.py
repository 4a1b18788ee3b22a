"""Words that carry nothing to remember, and ask for nothing remembered."""

from ..recall.prompt import is_small_talk

__all__ = ["is_small_talk"]
