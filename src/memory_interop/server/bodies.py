"""The shapes of requests. Only types are checked here: the store's verbs apply the rules and limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..model.checks import MAX_INTEGER

PAGE, LARGEST_PAGE = 100, 1000

Kind = Literal["semantic", "episodic", "working", "procedural", "document", "state"]
Right = Literal["read", "write", "erase", "admin"]
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
AsOf = Annotated[int | Time | None, Field(description="What the store knew then: a position or a time.")]
ValidAt = Annotated[Time | None, Field(description="What was true then.")]
Seconds = Annotated[float | None, Field(description="Seconds.")]
ExpectedVersion = Annotated[int | None, Field(description="Fail unless it is at this version. 0: absent.")]
Filter = Annotated[dict[str, Any] | None, Field(examples=[{"context.confidence": {"$gte": 0.8}}])]
Limit = Annotated[int, Field(ge=0, le=LARGEST_PAGE)]

Readable = Annotated[bool, Field(description="Add to each memory what a model may read of it.")]

AlsoRead = Annotated[list[str] | None, Field(max_length=100, description="Further spaces, each scored alone.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self, *, but: tuple[str, ...] = ()) -> dict[str, Any]:
        """The fields as keyword arguments for a verb."""
        return {name.removesuffix("_"): item for name, item in vars(self).items() if name not in but}


class Address(Body):
    """A memory's `agent_id` and `key`, or its `id`."""

    agent_id: str | None = None
    key: str | None = None
    id: str | None = None


class Origin(Body):
    """Where a change comes from."""

    source_framework: str | None = None
    run_id: str | None = None
    actor: str | None = Field(None, description="By default the agent. The token's subject is put in front.")


class _Once(Body):
    idempotency_key: str | None = Field(None, description="As the `Idempotency-Key` header, for any text.")


class Source(Body):
    id: str
    version: int | None = Field(None, description="By default the current one.")


class _PutOptions(_Once):
    context: dict[str, Any] | None = None
    schema_: str | None = Field(None, alias="schema")
    kind: Kind | None = None
    vector: list[float] | None = None
    vector_model: str | None = None
    ttl: Seconds = None
    expires_at: Time | None = None
    valid_from: Time | None = None
    derived_from: list[Source] | None = None

    def given(self, *, but: tuple[str, ...] = ()) -> dict[str, Any]:
        sources = None if self.derived_from is None else [source.given() for source in self.derived_from]
        return super().given(but=but) | {"derived_from": sources}


class _Versioned(_PutOptions):
    value: Any
    text: str | None = Field(None, description="What search reads. By default the words of the value.")
    expected_version: ExpectedVersion = None
    on_conflict: Literal["merge", "append"] | None = None


class PutRequest(Origin, _Versioned):
    agent_id: str
    key: str


class RememberRequest(Origin, _PutOptions):
    text: str
    agent_id: str = "default"


class CorrectRequest(Origin, _Once):
    value: Any
    text: str | None = Field(None, description="What search reads. Needed if the memory has a text of its own.")
    expected_version: ExpectedVersion = None


class DeleteRequest(Origin, _Once, Address):
    expected_version: ExpectedVersion = None


class ForgetRequest(Origin):
    id: str


class _Touch(Address):
    ttl: float | None = Field(description="Seconds from now, or null for never.")


class TouchRequest(Origin, _Once, _Touch):
    pass


class Message(BaseModel):
    """Further fields, such as `tool_calls`, are kept in the memory's context."""

    model_config = ConfigDict(extra="allow", strict=True)

    role: str
    content: str | list[Any] | dict[str, Any] | None = None
    name: str | None = None
    id: str | None = None
    timestamp: Time | None = None

    def given(self) -> dict[str, Any]:
        return {name: item for name, item in self if name in self.model_fields_set}


class _Messages(Body):
    messages: list[Message]
    session_id: str
    agent_id: str = "default"
    mode: Literal["transcript", "append"] = "transcript"
    context: dict[str, Any] | None = None
    ttl: Seconds = None


class MessagesRequest(Origin, _Once, _Messages):
    pass


class PutWrite(_Versioned, Address):
    """With an `id` it corrects that memory. With an `agent_id` and no `key` it remembers."""

    operation: Literal["put"]
    actor: str | None = None
    import_id: str | None = Field(None, description="Names a source. What it gave before is skipped, also if erased.")
    fingerprint: str | None = Field(
        None, description="For a client that resolves conflicts itself: stands for the content when a key is retried."
    )


class DeleteWrite(Address):
    operation: Literal["delete"]
    expected_version: ExpectedVersion = None
    actor: str | None = None


class TouchWrite(_Touch):
    operation: Literal["touch"]
    actor: str | None = None


class MessagesWrite(_Messages):
    operation: Literal["add_messages"]
    mode: Literal["transcript", "append", "history"] = Field(  # type: ignore[assignment]
        "transcript", description="`history`: the list is known to be the whole conversation."
    )
    actor: str | None = None


class ReinstateWrite(Body):
    """Makes a memory as it once was."""

    operation: Literal["reinstate"]
    id: str
    source: int = Field(description="The position of the version to copy, or 0 to make it absent.")
    seen: int = Field(description="Fail if the memory has an event past this position.")
    valid_from: Time | None = None
    expires_at: Time | None = None
    actor: str | None = None


