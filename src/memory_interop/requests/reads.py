"""The requests that get, list and search memories."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from ..model.checks import MAX_INTEGER, MAX_ITEMS, MAX_TOP_K, Rule, brief, check_count, check_list, check_text
from ..model.errors import InvalidInput
from ..model.messages import LIKE_MESSAGES, Turn, check_message
from ..model.readable import ASSISTANT_ROLES, USER_ROLES, spoken_text
from ..model.results import Change, Event, HistoryPage, Hits, Memory, Page, PromptBlock
from .arguments import (
    LARGEST_PAGE,
    PAGE,
    Addressed,
    AsOf,
    Kinds,
    Name,
    Names,
    Number,
    Paged,
    Position,
    QueryText,
    SessionSince,
    ValidAt,
    Where,
    Whole,
    WithVector,
    each,
    one_of,
)
from .base import Arguments, R, Request

ORDERS = ("created", "-created", "updated", "-updated", "key", "-key")
_ONE_PAGE = {"max_length": LARGEST_PAGE}
_TURNS = 6
_TURN_CHARACTERS = 2000


def _last_turns(history: Any, _: str) -> tuple[Turn, ...]:
    turns: list[Turn] = []
    for raw in reversed(check_list(history, "history", MAX_ITEMS, LIKE_MESSAGES)):
        if not isinstance(raw, Mapping):
            raise InvalidInput(f"Each message of history must be a dict with role and content, not {brief(raw)}.")
        if raw.get("role") in (*USER_ROLES, *ASSISTANT_ROLES):  # a provider's tool items may have no role
            message = check_message({"role": raw["role"], "content": spoken_text(raw.get("content"))})
            if message and message.content.strip():
                turns.append(Turn(message.role, message.content[-_TURN_CHARACTERS:]))
        if len(turns) == _TURNS:
            break
    return tuple(reversed(turns))


def _check_positions(positions: Any, name: str) -> list[int]:
    return sorted(set(each(check_count)(positions, name)))


TopK = Annotated[int, Rule(lambda count, name: check_count(count, name, 1, MAX_TOP_K))]
Turns = Annotated[Sequence[Turn], Rule(_last_turns, "The messages before the query.", wire=list[dict[str, Any]])]


class Read(Request[R]):
    """A request that shows memories. A view that acts as an agent records which, and what it `asked`."""

    as_of: AsOf | None = None

    @property
    def asked(self) -> Any:
        return getattr(self, "query", None)

    def shown(self, result: R) -> Sequence[Memory]:
        assert isinstance(result, list)
        return result


class Selection(Arguments):
    """Which memories a listing, count or search covers. None puts no restriction."""

    filter: Where | None = None
    agent_ids: Names | None = None
    kinds: Kinds | None = None
    as_of: AsOf | None = None


class Question(Selection, WithVector):
    """What a search and a block are both asked with."""

    query: QueryText | None = None
    valid_at: ValidAt | None = None
    min_score: Number | None = None
    rerank: bool = False
    explain: bool = False
    with_vector: bool = False

    def check(self) -> None:
        super().check()
        if self.rerank and self.query is None:
            raise InvalidInput("rerank compares the hits with the query's text. Give a query.")


class Get(Addressed, Read[Memory | None], route="POST /get", rights=["read"], answer="memory"):
    """The current version of a memory, if it has one."""

    valid_at: ValidAt | None = None
    with_vector: bool = False

    def shown(self, result: Memory | None) -> Sequence[Memory]:
        return [result] if result else []


class Query(Selection, Paged, Read[Page], route="POST /query", rights=["read"]):
    """A page of the memories that fit a filter. Its cursor continues in the same order, at the same moment."""

    order_by: Annotated[str, one_of(*ORDERS)] = "created"
    limit: Annotated[int, Rule(check_count, limits={"ge": 0, "le": LARGEST_PAGE})] | None = PAGE
    offset: Whole = 0

    @property
    def asked(self) -> Any:
        return self.filter


class Count(Selection, Request[int], route="POST /count", rights=["read"], answer="count"):
    """How many memories `query` would list."""


class Search(Question, Read[Hits], route="POST /search", rights=["read"], also_reads=True):
    """The best matches by meaning and by keywords, best first. Without `tool_output`, what tools said is left out."""

    top_k: TopK = 10
    tool_output: bool = True

    def check(self) -> None:
        super().check()
        if self.query is None and self.vector is None:
            raise InvalidInput("search needs a query or a vector. To list memories, use query().")


class Block(Selection, Read[PromptBlock]):
    """A request for text that a model is to read."""

    max_tokens: Whole = 1000
    exclude_session: Name | None = None

    def shown(self, result: PromptBlock) -> Sequence[Memory]:
        return result.memories

    @property
    def search(self) -> Search:
        """The search behind it. The budget is its limit, and tools' output has to be asked for."""
        own = {name: value for name, value in vars(self).items() if name in Search.fields and value is not None}
        return Search.unchecked(**{"top_k": MAX_TOP_K, "tool_output": False} | own)


