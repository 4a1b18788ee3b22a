"""Each framework's own memory interface, in front of one store."""

from .adk import ADKAdapter
from .agent_framework import AgentFrameworkAdapter
from .autogen import AutoGenAdapter
from .base import Adapter
from .beeai import BeeAIAdapter
from .common.discovery import Framework, discover
from .common.extras import FrameworkMissing
from .crewai import CrewAIAdapter
from .deerflow import DeerFlowAdapter
from .langgraph import LangGraphAdapter
from .llamaindex import LlamaIndexAdapter
from .openai_agents import OpenAIAgentsAdapter
from .pydantic_ai import PydanticAIAdapter
from .strands import StrandsAdapter

__all__ = [
    "ADKAdapter",
    "Adapter",
    "AgentFrameworkAdapter",
    "AutoGenAdapter",
    "BeeAIAdapter",
    "CrewAIAdapter",
    "DeerFlowAdapter",
    "Framework",
    "FrameworkMissing",
    "LangGraphAdapter",
    "LlamaIndexAdapter",
    "OpenAIAgentsAdapter",
    "PydanticAIAdapter",
    "StrandsAdapter",
    "discover",
]