AnyWrite = PutWrite | DeleteWrite | TouchWrite | MessagesWrite | ReinstateWrite


class BatchRequest(Origin, _Once):
    writes: list[Annotated[AnyWrite, Field(discriminator="operation")]]
    import_ids: list[str] | None = Field(None, max_length=8, description="Name the file that the writes come from.")


class Reader(Body):
    acting_as: str | None = Field(None, description="Record that this agent was shown the result.")
    run_id: str | None = Field(None, description="The run that the record names.")


class GetRequest(Reader, Address):
    as_of: AsOf = None
    valid_at: ValidAt = None
    with_vector: bool = False


class HistoryRequest(Address):
    limit: int = Field(PAGE, ge=1, le=LARGEST_PAGE)
    cursor: str | None = None


class CountRequest(Body):
    filter: Filter = None
    agent_ids: list[str] | None = None
    kinds: list[Kind] | None = None
    as_of: AsOf = None


class QueryRequest(Reader, CountRequest):
    readable: Readable = False
    order_by: Literal["created", "-created", "updated", "-updated", "key", "-key"] = "created"
    limit: Limit = PAGE
    offset: int = 0
    cursor: str | None = None


class _Question(Reader, CountRequest):
    query: str | None = None
    explain: bool = False
    with_vector: bool = False
    vector: list[float] | None = None
    vector_model: str | None = None
    valid_at: ValidAt = None
    min_score: float | None = None
    rerank: bool = False
    also_read: AlsoRead = None


class SearchRequest(_Question):
    top_k: int = 10
    tool_output: bool = Field(True, description="Whether tools' output may be found.")
    readable: Readable = False


class PromptBlockRequest(_Question):
    top_k: int | None = Field(None, description="The most memories to show.")
    max_tokens: int = 1000
    exclude_session: str | None = Field(None, description="Leave out this session's messages.")
    history: list[dict[str, Any]] | None = Field(None, description="The messages before the query.")
    tool_output: bool = Field(False, description="Whether tools' output may be recalled.")


class ProfileRequest(Reader, CountRequest):
    max_tokens: int = 300
    exclude_session: str | None = Field(None, description="Leave out all that comes from this session.")
    also_read: AlsoRead = None


class SimilaritiesRequest(Body):
    query: str
    texts: list[str] = Field(max_length=LARGEST_PAGE)


class ErasureRequest(Origin):
    """One of: `agent_id` and `key`; `ids`, `filter` or `session_id`, which must all fit; `everything`; `user`."""

    agent_id: str | None = None
    key: str | None = None
    ids: list[str] | None = None
    filter: Filter = None
    session_id: str | None = None
    everything: bool = False
    user: bool = Field(False, description="The space, those below it, and the tokens and consents for them.")
    dry_run: bool = False
    keep_derived: bool = Field(False, description="With `ids`, `filter` or `session_id`: spare what was derived.")


class RedactionRequest(Origin):
    phrase: str = Field(description="Found in any letter case. It is stored and logged nowhere.")
    dry_run: bool = False


class SchemaRequest(Body):
    name: str
    definition: dict[str, Any] = Field(description="JSON Schema.")
    replace: bool = Field(True, description="If false, a schema that exists is left as it is.")


class VersionsRequest(Body):
    positions: list[Annotated[int, Field(ge=0, le=MAX_INTEGER)]] = Field(max_length=LARGEST_PAGE)


class Shown(Body):
    """A version, and the position at which it was written."""

    space: str
    id: str
    version: int
    position: int


class Showing(Body):
    """What one read returned."""

    agent_id: str
    run_id: str | None = None
    verb: str
    query: str | None = None
    as_of: AsOf = None
    shown: list[Shown]
    position: int | None = Field(None, description="The head that the read saw.")


class Reading(Showing):
    """A stored read record. One that a read in another space left has no query, and names its origin."""

    id: str
    recorded_at: Time
    origin_space: str | None = None
    origin_id: str | None = None


class ImportRequest(Body):
    events: list[dict[str, Any]] = Field([], description="Lines of the export format, in order.")
    reads: list[Reading] = []


class GrantRequest(Body):
    space: str = Field(description="A pattern, in which `*` is any text and `\\*` a star.", examples=["team/*"])
    rights: list[Right] = Field(min_length=1)
    agent_ids: list[str] | None = None
    kinds: list[Kind] | None = None
    session_ids: list[str] | None = None


class TokenRequest(Body):
    grants: list[GrantRequest] = Field(min_length=1)
    subject: str | None = Field(None, description="Who will use it. The log names it in each event's `actor`.")
    ttl: Seconds = None


class DemandRequest(Body):
    agent_id: str = Field(description="The agent that asks.")
    purpose: str = Field(description="Why, for the owner to read.")
    rights: list[Literal["read", "write", "erase"]] = Field(min_length=1)
    kinds: list[Kind] | None = Field(None, description="By default every kind.")
    duration: float = Field(description="Seconds, from the decision.")


class DecisionRequest(Body):
    """What is left out is granted as it was asked."""

    rights: list[Right] | None = None
    kinds: list[Kind] | None = None
    duration: Seconds = None


class ConsentTokenRequest(Body):
    session_id: str | None = Field(None, description="Also let the token read and write this conversation.")
    ttl: float | None = Field(None, description="Seconds, if it should end before the grant does.")