class Recall(
    Question,
    Block,
    Read[PromptBlock],
    name="prompt_block",
    route="POST /prompt-block",
    rights=["read"],
    also_reads=True,
):
    """Relevant memories as text to append after a conversation's history. With no query, the newest.

    `top_k` is the most memories to show. The messages of `exclude_session` are left out. `for_work` is for an agent
    that works on a project: it gets earlier prompts with their replies, and only those that match well.
    """

    top_k: TopK | None = None
    tool_output: bool = False
    history: Turns | None = None
    for_work: bool = False

    def check(self) -> None:
        super().check()
        if self.valid_at is not None and self.query is None and self.vector is None:
            raise InvalidInput("valid_at needs a query. Give one, or use as_of.")


class Profile(Block, Read[PromptBlock], route="POST /profile", rights=["read"], also_reads=True):
    """The lasting things that the user has said, and saved facts, as text for the start of a conversation.

    All that comes from `exclude_session` is left out.
    """

    max_tokens: Whole = 300


class Briefing(Block, Read[PromptBlock], route="POST /briefing", rights=["read"], also_reads=True):
    """A project's rules and decisions, and where its last sessions left off, as text for the start of a session.

    `user_space` is the one of the `also_read` spaces that gives the user's profile. The others count as the project's.
    """

    max_tokens: Whole = 1200
    user_space: Name | None = None


class GetSimilarities(
    Request[list[float] | None], route="POST /similarities", rights=["read"], for_narrowed=True, answer="cosines"
):
    """Each text's cosine with the query, by the store's embedder. Null if there is none, or it fails."""

    query: QueryText
    texts: Annotated[Sequence[str], Rule(each(check_text), limits=_ONE_PAGE)]


class History(Addressed, Paged, Request[HistoryPage], route="POST /history", rights=["read"]):
    """A page of a memory's events, oldest first."""

    def check(self) -> None:
        super().check()
        if self.cursor and not (self.cursor.isdecimal() and len(self.cursor) < 20):
            raise InvalidInput("The cursor is not from a history. Pass a page's cursor unchanged.")

    @property
    def after(self) -> int:
        return min(int(self.cursor or 0), MAX_INTEGER)

    def page_of(self, events: list[Event]) -> HistoryPage:
        page = events[: self.limit]
        return HistoryPage(page, str(page[-1].position) if len(events) > len(page) else None)


class GetVersions(Request[list[Memory]], route="POST /versions", rights=["read"], answer="memories"):
    """The versions that were written at these positions, current or not, in order. Erased ones are left out."""

    positions: Annotated[Sequence[Position], Rule(_check_positions, limits=_ONE_PAGE)]


class SessionChanges(NamedTuple):
    """Up to `cursor`: the memories that `changed`, oldest first and as they now are, and the ids of those `gone`.

    `changed` is null if the caller must drop all that it has read: there was no cursor or an erasure, the log has gone
    back, or too much has happened since. Only then can `is_empty` be true, if there is nothing to read.
    """

    cursor: str
    changed: list[Memory] | None
    gone: list[str]
    is_empty: bool


class GetSessionChanges(SessionSince, Request[SessionChanges], route="POST /session-changes", rights=["read"]):
    """What brings a caller's copy of a session up to date."""


class Diff(Request[list[Change]], route="GET /changes", rights=["read"], answer="changes"):
    """The memories that were added, changed or removed between two moments. `end` is now by default."""

    start: AsOf
    end: AsOf | None = None

    def check(self) -> None:
        if self.start is None:
            raise InvalidInput("diff needs a start: a position or a time. Use 0 for the beginning.")
