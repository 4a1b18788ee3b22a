"""Search: text analysis, embedders, the native index and ranking."""

from .embedders.litellm import LitellmEmbedder

__all__ = ["LitellmEmbedder"]
