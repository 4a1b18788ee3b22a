"""The verbs. Each builds a request from its arguments and runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypedDict, Unpack

from ..model import checks
from ..model.cursors import check_after
from ..model.errors import InvalidInput, NotFound
from ..model.filters import FilterSpec
from ..model.results import Change, ErasureReceipt, Event, Health, Hits, Memory, Page, PromptBlock
from ..model.schemas import to_json_schema
from ..model.times import AsOf, Duration, Time, check_as_of
from ..requests import erasures, events, reads, upkeep, writes
from ..requests.arguments import Addressed
from ..requests.base import Engine, R, Request, Scope
from ..requests.upkeep import Progress
from ..requests.writes import OnConflict, Put, Source, Write
from .batch import Batch, commit_in_chunks
from .follower import Follower, wait_for_starts
from .recorder import Reader

_UNSET: Any = object()


class ViewChanges(TypedDict, total=False):
    scope: Scope
    reader: Reader | None
    engine: Engine  # such as a wrapper around the store's


class Verbs(ABC):
    """What a store and an adapter both offer. `MemoryStore` says what holds for every verb."""

    @property
    @abstractmethod
    def scope(self) -> Scope:
        """The space, the spaces that are also read, and the stamp on each write."""

    @property
    @abstractmethod
    def engine(self) -> Engine:
        """What runs the requests."""

    @property
    @abstractmethod
    def reader(self) -> Reader | None:
        """Whom this view's reads are recorded under, if anyone."""

    @abstractmethod
    def run(self, request: Request[R]) -> R:
        """Runs any request of `memory_interop.requests` in this view, and returns its result. Every verb does so."""

    @abstractmethod
    def view(self, **changes: Unpack[ViewChanges]) -> Self:
        """Returns a view with another `scope`, `reader` or `engine`. They are not checked, unlike `space`'s name."""

    @abstractmethod
    def close(self) -> None:
        """Closes the store and its views. Closing a view or an adapter leaves the store open."""

    @property
    def space_name(self) -> str | None:
        """The space that the verbs work on, or None if none has been chosen."""
        return self.scope.space or None

    def require_space(self) -> str:
        """Returns `space_name`. Raises InvalidInput if no space has been chosen."""
        if not self.scope.space:
            raise InvalidInput("This store was opened with space=None. Choose a space first: store.space('alice').")
        return self.scope.space

    def space(self, name: str, also_read: Iterable[str] | None = None) -> Self:
        """Returns a view of the space `name`. The `also_read` spaces join its searches, blocks and profile."""
        name = checks.check_space(name)
        others = map(checks.check_space, checks.check_names(also_read, "also_read") or ())
        return self.view(scope=Scope(name, tuple(other for other in others if other != name), self.scope.stamp))

    def acting_as(self, agent_id: str, run_id: str | None = None) -> Self:
        """Returns a view whose writes carry that agent and run, and whose reads are recorded under them."""
        actor, run = checks.check_name(agent_id, "agent_id"), checks.optional_name(run_id, "run_id")
        stamp = self.scope.stamp._replace(actor=actor, run_id=run)
        return self.view(scope=self.scope._replace(stamp=stamp), reader=Reader(actor, run))

    def record_read(
        self,
        verb: str,
        memories: Iterable[Memory],
        asked: str | FilterSpec | None = None,
        as_of: AsOf | None = None,
        position: int | None = None,
    ) -> None:
        """Records that this view's agent was shown `memories`, which you chose from unrecorded reads.

        `verb` and `asked`, a query or a filter, say how. `position` is the head that the read saw, by default the
        present one. It does nothing unless the view acts as an agent.
        """
        if self.reader:
            self.require_space()
            memories = checks.check_list(memories, "memories")
            if not all(isinstance(memory, Memory) for memory in memories):
                raise InvalidInput("record_read takes memories as a read returned them, not their ids.")
            when = {"as_of": check_as_of(as_of), "position": position if as_of is None else None}
            self.reader.record(self.engine, self.scope, memories, asked, verb=verb, **when)

    def commit(self, changes: Sequence[Write], idempotency_key: str | None = None) -> list[list[Memory]]:
        """Commits writes of `memory_interop.requests.writes` together, or not at all.

        Returns, for each, the memories that it stored, found, touched or deleted. Raises what their verbs do.
        """
        return self.run(writes.Commit(writes=changes, idempotency_key=idempotency_key))

    def put(
        self,
        agent_id: str,
        key: str,
        value: Any,
        context: Mapping[str, Any] | None = None,
        *,
        schema: str | Any = None,
        kind: str | None = None,
        text: str | None = None,
        vector: Iterable[float] | None = None,
        vector_model: str | None = None,
        ttl: Duration | None = None,
        expires_at: Time | None = None,
        valid_from: Time | None = None,
        derived_from: Iterable[Source] | Source | None = None,
        expected_version: int | None = None,
        on_conflict: OnConflict | None = None,
        idempotency_key: str | None = None,
        actor: str | None = None,
    ) -> Memory:
        """Writes a new version of the memory at `agent_id` and `key`, and returns it.

        It keeps the previous `context`, `kind`, `schema` and `derived_from` unless they are given.

        Args:
            value: Any JSON. `context` is a dict of further fields to filter by.
            schema: A schema's name, a `MemorySchema` or a pydantic model, which the value must fit.
            kind: By default "semantic".
            text: What search reads. By default the words of the value.
            vector: Your own embedding, made by `vector_model`.
            ttl: How long it lives. Or give `expires_at`.
            valid_from: Since when it has been true. By default now.
            derived_from: The memories, ids or (id, version) pairs that it was made from. Erasing one takes it too.
            expected_version: The version that it must be at. 0: it must be absent.
            on_conflict: "merge", "append", or a function of the current memory and this value.
            idempotency_key: A retry with the same key and content returns the first result.
            actor: Who writes. By default the view's agent, or else `agent_id`.

        Raises:
            VersionConflict: It is not at `expected_version`.
            SchemaViolation: The value does not fit the schema.
            NotFound: The schema or a source does not exist.
        """
        checks.check_name(key, "key")
        schema = self._schema_name(schema)
        return self._commit_one(Put.of(locals()))

    def put_many(self, items: Iterable[Mapping[str, Any]]) -> int:
        """Streams dicts of `put`'s arguments into the log, in atomic chunks. Returns how many it took.

        It raises what `put` does, and the error says how many items are stored.
        """
        self.require_space()
        return commit_in_chunks(items, self._make_put, self.commit)

    def batch(self, *, idempotency_key: str | None = None) -> Batch:
        """Returns a batch. In `with store.batch() as b:`, b's puts and deletes commit together, or not at all.

        The block's end raises what `put` and `delete` do. `idempotency_key` is that of the whole batch.
        """
        self.require_space()
        return Batch(self._make_put, partial(self.commit, idempotency_key=idempotency_key))

    def remember(self, /, text: str, *, agent_id: str = "default", **options: Any) -> Memory:
        """Stores `text` as a fact under a new key, and returns it. It takes `put`'s options, and raises as that does.

        If the agent already has this text, it renews that memory and returns it.
        """
        if not checks.check_text(text, "The text").strip():
            raise InvalidInput("There is nothing to remember: the text is empty.")
        writes.check_options(options)
        return self._commit_one(self._make_put({**options, "agent_id": agent_id, "key": None, "value": text}))

    def correct(
        self,
        memory_or_id: Memory | str,
        value: Any,
        *,
        text: str | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
        idempotency_key: str | None = None,
    ) -> Memory:
        """Replaces a live memory's value, and returns the new version. The options are `put`'s.

        It keeps the context, the expiry and an episodic memory's date. Raises NotFound unless the memory is live, and
        VersionConflict as `put` does.
        """
        arguments = dict(locals())
        id = checks.check_name(getattr(arguments.pop("memory_or_id"), "id", memory_or_id), "The id")
        return self._commit_one(Put.of(arguments | {"id": id}))

    def add_messages(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        session_id: str,
        agent_id: str = "default",
        mode: Literal["transcript", "append"] = "transcript",
        context: Mapping[str, Any] | None = None,
        ttl: Duration | None = None,
        idempotency_key: str | None = None,
    ) -> list[Memory]:
        """Stores the messages that the session does not have yet, and returns those.

        Args:
            messages: Dicts with `role` and `content`, and perhaps `name`, `id` and `timestamp`.
            mode: "transcript" for the history or its end, and "append" if all are new.
            context: Added to each message's. `ttl` and `idempotency_key` are as for `put`.

        Raises:
            InvalidInput: Also if a transcript could be either resent or new. Nothing is stored.
        """
        arguments = dict(locals())
        checks.check_choice(mode, "mode", ("transcript", "append"))
        key = arguments.pop("idempotency_key")
        return self.commit([writes.AddMessages.of(arguments)], key)[0]

    def delete(
        self,
        agent_id: str | None = None,
        key: str | None = None,
        *,
        id: str | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
        idempotency_key: str | None = None,
    ) -> bool:
        """Makes the memory at `agent_id` and `key`, or with this `id`, absent, and leaves its history.

        Returns False if it was absent already. The options, and VersionConflict, are as for `put`.
        """
        delete = writes.Delete(agent_id=agent_id, key=key, id=id, expected_version=expected_version, actor=actor)
        return bool(self.commit([delete], idempotency_key)[0])

    def touch(
        self,
        agent_id: str | None = None,
        key: str | None = None,
        ttl: Duration | None = _UNSET,
        *,
        id: str | None = None,
    ) -> Memory:
        """Makes a memory expire `ttl` from now, or never if that is None, and returns it. It takes no version.

        Raises NotFound unless the memory is live.
        """
        if ttl is _UNSET:
            raise InvalidInput("touch needs a ttl: seconds, a timedelta, or None to remove the expiry.")
        return self._commit_one(writes.Touch.of(locals()))

    def get(
        self,
        agent_id: str | None = None,
        key: str | None = None,
        *,
        id: str | None = None,
        as_of: AsOf | None = None,
        valid_at: Time | None = None,
        with_vector: bool = False,
    ) -> Memory | None:
        """Returns the current version of the memory at `agent_id` and `key`, or with this `id`. None if it is absent.

        `as_of` asks what the store knew then, and `valid_at` what was true then. `with_vector` fills in `vector`.
        """
        return self.run(reads.Get.of(locals()))

    def search(
        self,
        query: str | None = None,
        *,
        vector: Iterable[float] | None = None,
        vector_model: str | None = None,
        agent_ids: Iterable[str] | None = None,
        top_k: int = 10,
        filter: FilterSpec | None = None,
        kinds: Iterable[str] | None = None,
        as_of: AsOf | None = None,
        valid_at: Time | None = None,
        min_score: float | None = None,
        rerank: bool = False,
        explain: bool = False,
        with_vector: bool = False,
        tool_output: bool = True,
    ) -> Hits:
        """Returns the `top_k` best matches by meaning and by keywords, best first.

        Args:
            vector: In place of `query` or beside it. It meets the vectors that `vector_model` made.
            filter: With `agent_ids` and `kinds`, as for `query`. By default, documents and state are left out.
            as_of: With `valid_at` and `with_vector`, as for `get`.
            min_score: The least score, from 0 to 1.
            rerank: Has a second model reorder the best hits.
            explain: Fills in each hit's `explanation`.
            tool_output: False leaves out what tools said.

        Raises:
            BackendUnavailable: Only with `fallback="error"`. Otherwise the result is marked `degraded`.
        """
        return self.run(reads.Search.of(locals()))

    def query(
        self,
        filter: FilterSpec | None = None,
        *,
        agent_ids: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        as_of: AsOf | None = None,
        order_by: str = "created",
        limit: int | None = None,
        offset: int = 0,
        cursor: str | None = None,
    ) -> Page:
        """Returns the memories that fit `filter`, `agent_ids` and `kinds`: all of them, or a page of `limit`.

        `order_by` is "created", "updated" or "key", and "-" in front reverses it. `offset` skips some. A page's
        `cursor`, with the same filter, continues in the same order at the same moment.
        """
        return self.run(reads.Query.of(locals()))

    def count(
        self,
        filter: FilterSpec | None = None,
        *,
        agent_ids: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        as_of: AsOf | None = None,
    ) -> int:
        """Returns how many memories `query` would list with these arguments."""
        return self.run(reads.Count.of(locals()))

    def prompt_block(
        self,
        /,
        query: str | None = None,
        *,
        max_tokens: int = 1000,
        exclude_session: str | None = None,
        history: Iterable[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> PromptBlock:
        """Returns relevant memories as text to append after the history. With no `query`, the newest.

        It takes `search`'s options, and raises as that does. The text stays within `max_tokens`. `history` is the
        messages before the query, which say what "she" or "that" in it means. `exclude_session` names the conversation
        whose messages the model already has.
        """
        own = {"query": query, "max_tokens": max_tokens, "exclude_session": exclude_session, "history": history}
        return self.run(reads.Recall.of(options | own))

    def profile(
        self,
        max_tokens: int = 300,
        *,
        exclude_session: str | None = None,
        filter: FilterSpec | None = None,
        agent_ids: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        as_of: AsOf | None = None,
    ) -> PromptBlock:
        """Returns the lasting things that the user has said, and saved facts, as text within `max_tokens`.

        It leaves out all that comes from `exclude_session`, and so stays the same throughout that conversation. The
        other arguments are as for `query`.
        """
        return self.run(reads.Profile.of(locals()))

    def erase(self, agent_id: str | None = None, key: str | None = None, *, id: str | None = None) -> ErasureReceipt:
        """Removes the memory at `agent_id` and `key`, or with this `id`, for good, with all that was derived from it.

        Returns a receipt. Unless that is `complete`, its `pending` names where a copy may remain.
        """
        Addressed.of(locals())
        return self.run(erasures.Erase(ids=[id]) if id else erasures.Erase(agent_id=agent_id, key=key))

    def erase_where(
        self,
        filter: FilterSpec | None = None,
        *,
        ids: Iterable[str] | None = None,
        session_id: str | None = None,
        dry_run: bool = False,
        keep_derived: bool = False,
    ) -> ErasureReceipt:
        """Erases each memory of which any version, deleted and expired ones too, fits `filter`, `ids` and `session_id`.

        A later version that has a source of its own is spared. So is all that was derived, with `keep_derived`.
        Returns a receipt as `erase` does; with `dry_run`, of what would go. A filter that fits all is InvalidInput.
        """
        return self.run(erasures.Erase.of(locals()))

    def erase_space(self, *, dry_run: bool = False) -> ErasureReceipt:
        """Erases every memory of this space. Returns a receipt as `erase` does; with `dry_run`, of what would go."""
        return self.run(erasures.Erase(everything=True, dry_run=dry_run))

    def erase_user(self, *, dry_run: bool = False) -> ErasureReceipt:
        """`erase_space` of this space and those below it (`alice/...`), with the tokens and consents for them."""
        return self.run(erasures.Erase(user=True, dry_run=dry_run))

    def redact(self, phrase: str, dry_run: bool = False) -> ErasureReceipt:
        """Puts `[redacted]` for a phrase, in any letter case, wherever this space holds it and in every version.

        Returns a receipt as `erase` does; with `dry_run`, of the memories that would change.
        """
        return self.run(erasures.Redact.of(locals()))

    def history(self, agent_id: str | None = None, key: str | None = None, *, id: str | None = None) -> list[Event]:
        """Returns the events of the memory at `agent_id` and `key`, or with this `id`, oldest first."""
        return self.run(reads.History(agent_id=agent_id, key=key, id=id, limit=None)).events

    def replay(self, *, agent_id: str | None = None, from_version: int = 0, after: int | str = 0) -> Iterator[Event]:
        """Yields the events past `after`, a position or a cursor, up to the present head.

        `agent_id` and `from_version` narrow them. Raises InvalidInput if the log has gone back past `after`.
        """
        agent_id, least = checks.optional_name(agent_id, "agent_id"), checks.check_count(from_version, "from_version")
        return self._follow(
            check_after(after),
            lambda event: event.version >= least and agent_id in (None, event.agent_id),
            to_head=True,
        )

    def subscribe(
        self, *, after: int | str | None = None, agent_ids: Iterable[str] | None = None, timeout: float | None = None
    ) -> Iterator[Event]:
        """Yields the events past `after` (by default, from now) as any process writes them.

        `agent_ids` narrows them. It ends when none has come for `timeout` seconds. It raises as `replay` does at the
        start, and gives a RewindWarning if the log goes back later.
        """
        agents = checks.check_names(agent_ids, "agent_ids")
        return self._follow(
            None if after is None else check_after(after),
            lambda event: agents is None or event.agent_id in agents,
            timeout=None if timeout is None else checks.check_number(timeout, "timeout"),
        )

    def diff(self, start: AsOf, end: AsOf | None = None) -> list[Change]:
        """Returns the memories that were added, changed or removed between two moments. `end` is now by default."""
        return self.run(reads.Diff.of(locals()))

    def head(self) -> int:
        """Returns the position of this space's last event, or 0."""
        return self.run(events.GetHead()).position

    def spaces(self, prefix: str | None = None) -> list[str]:
        """Returns the names of the spaces that have events, and that start with `prefix`."""
        return self.run(upkeep.ListSpaces(prefix="" if prefix is None else prefix, limit=None)).spaces

    def register_schema(self, name: str, schema: Any) -> int:
        """Logs a `MemorySchema`, a pydantic model or JSON Schema under `name`, and returns its revision.

        It binds the whole store, or through a tenant's token this space.
        """
        return self.run(upkeep.RegisterSchema(name=name, definition=schema))

    def sweep(self) -> int:
        """Logs an `expire` event for each memory whose time has passed, and counts them. They are absent either way."""
        return self.run(upkeep.Sweep())

    def reindex(self, *, rebuild: bool = False, progress: Progress | None = None) -> int:
        """Does now the indexing that the next search would do, or with `rebuild` all of it again.

        Returns how many memories are searchable. `progress` is called with how many are done, and that total. Raises
        BackendUnavailable if the embedder or the backend fails.
        """
        return self.run(upkeep.Reindex.of(locals()))

    def health(self) -> Health:
        """Returns the state of the log, the backend and the embedder. It reports a failure rather than raise it."""
        return self.run(upkeep.GetHealth())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} space={self.space_name!r}>"

    def _schema_name(self, schema: Any) -> Any:
        """A `MemorySchema` or a pydantic model stands for its name, and is registered if that name is new."""
        name = getattr(schema, "__name__", None) or getattr(schema, "name", None)
        if name is None or isinstance(schema, str):
            return schema
        definition, registered = to_json_schema(schema), self.run(upkeep.ListSchemas()).get(name)
        if registered is None:
            self.run(upkeep.RegisterSchema(name=name, definition=definition, replace=False))
        elif registered != definition:
            raise InvalidInput(f"Another schema is registered as {name!r}. Revise it with register_schema() first.")
        return name

    def _make_put(self, item: Mapping[str, Any]) -> Put:
        if isinstance(item, Mapping) and item.get("schema") is not None:
            item = {**item, "schema": self._schema_name(item["schema"])}
        return writes.put_from_item(item)

    def _commit_one(self, write: Write) -> Memory:
        for memory in self.run(writes.Commit.unchecked(writes=[write]))[0]:
            return memory
        raise NotFound("What this idempotency key first stored has been erased, and a retry does not bring it back.")

    def _follow(self, after: str | None, wanted: Callable[[Event], bool], **options: Any) -> Follower:
        wait_for_starts(self.engine, self.require_space())
        return Follower(self.engine, self.scope, after, wanted, **options)
