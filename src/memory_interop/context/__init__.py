"""What a model is sent: prompt blocks and the profile."""

from .blocks import profile, prompt_block

__all__ = ["profile", "prompt_block"]
