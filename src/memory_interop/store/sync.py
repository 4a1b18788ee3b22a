"""The verbs."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

from ..config import Default, load_settings
from ..engine.protocol import Progress
from ..model import checks
from ..model.blocks import PromptBlock, make_block
from ..model.cursors import check_after
from ..model.errors import InvalidInput, NotFound
from ..model.filters import FilterSpec
from ..model.messages import check_messages
from ..model.phrases import Phrase
from ..model.reads import Erasure, Search, check_order, make_block_search, make_erasure, make_search, make_selection
from ..model.results import Change, ErasureReceipt, Event, Health, Hits, Memory, Page
from ..model.schemas import to_json_schema
from ..model.times import AsOf, Clock, Duration, Time, check_as_of, check_ttl, optional_micros
from ..model.writes import (
    AddMessages,
    OnConflict,
    Put,
    Source,
    Stamp,
    Touch,
    Write,
    check_address,
    check_options,
    make_delete,
    make_put,
    put_from_item,
)
from .batch import Batch, commit, commit_in_chunks
from .follower import Follower, wait_for_starts
from .opening import open_engine
from .recorder import Recorder

if TYPE_CHECKING:
    from .aio import AsyncMemoryStore

_DEFAULT, _NATIVE = Default("default"), Default("native")
_UNSET: Any = object()


class MemoryStore:
    """A shared memory. It is safe to use from many threads, and its location from many processes."""

    def __init__(
        self,
        location: str | os.PathLike[str] | Any = None,
        *,
        space: str | None = _DEFAULT,
        backend: str | Any = _NATIVE,
        embedder: str | Any = _DEFAULT,
        token: str | None = None,
        clock: Clock | None = None,
        **backend_options: Any,
    ) -> None:
        chosen = {"location": location, "space": space, "backend": backend, "embedder": embedder, "token": token}
        settings = load_settings(chosen | backend_options)
        self._space = None if settings.space is None else checks.check_space(settings.space)
        self._also_read: tuple[str, ...] = ()
        self._stamp = Stamp()
        self._recorder: Recorder | None = None
        self._is_view = False
        self._engine = open_engine(settings, clock)

    def space(self, name: str, also_read: Iterable[str] | None = None) -> Self:
        """A view of another space. The `also_read` spaces join its `search` and `prompt_block`."""
        name = checks.check_space(name)
        others = map(checks.check_space, checks.check_names(also_read, "also_read") or ())
        return self._view(_space=name, _also_read=tuple(other for other in others if other != name))

    def acting_as(self, agent_id: str, run_id: str | None = None) -> Self:
        """A view whose writes carry that actor and run, and whose reads are recorded, for `memory_interop.audit`."""
        actor, run = checks.check_name(agent_id, "agent_id"), checks.optional_name(run_id, "run_id")
        stamp = self._stamp._replace(actor=actor, run_id=run)
        return self._view(_stamp=stamp, _recorder=Recorder(self._engine, actor, run))

    @property
    def aio(self) -> AsyncMemoryStore:
        """This store, with verbs to await."""
        from .aio import AsyncMemoryStore

        return AsyncMemoryStore._of(self)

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
        """Writes a new version. It keeps the previous `context`, `kind`, `schema` and `derived_from` unless given."""
        put = make_put(
            check_address(agent_id, key), value, context, schema=self._schema_name(schema), kind=kind, text=text,
            vector=vector, vector_model=vector_model, ttl=ttl, expires_at=expires_at, valid_from=valid_from,
            derived_from=derived_from, expected_version=expected_version, on_conflict=on_conflict,
            idempotency_key=idempotency_key, actor=actor,
        )  # fmt: skip
        return self._write_one(put)

    def put_many(self, items: Iterable[Mapping[str, Any]]) -> int:
        """Streams dicts of `put`'s arguments into the log, in atomic chunks. Returns how many it took.

        If one fails, the error says how many came before its chunk and are stored.
        """
        self._scope()
        return commit_in_chunks(items, self._make_put, self._write)

    def batch(self, *, idempotency_key: str | None = None) -> Batch:
        """`with store.batch() as b:` b's puts and deletes commit together, or not at all."""
        self._scope()
        return Batch(self._make_put, partial(self._write, idempotency_key=idempotency_key))

    def remember(self, /, text: str, *, agent_id: str = "default", **options: Any) -> Memory:
        """Stores a fact under a new key, with `put`'s options. If the agent has that text, it renews that memory."""
        if not checks.check_text(text, "The text").strip():
            raise InvalidInput("There is nothing to remember: the text is empty.")
        check_options(options)
        return self._write_one(self._make_put({**options, "agent_id": agent_id, "key": None, "value": text}))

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
        """Replaces a live memory's value, and keeps its context, its expiry and a message's date."""
        id = checks.check_name(memory_or_id.id if isinstance(memory_or_id, Memory) else memory_or_id, "The id")
        return self._write_one(
            make_put(
                id, value, text=text, expected_version=expected_version, actor=actor, idempotency_key=idempotency_key
            )
        )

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
        """Stores the messages that the session does not have yet, and returns those."""
        if mode not in ("transcript", "append"):
            raise InvalidInput(f"mode must be 'transcript' or 'append', not {checks.brief(mode)}.")
        add = AddMessages(
            check_messages(messages),
            checks.check_name(session_id, "session_id"),
            checks.check_name(agent_id, "agent_id"),
            mode,
            None if context is None else checks.check_object(context, "context"),
            check_ttl(ttl),
        )
        return self._write([add], idempotency_key)[0]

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
        """Makes a memory absent and leaves its history. Returns False if it was absent already."""
        delete = make_delete(agent_id, key, id, expected_version, actor)
        return bool(self._write([delete], idempotency_key)[0])

    def touch(
        self,
        agent_id: str | None = None,
        key: str | None = None,
        ttl: Duration | None = _UNSET,
        *,
        id: str | None = None,
    ) -> Memory:
        """Makes a live memory expire `ttl` from now, or never if that is None. It takes no version."""
        if ttl is _UNSET:
            raise InvalidInput("touch needs a ttl: seconds, a timedelta, or None to remove the expiry.")
        return self._write_one(Touch(check_address(agent_id, key, id), check_ttl(ttl)))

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
        """The current version. `as_of` asks what the store knew then, and `valid_at` what was true then."""
        address, moment = check_address(agent_id, key, id), check_as_of(as_of)
        memory = self._engine.get(self._scope(), address, moment, optional_micros(valid_at, "valid_at"), with_vector)
        if self._recorder and memory:
            self._recorder.record(self._scope(), "get", [memory], None, moment)
        return memory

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
        """The best matches by meaning and by keywords, best first. `tool_output=False` leaves out what tools said."""
        request = make_search(
            query, vector=vector, vector_model=vector_model, agent_ids=agent_ids, top_k=top_k, filter=filter,
            kinds=kinds, as_of=as_of, valid_at=valid_at, min_score=min_score, rerank=rerank, explain=explain,
            with_vector=with_vector, tool_output=tool_output,
        )  # fmt: skip
        if query is None and vector is None:
            raise InvalidInput("search needs a query or a vector. To list memories, use query().")
        hits = self._search(request)
        self._record_search("search", hits, request, hits.positions)
        return hits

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
        """Lists memories. A page's `cursor`, with the same filter, continues in the same order at the same moment."""
        page = self._engine.query(
            self._scope(),
            make_selection(filter, agent_ids, kinds, as_of),
            check_order(order_by),
            None if limit is None else checks.check_count(limit, "limit"),
            checks.check_count(offset, "offset"),
            None if cursor is None else checks.check_text(cursor, "cursor", checks.MAX_QUERY_BYTES),
        )
        if self._recorder:
            self._recorder.record(self._scope(), "query", page, filter, check_as_of(as_of))
        return page

    def count(
        self,
        filter: FilterSpec | None = None,
        *,
        agent_ids: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        as_of: AsOf | None = None,
    ) -> int:
        """How many memories `query` would list."""
        return self._engine.count(self._scope(), make_selection(filter, agent_ids, kinds, as_of))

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
        """Relevant memories as text to append after the history, with `search`'s options. With no query, the newest.

        `history` is the messages before the query, which say what "she" or "that" in it means. `exclude_session` names
        the conversation whose messages the model already has.
        """
        block, request = make_block(max_tokens, exclude_session, history), make_block_search(query, **options)
        shown = self._engine.prompt_block(dict.fromkeys(self._read_spaces(request), request), block)
        self._record_search("prompt_block", shown.memories, request, shown.positions)
        return shown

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
        """The lasting things that the user has said, and saved facts, as text for the start of a conversation.

        It leaves out all that comes from `exclude_session`, and so stays the same throughout that conversation.
        """
        block = make_block(max_tokens, exclude_session)
        request = make_block_search(filter=filter, agent_ids=agent_ids, kinds=kinds, as_of=as_of)
        shown = self._engine.profile(dict.fromkeys(self._read_spaces(request), request), block)
        self._record_search("profile", shown.memories, request, shown.positions)
        return shown

    def erase(self, agent_id: str | None = None, key: str | None = None, *, id: str | None = None) -> ErasureReceipt:
        """Removes a memory for good: every version, and all that was derived from it."""
        address = check_address(agent_id, key, id)
        erasure = Erasure(ids=(address,)) if isinstance(address, str) else Erasure(address=address)
        return self._engine.erase(self._scope(), erasure, self._stamp)

    def erase_where(
        self,
        filter: FilterSpec | None = None,
        *,
        ids: Iterable[str] | None = None,
        session_id: str | None = None,
        dry_run: bool = False,
        keep_derived: bool = False,
    ) -> ErasureReceipt:
        """Erases each memory of which any version, deleted and expired ones too, fits all that is given.

        A later version that has a source of its own is spared. So is all that was derived, with `keep_derived`.
        """
        erasure = make_erasure(filter, ids, session_id, dry_run, keep_derived)
        return self._engine.erase(self._scope(), erasure, self._stamp)

    def erase_space(self, *, dry_run: bool = False) -> ErasureReceipt:
        """Erases every memory of this space."""
        return self._engine.erase(self._scope(), Erasure(dry_run=bool(dry_run)), self._stamp)

    def erase_user(self, *, dry_run: bool = False) -> ErasureReceipt:
        """Erases this space, the spaces below it (`alice/...` for `alice`), and the tokens and consents for them."""
        return self._engine.erase(self._scope(), Erasure(dry_run=bool(dry_run), user=True), self._stamp)

    def redact(self, phrase: str, dry_run: bool = False) -> ErasureReceipt:
        """Puts `[redacted]` for a phrase, in any letter case, wherever this space holds it and in every version."""
        return self._engine.redact(self._scope(), Phrase(phrase), bool(dry_run), self._stamp)

    def history(self, agent_id: str | None = None, key: str | None = None, *, id: str | None = None) -> list[Event]:
        """A memory's events, oldest first."""
        return self._engine.history(self._scope(), check_address(agent_id, key, id))

    def replay(self, *, agent_id: str | None = None, from_version: int = 0, after: int | str = 0) -> Iterator[Event]:
        """The events past `after`, a position or a cursor, up to the present head."""
        agent_id, least = checks.optional_name(agent_id, "agent_id"), checks.check_count(from_version, "from_version")
        return Follower(
            self._engine,
            self._scope(),
            check_after(after),
            lambda event: event.version >= least and agent_id in (None, event.agent_id),
            to_head=True,
        )

    def subscribe(
        self, *, after: int | str | None = None, agent_ids: Iterable[str] | None = None, timeout: float | None = None
    ) -> Iterator[Event]:
        """The events past `after` (by default, from now), from any process, until none comes for `timeout` seconds."""
        agents = checks.check_names(agent_ids, "agent_ids")
        return Follower(
            self._engine,
            self._scope(),
            None if after is None else check_after(after),
            lambda event: agents is None or event.agent_id in agents,
            timeout=None if timeout is None else checks.check_number(timeout, "timeout"),
        )

    def diff(self, start: AsOf, end: AsOf | None = None) -> list[Change]:
        """The memories that were added, changed or removed between two moments. `end` is now by default."""
        first = check_as_of(start, "start")
        if first is None:
            raise InvalidInput("diff needs a start: a position or a time. Use 0 for the beginning.")
        return self._engine.diff(self._scope(), first, check_as_of(end, "end"))

    def head(self) -> int:
        """The position of this space's last event, or 0."""
        return self._engine.head(self._scope())

    def spaces(self, prefix: str | None = None) -> list[str]:
        """The names of the spaces that have events."""
        return self._engine.spaces(checks.check_name(prefix, "prefix") if prefix not in (None, "") else "")

    def register_schema(self, name: str, schema: Any) -> int:
        """Logs a `MemorySchema`, a pydantic model or JSON Schema, and returns its revision.

        It binds the whole store, or through a tenant's token this space.
        """
        name = checks.check_name(name, "The schema's name")
        return self._engine.register_schema(name, to_json_schema(schema), True, self._space)

    def sweep(self) -> int:
        """Logs an `expire` event for each memory whose time has passed. They are absent with or without it."""
        return self._engine.sweep(self._scope())

    def reindex(self, *, rebuild: bool = False, progress: Progress | None = None) -> int:
        """Does now the indexing that the next search would do, or with `rebuild` all of it again.

        Returns how many memories are searchable. `progress` is called with how many are done, and that total.
        """
        if not (progress is None or callable(progress)):
            raise InvalidInput(f"progress must be a function of (done, total), not {checks.brief(progress)}.")
        return self._engine.reindex(self._scope(), bool(rebuild), progress)

    def health(self) -> Health:
        """The state of the log, the backend and the embedder. It reports a failure rather than raise it."""
        return self._engine.health(self._space)

    def close(self) -> None:
        """Closes the store and its views. Closing a view or an adapter leaves the store open."""
        if not self._is_view:
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} space={self._space!r}>"

    def _view(self, **changes: Any) -> Self:
        view = copy.copy(self)
        vars(view).update(changes, _is_view=True)
        return view

    def _scope(self) -> str:
        if self._space is None:
            raise InvalidInput("This store was opened with space=None. Choose a space first: store.space('alice').")
        wait_for_starts(self._engine, self._space)
        return self._space

    def _schema_name(self, schema: Any) -> Any:
        """A `MemorySchema` or a pydantic model stands for its name, and is registered if that name is new."""
        name = getattr(schema, "__name__", None) or getattr(schema, "name", None)
        if name is None or isinstance(schema, str):
            return schema
        definition, registered = to_json_schema(schema), self._engine.schemas(self._space).get(name)
        if registered is None:
            self._engine.register_schema(checks.check_name(name, "The schema's name"), definition, False, self._space)
        elif registered != definition:
            raise InvalidInput(f"Another schema is registered as {name!r}. Revise it with register_schema() first.")
        return name

    def _make_put(self, item: Mapping[str, Any]) -> Put:
        if isinstance(item, Mapping) and item.get("schema") is not None:
            item = {**item, "schema": self._schema_name(item["schema"])}
        return put_from_item(item)

    def _write(self, writes: Sequence[Write], idempotency_key: str | None = None) -> list[list[Memory]]:
        key = checks.optional_name(idempotency_key, "idempotency_key")
        return commit(self._engine, self._scope(), self._stamp, writes, key)

    def _write_one(self, write: Write) -> Memory:
        for memory in self._write([write])[0]:
            return memory
        raise NotFound("What this idempotency key first stored has been erased, and a retry does not bring it back.")

    def _read_spaces(self, request: Search) -> tuple[str, ...]:
        if self._also_read and isinstance(request.selection.as_of, int):
            raise InvalidInput("A position belongs to one space, and this view reads several. Give as_of as a time.")
        return self._scope(), *self._also_read

    def _search(self, request: Search) -> Hits:
        results = [self._engine.search(space, request) for space in self._read_spaces(request)]
        return results[0] if len(results) == 1 else Hits._best(results, request.top_k)

    def _record_search(self, verb: str, shown: Sequence[Memory], request: Search, heads: Mapping[str, int]) -> None:
        if self._recorder:
            space = self._scope()
            self._recorder.record(space, verb, shown, request.query, request.selection.as_of, heads.get(space))
