"""The engine that asks a server."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..config import Settings
from ..engine.protocol import Progress
from ..model.blocks import Block, PromptBlock
from ..model.checks import check_number, to_json
from ..model.errors import DegradedWarning, InvalidInput, MemoryInteropError
from ..model.phrases import Phrase
from ..model.read_records import Reading, Showing
from ..model.reads import Erasure, Search, Selection
from ..model.records import Address
from ..model.results import Change, ErasureReceipt, Event, Health, Hit, Hits, Holdings, Memory, Page, PartHealth
from ..model.times import to_micros
from ..model.writes import RETRY_KEY_PREFIX, Put, Stamp, Write
from . import bodies
from .connection import PAGE, Connection

_OPTIONS = {"timeout": 60.0, "retry_for": 15.0}  # seconds
_IMPORT_BYTES = 4 * 1024 * 1024


class RemoteEngine:
    """The server's embedder, backend and clock apply."""

    def __init__(self, settings: Settings) -> None:
        options = settings.backend_options
        if settings.backend == "native" and (unknown := options.keys() - _OPTIONS.keys()):
            raise InvalidInput(f"Unknown option {min(unknown)!r}. A server's location takes: {', '.join(_OPTIONS)}.")
        timeout, retry_for = (check_number(options.get(name, default), name) for name, default in _OPTIONS.items())
        if timeout <= 0 or retry_for < 0:
            raise InvalidInput("timeout must be above zero, and retry_for at least zero. Both are in seconds.")
        self.connection = Connection(settings.location, settings.token, timeout, retry_for)
        self._was_degraded = False

    def write(
        self, space: str, writes: Sequence[Write], stamp: Stamp, idempotency_key: str | None
    ) -> list[list[Memory]]:
        repeatable = True
        if idempotency_key is None and any(isinstance(write, Put) and write.idempotency_key for write in writes):
            # A request has one key or its writes have their own, and only a put can.
            writes = [
                replace(write, idempotency_key=write.idempotency_key or _new_key()) if isinstance(write, Put) else write
                for write in writes
            ]
            repeatable = all(isinstance(write, Put) for write in writes)
        elif idempotency_key is None:
            idempotency_key = _new_key()
        body = bodies.given(writes=list(map(bodies.write_of, writes)), idempotency_key=idempotency_key)
        answer = self._post("/batch", space, body | bodies.origin_of(stamp), repeatable=repeatable)
        return [list(map(Memory.from_dict, memories)) for memories in answer["results"]]

    def get(
        self, space: str, address: Address, as_of: int | datetime | None, valid_at: int | None, with_vector: bool
    ) -> Memory | None:
        when = bodies.given(as_of=bodies.moment_of(as_of), valid_at=bodies.time_of(valid_at))
        body = bodies.address_of(address) | when | {"with_vector": bool(with_vector)}
        return _optional_memory(self._post("/get", space, body)["memory"])

    def search(self, space: str, request: Search) -> Hits:
        answer = self._post("/search", space, bodies.search_of(request))
        return Hits(map(Hit.from_dict, answer["hits"]), degraded=self._degraded(answer), positions=answer["positions"])

    def prompt_block(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        space, request = next(iter(searches.items()))
        history = [turn._asdict() for turn in block.history]
        body = bodies.search_of(request) | bodies.block_of(searches, block) | {"history": history}
        return self._block(self._post("/prompt-block", space, body))

    def profile(self, searches: Mapping[str, Search], block: Block) -> PromptBlock:
        return self._block(self._post("/profile", next(iter(searches)), bodies.block_of(searches, block)))

    def similarities(self, space: str, query: str, texts: Sequence[str]) -> list[float] | None:
        cosines: list[float] | None = self._post("/similarities", space, {"query": query, "texts": texts})["cosines"]
        return cosines

    def query(
        self, space: str, selection: Selection, order_by: str, limit: int | None, offset: int, cursor: str | None
    ) -> Page:
        page, body = Page(), bodies.selection_of(selection) | {"order_by": order_by}
        while True:
            size = PAGE if limit is None else min(PAGE, limit - len(page))
            answer = self._post("/query", space, body | bodies.given(limit=size, offset=offset, cursor=cursor))
            page += map(Memory.from_dict, answer["memories"])
            page.cursor, cursor, offset = answer["cursor"], answer["cursor"], 0
            if cursor is None or len(page) == limit:
                return page

    def count(self, space: str, selection: Selection) -> int:
        return int(self._post("/count", space, bodies.selection_of(selection))["count"])

    def history(self, space: str, address: Address) -> list[Event]:
        events, after = self.history_page(space, address, 0, PAGE)
        while after is not None:
            page, after = self.history_page(space, address, after, PAGE)
            events += page
        return events

    def history_page(self, space: str, address: Address, after: int, limit: int) -> tuple[list[Event], int | None]:
        answer = self._post("/history", space, bodies.address_of(address) | {"limit": limit, "cursor": str(after)})
        return list(map(Event.from_dict, answer["events"])), answer["cursor"] and int(answer["cursor"])

    def events(self, space: str, after: int, wait: float) -> tuple[list[Event], int]:
        answer = self.connection.ask(
            "GET", "/events", {"space": space, "after": after, "wait": wait}, extra_seconds=wait
        )
        return list(map(Event.from_dict, answer["events"])), answer["position"]

    def head(self, space: str) -> int:
        return int(self._get("/head", space=space)["position"])

    def cursor(self, space: str, position: int | None) -> str:
        place = {} if position is None else {"position": position}
        return str(self._get("/cursor", space=space, **place)["cursor"])

    def last_erasure(self, space: str) -> int:
        return int(self._get("/head", space=space)["last_erasure"])

    def diff(self, space: str, start: int | datetime, end: int | datetime | None) -> list[Change]:
        changes = self._get("/changes", space=space, start=bodies.moment_of(start), end=bodies.moment_of(end))[
            "changes"
        ]
        return [Change(_optional_memory(change["before"]), _optional_memory(change["after"])) for change in changes]

    def spaces(self, prefix: str) -> list[str]:
        return list(self.connection.listed("/spaces", "spaces", {"prefix": prefix}))

    def spaces_after(self, prefix: str, after: str) -> Iterator[str]:
        return (space for space in self.spaces(prefix) if space > after)

    def erase(self, space: str, erasure: Erasure, stamp: Stamp) -> ErasureReceipt:
        # A second erasure would be harmless to what the first removed, but its receipt would count none of it.
        body = bodies.erasure_of(erasure) | bodies.origin_of(stamp)
        answer = self._post("/erasures", space, body, repeatable=erasure.dry_run, extra_seconds=None)
        return ErasureReceipt.from_dict(answer)

    def redact(self, space: str, phrase: Phrase, dry_run: bool, stamp: Stamp) -> ErasureReceipt:
        body = {"phrase": phrase.text, "dry_run": dry_run} | bodies.origin_of(stamp)
        return ErasureReceipt.from_dict(self._post("/redactions", space, body, repeatable=dry_run, extra_seconds=None))

    def holdings(self, space: str) -> Holdings:
        answer = self._get("/holdings", space=space)
        return Holdings._make(answer[name] for name in Holdings._fields)

    def sweep(self, space: str) -> int:
        return int(self._post("/sweep", space, None, extra_seconds=None)["count"])

    def register_schema(self, name: str, definition: dict[str, Any], replace: bool, space: str | None = None) -> int:
        body = {"name": name, "definition": definition, "replace": replace}
        return int(self.connection.ask("POST", "/schemas", {"space": space}, body)["revision"])

    def schemas(self, space: str | None = None) -> dict[str, dict[str, Any]]:
        return dict(self._get("/schemas", space=space)["schemas"])

    def reindex(self, space: str, rebuild: bool, progress: Progress | None) -> int:
        answer = self.connection.ask("POST", "/reindex", {"space": space, "rebuild": rebuild}, extra_seconds=None)
        if progress:
            progress(answer["count"], answer["count"])
        return int(answer["count"])

    def dump(self, space: str, after: int) -> list[dict[str, Any]]:
        return list(self._get("/export", space=space, after=after)["events"])

    def restore(self, space: str, events: Sequence[dict[str, Any]]) -> int:
        return sum(self._post("/import", space, {"events": part})["count"] for part in _in_parts(events))

    def versions(self, space: str, positions: Sequence[int]) -> list[Memory]:
        wanted = sorted(set(positions))
        parts = (wanted[start : start + PAGE] for start in range(0, len(wanted), PAGE))
        answers = (self._post("/versions", space, {"positions": part}) for part in parts)
        return [Memory.from_dict(memory) for answer in answers for memory in answer["memories"]]

    def position_at(self, space: str, as_of: int | datetime | None) -> tuple[int, int]:
        answer = self._get("/moment", space=space, as_of=bodies.moment_of(as_of))
        return answer["position"], to_micros(answer["time"], "The server's time")

    def record_read(self, space: str, showing: Showing) -> None:
        # Recording a read twice misleads less than failing the read.
        self._post("/reads", space, showing.to_dict())

    def reads(self, space: str, agent_id: str | None, memory_id: str | None, after: str) -> list[Reading]:
        answer = self._get("/reads", space=space, agent_id=agent_id, memory_id=memory_id, after=after)
        return list(map(Reading.from_dict, answer["reads"]))

    def restore_reads(self, space: str, records: Sequence[Reading]) -> int:
        parts = _in_parts([record.to_dict() for record in records])
        return sum(self._post("/import", space, {"reads": part})["count"] for part in parts)

    def drop_reads(self, space: str, before: int | None) -> int:
        parameters = {"space": space, "before": bodies.time_of(before)}
        return int(self.connection.ask("DELETE", "/reads", parameters, extra_seconds=None)["count"])

    def health(self, space: str | None) -> Health:
        try:
            return self._get("/health", space=space)  # type: ignore[no-any-return]
        except MemoryInteropError as error:
            log = PartHealth(name=self.connection.url, ok=False, detail=str(error))
        unknown = PartHealth(name="unknown", ok=False, detail="The server did not say.")
        return Health(ok=False, degraded=True, lag=0, log=log, backend=unknown, embedder=unknown)

    def close(self) -> None:
        self.connection.close()

    def _block(self, answer: dict[str, Any]) -> PromptBlock:
        return PromptBlock(
            answer["text"], map(Hit.from_dict, answer["memories"]), self._degraded(answer), answer["positions"]
        )

    def _degraded(self, answer: dict[str, Any]) -> bool:
        was_degraded, self._was_degraded = self._was_degraded, bool(answer["degraded"])
        if self._was_degraded and not was_degraded:
            message = "Search is degraded on the server, and goes on with keywords and what else works. See health()."
            warnings.warn(message, DegradedWarning, stacklevel=5)
        return bool(answer["degraded"])

    def _get(self, path: str, **parameters: Any) -> Any:
        return self.connection.ask("GET", path, parameters)

    def _post(self, path: str, space: str, body: Any, **options: Any) -> Any:
        return self.connection.ask("POST", path, {"space": space}, body, **options)


def _new_key() -> str:
    return RETRY_KEY_PREFIX + os.urandom(16).hex()


def _optional_memory(data: dict[str, Any] | None) -> Memory | None:
    return None if data is None else Memory.from_dict(data)


def _in_parts(items: Sequence[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Parts that fit a request."""
    part, size = list[dict[str, Any]](), 0
    for item in items:
        length = len(to_json(item))
        if part and size + length > _IMPORT_BYTES:
            yield part
            part, size = [], 0
        part.append(item)
        size += length
    yield part
