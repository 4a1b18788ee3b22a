"""What a model is sent: prompt blocks, the profile and briefings."""

from .blocks import profile, prompt_block
from .briefings import briefing

__all__ = ["briefing", "profile", "prompt_block"]
