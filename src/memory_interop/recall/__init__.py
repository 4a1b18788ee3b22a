"""Search: text analysis, embedders, the native index and ranking."""

from .litellm import LitellmEmbedder

__all__ = ["LitellmEmbedder"]
