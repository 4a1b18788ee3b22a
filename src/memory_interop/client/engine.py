"""The engine that asks a server. How each request travels follows from its `Operation`."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, cast

from ..config import Settings
from ..model.checks import check_number, to_json
from ..model.errors import DegradedWarning, InvalidInput, MemoryInteropError
from ..model.json_form import typed
from ..model.results import Event, Health, Hits, PartHealth
from ..requests.arguments import LARGEST_PAGE, MOST_ALSO_READ, Paged
from ..requests.base import R, Request, Scope
from ..requests.erasures import Erase, Redact
from ..requests.events import ImportEvents, ListEvents
from ..requests.reads import GetVersions, Search
from ..requests.upkeep import GetHealth, Reindex
from ..requests.writes import Commit
from .connection import Connection

Json = dict[str, Any]

_OPTIONS = {"timeout": 60.0, "retry_for": 15.0}  # seconds
_PART_BYTES = 4 * 1024 * 1024
_erasure_numbers = itertools.count(1)


class RemoteEngine:
    """The server's embedder, backend and clock apply."""

    log = None
    erasures_sent = 0  # changes with each erasure that this process sends, through any store

    def __init__(self, settings: Settings) -> None:
        options = settings.backend_options
        if settings.backend == "native" and (unknown := options.keys() - _OPTIONS.keys()):
            raise InvalidInput(f"Unknown option {min(unknown)!r}. A server's location takes: {', '.join(_OPTIONS)}.")
        timeout, retry_for = (check_number(options.get(name, default), name) for name, default in _OPTIONS.items())
        if timeout <= 0 or retry_for < 0:
            raise InvalidInput("timeout must be above zero, and retry_for at least zero. Both are in seconds.")
        self.connection = Connection(settings.location, settings.token, timeout, retry_for)
        self.location = self.connection.url
        self._was_degraded = False

    def run(self, scope: Scope, request: Request[R]) -> R:
        if not request.operation.route:
            raise InvalidInput("This works on a log, not through a server. Give the location that the server uses.")
        result: Any
        match request:
            case Commit():
                result = self._result(scope, request.with_retry_keys())
            case Search() if len(scope.also_read) > MOST_ALSO_READ:
                parts = [Scope(first, tuple(rest)) for first, *rest in _parts(scope.read_spaces, MOST_ALSO_READ)]
                result = Hits.best([self._result(part, request) for part in parts], request.top_k)
            case GetHealth():
                result = self._health(scope, request)
            case Erase() | Redact() | ImportEvents():
                try:
                    result = self._result(scope, request)
                finally:
                    RemoteEngine.erasures_sent = next(_erasure_numbers)
            case _:
                result = self._result(scope, request)
        if isinstance(request, Reindex) and request.progress:
            request.progress(result, result)
        return cast(R, result)

    def page_after(self, space: str, cursor: str) -> tuple[list[Event], str]:
        """`ListEvents` from a cursor, which the server checks in the same request. Also gives the page's own."""
        method, path = ListEvents.operation.route.split()
        answer = self.connection.ask(method, path, {"space": space, "after": cursor})
        return typed(list[Event], answer["events"]), answer["cursor"]

    def close(self) -> None:
        self.connection.close()

    def _result(self, scope: Scope, request: Request[Any]) -> Any:
        answer, *more = self._answers(scope, request)
        for part in more:  # lists are joined and counts added, and the last cursor stands
            answer = {name: item if name == "cursor" else answer[name] + item for name, item in part.items()}
        if "degraded" in answer and not isinstance(request, GetHealth):
            self._warn_once(answer["degraded"])
        operation = request.operation
        return typed(operation.result, answer[operation.answer] if operation.answer else answer)

    def _answers(self, scope: Scope, request: Request[Any]) -> Iterator[Json]:
        """One answer, or several for a request that is more than a server takes at once."""
        given = request.to_dict()
        if isinstance(request, Paged):
            left = request.limit
            while True:
                given["limit"] = LARGEST_PAGE if left is None else min(LARGEST_PAGE, left)
                yield (page := self._ask(scope, request, given))
                left = left and left - given["limit"]
                if page["cursor"] is None or left == 0:
                    return
                given = {name: item for name, item in given.items() if name != "offset"} | {"cursor": page["cursor"]}
        elif isinstance(request, ImportEvents | GetVersions) and given:
            for name in filter(given.__contains__, request.fields):
                yield from (self._ask(scope, request, {name: part}) for part in _parts(given[name], LARGEST_PAGE))
        else:
            yield self._ask(scope, request, given)

    def _ask(self, scope: Scope, request: Request[Any], given: Json) -> Json:
        operation = request.operation
        method, path = operation.route.split()
        fields = {name: item for name, item in given.items() if f"{{{name}}}" not in path}
        if operation.is_stamped:
            fields |= {name: item for name, item in scope.stamp._asdict().items() if item and name != "subject"}
        if operation.also_reads and scope.also_read:
            fields["also_read"] = scope.also_read
        space = {"space": scope.space} if scope.space and operation.space != "none" else {}
        wait = request.wait if isinstance(request, ListEvents) else 0
        answer: Json = self.connection.ask(
            method,
            path.format_map(given),
            space if operation.has_body else space | fields,
            fields if operation.has_body else None,
            repeatable=request.is_repeatable,
            extra_seconds=None if operation.is_slow else wait,
        )
        return answer

    def _health(self, scope: Scope, request: GetHealth) -> Health:
        try:
            return cast(Health, self._result(scope, request))
        except MemoryInteropError as error:
            log = PartHealth(name=self.location, ok=False, detail=str(error))
        unknown = PartHealth(name="unknown", ok=False, detail="The server did not say.")
        return Health(ok=False, degraded=True, lag=0, log=log, backend=unknown, embedder=unknown)

    def _warn_once(self, is_degraded: bool) -> None:
        was_degraded, self._was_degraded = self._was_degraded, is_degraded
        if is_degraded and not was_degraded:
            message = "Search is degraded on the server, and goes on with keywords and what else works. See health()."
            warnings.warn(message, DegradedWarning, stacklevel=6)


def _parts(items: Sequence[Any], most: int) -> Iterator[list[Any]]:
    """Parts that fit a request."""
    part, size = list[Any](), 0
    for item in items:
        length = len(to_json(item))
        if part and (len(part) == most or size + length > _PART_BYTES):
            yield part
            part, size = [], 0
        part.append(item)
        size += length
    yield part
