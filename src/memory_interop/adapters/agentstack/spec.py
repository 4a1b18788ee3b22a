"""What an agent's card and a caller's message carry."""

from datetime import datetime, timedelta
from typing import Literal, Self

from agentstack_sdk.a2a.extensions.base import BaseExtensionSpec
from agentstack_sdk.util.pydantic import SecureBaseModel
from pydantic import BaseModel, ConfigDict, Field, SecretStr

Right = Literal["read", "write", "erase"]
Kind = Literal["semantic", "episodic", "working", "procedural", "document", "state"]


class MemoryDemand(BaseModel):
    """`purpose` is for the user to read. `kinds=None` is every kind, and `duration` is in seconds."""

    purpose: str = Field(pattern=r"\S")
    rights: tuple[Right, ...] = Field(min_length=1)
    kinds: tuple[Kind, ...] | None = Field(default=None, min_length=1)
    duration: float = Field(gt=0, allow_inf_nan=False)


class MemoryExtensionParams(BaseModel):
    """The agent's demands, by name."""

    memory_demands: dict[str, MemoryDemand]


class MemoryFulfillment(SecureBaseModel):
    """The token always has the conversation `session_id`. `rights` and `kinds` say what it has beyond that."""

    model_config = ConfigDict(hide_input_in_errors=True)

    # Never a path or a database's URL, which the agent would open with its own rights.
    api_base: str = Field(pattern=r"^https?://")
    api_key: SecretStr = Field(min_length=1)
    space: str
    session_id: str
    demand_id: str
    status: str
    rights: tuple[Right, ...] = ()
    kinds: tuple[Kind, ...] | None = None
    expires_at: datetime | None = None


class MemoryExtensionMetadata(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    memory_fulfillments: dict[str, MemoryFulfillment] = {}


class MemoryExtensionSpec(BaseExtensionSpec[MemoryExtensionParams]):  # type: ignore[no-untyped-call]
    """The extension as an agent's card declares it."""

    URI = "urn:memory-interop:a2a:memory:v1"
    DESCRIPTION = "Long-term memory, as far as the user consents."

    @classmethod
    def single_demand(
        cls,
        purpose: str,
        *,
        rights: tuple[Right, ...] | list[Right],
        duration: float | timedelta,
        kinds: tuple[Kind, ...] | list[Kind] | None = None,
    ) -> Self:
        """Returns a spec with one demand, named "default". Raises pydantic's ValidationError for a wrong argument.

        Args:
            purpose: Why the agent asks, for the user to read.
            rights: What it wants to do.
            duration: How long the grant is to last, in seconds or as a timedelta.
            kinds: The kinds of memory that it wants. By default all.
        """
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        demand = MemoryDemand.model_validate(
            {"purpose": purpose, "rights": rights, "kinds": kinds, "duration": seconds}
        )
        return cls(MemoryExtensionParams(memory_demands={"default": demand}))
