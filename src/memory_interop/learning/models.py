"""Chat models, and getting answers of a known shape from them."""

import inspect
import json
import logging
import os
import re
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from time import sleep, time
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from ..model.checks import brief, check_count, check_json
from ..model.errors import BackendUnavailable, InvalidInput, MemoryInteropError, missing_extra
from ..model.schemas import compile_schema
from ..model.secrets import mask_secrets
from ..recall.embedders.litellm import import_litellm
from ..recall.text.words import exact_form
from .settings import setting

Messages: TypeAlias = list[dict[str, str]]
Llm: TypeAlias = "str | OpenAICompatible | Metered | Callable[[Messages], str | Mapping[str, Any]]"
_Complete: TypeAlias = Callable[[Messages, dict[str, Any]], object]

logger = logging.getLogger("memory_interop.learning")

_THOUGHTS_START = re.compile(r"\s*(?:<think(?:ing)?>|\[THINK\])")
_THOUGHTS_END = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_BUSY = (429, 503, 529)
_RETRIES = 3
_LONGEST_PAUSE = 60.0
_TIMEOUT = 120.0
_ECHOED = 2000  # characters of a malformed answer that go back to the model


class MalformedOutput(BackendUnavailable):
    """A model gave no usable answer in any of its attempts. None of those answers was stored."""


class _Busy(BackendUnavailable):
    """The service is overloaded or rate-limited. `retry_after` is its Retry-After header, or empty."""

    def __init__(self, message: str, retry_after: str | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after or ""


@dataclass(frozen=True)
class OpenAICompatible:
    """A chat model behind an OpenAI-compatible API, for `llm=`.

    `url` is the part before `/chat/completions`. `api_key` defaults to MEMORY_INTEROP_LLM_API_KEY. `timeout` is in
    seconds. `options`, such as `temperature`, are added to each request's body. Raises `InvalidInput` unless `url` is
    an http or https URL with no credentials or query.
    """

    url: str
    model: str = "default"
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    timeout: float = _TIMEOUT
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and not (parts.username or parts.query)
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InvalidInput(
                "A model's URL must look like http://localhost:8080/v1, with no password or query in it. "
                "Put a key in MEMORY_INTEROP_LLM_API_KEY."
            )


class Metered(NamedTuple):
    """The configured model, for `llm=`. `spend` runs before each call to it, and may refuse the call by raising."""

    spend: Callable[[], None]


class Prompt(NamedTuple):
    """A system prompt with few-shot examples, each a question and its answer. Small models copy a bare template."""

    instructions: str
    examples: Sequence[tuple[str, dict[str, Any]]]


class Model:
    """A chat model that is asked up to `attempts` times for a valid answer. `errors` describes each invalid one."""

    def __init__(self, llm: "Llm | None", attempts: int) -> None:
        self._spend = llm.spend if isinstance(llm, Metered) else lambda: None
        self._complete = _open(setting("llm", None if isinstance(llm, Metered) else llm))
        self._attempts = check_count(attempts, "attempts", 1)
        self.errors: list[str] = []

    def ask(self, prompt: Prompt, question: str, schema: dict[str, Any]) -> dict[str, Any]:
        """Returns the model's answer to `question`, as an object that fits the JSON Schema `schema`.

        Raises `MalformedOutput` if no attempt gives one, and `BackendUnavailable` if the model fails.
        """
        asked = [{"role": "system", "content": prompt.instructions}]
        for example, answer in prompt.examples:
            asked += [{"role": "user", "content": example}, {"role": "assistant", "content": json.dumps(answer)}]
        messages = asked = [*asked, {"role": "user", "content": mask_secrets(question)}]
        for _ in range(self._attempts):
            self._spend()
            reply = self._reply(messages, schema)
            try:
                return _check_texts(_parse(reply, schema), prompt)
            except InvalidInput as error:
                problem = str(error)
            self.errors.append(problem)
            logger.warning("A model's answer was malformed, and is not stored.")  # the problem may quote a memory
            again = f"That cannot be used. {problem} Reply with only JSON that fits this schema: {json.dumps(schema)}"
            echoed = str(reply)[:_ECHOED].encode(errors="replace").decode() or "(nothing)"
            messages = [*asked, {"role": "assistant", "content": echoed}, {"role": "user", "content": again}]
        raise MalformedOutput(
            f"The model gave no well-formed answer in {self._attempts} attempts, and none of them was stored. "
            "Try again, or use a stronger model."
        )

    def _reply(self, messages: Messages, schema: dict[str, Any], retried: int = 0) -> object:
        try:
            return self._complete([dict(message) for message in messages], schema)
        except _Busy as busy:
            pause = _pause(busy.retry_after, retried)
            if retried == _RETRIES or pause > _LONGEST_PAUSE:
                advice = "It is busy, or its rate limit or quota is used up. Try again later."
                raise BackendUnavailable(f"{busy} {advice}") from None
            sleep(pause)
            return self._reply(messages, schema, retried + 1)
        except MemoryInteropError:
            raise
        except Exception as error:
            raise BackendUnavailable(f"The model failed: {type(error).__name__}: {error}") from error


def object_of(**properties: Any) -> dict[str, Any]:
    """The schema of an object that has all these properties."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def _open(llm: object) -> _Complete:
    if isinstance(llm, str) and "://" in llm:
        url, _, model = llm.partition("#")
        llm = OpenAICompatible(url, model or "default")
    if isinstance(llm, OpenAICompatible):
        return partial(_chat, llm)
    if isinstance(llm, str) and (name := llm.removeprefix("litellm:")):
        return _through_litellm(name)
    if inspect.iscoroutinefunction(llm):
        raise InvalidInput("llm is called on a thread, so it cannot be an async function. Wrap it in asyncio.run.")
    if callable(llm):
        return lambda messages, _: llm(messages)
    raise InvalidInput(
        f"This needs a chat model, not {brief(llm)}. Set llm (or MEMORY_INTEROP_LLM) to 'litellm:<model>', "
        "to a URL like 'http://localhost:8080/v1#<model>', or to a function from messages to text."
    )


def _chat(llm: OpenAICompatible, messages: Messages, schema: dict[str, Any] | None) -> object:
    """Sends one chat request and returns the content of its reply.

    `schema` is the JSON Schema that the reply should fit. If the server rejects it, the request is sent again
    without it. Raises `BackendUnavailable` if the server is unreachable, fails or sends no chat completion.
    """
    body = {"model": llm.model, "messages": messages, **llm.options}
    if schema is not None:
        body = {"response_format": _response_format(schema), **body}
    url = f"{llm.url.rstrip('/')}/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    if key := llm.api_key or os.environ.get("MEMORY_INTEROP_LLM_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key.strip()}")
    try:
        with urllib.request.urlopen(request, timeout=llm.timeout) as response:
            reply = response.read()
    except urllib.error.HTTPError as error:
        with error:
            detail = " ".join(error.read(300).decode(errors="replace").split())
        if error.code in (400, 422) and schema is not None:  # not every server supports structured output
            return _chat(llm, messages, None)
        said = f"The model at {llm.url} answered {error.code}: {detail}"
        if error.code in _BUSY:
            raise _Busy(said, error.headers.get("Retry-After")) from None
        advice = "Try again later." if error.code >= 500 else "Check the URL, the model's name and the key."
        raise BackendUnavailable(f"{said} {advice}") from None
    except OSError as error:
        raise BackendUnavailable(f"The model at {llm.url} cannot be reached ({error}). Start it.") from None
    try:
        return json.loads(reply)["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        raise BackendUnavailable(f"{llm.url} did not answer with a chat completion. Check the URL.") from None


def _through_litellm(model: str) -> _Complete:
    try:
        litellm = import_litellm()
    except ImportError as error:
        raise BackendUnavailable(missing_extra(f"The model {model!r}", "litellm")) from error

    def complete(messages: Messages, schema: dict[str, Any]) -> object:
        options = {"response_format": _response_format(schema), "drop_params": True, "timeout": _TIMEOUT}
        try:
            return litellm.completion(model=model, messages=messages, **options).choices[0].message.content
        except Exception as error:
            if getattr(error, "status_code", None) not in _BUSY:
                raise
            headers = getattr(error, "litellm_response_headers", None) or {}
            raise _Busy(f"The model failed: {error}", headers.get("retry-after")) from error

    return complete


def _pause(retry_after: str, retried: int) -> float:
    """The seconds that the service asks for, as a number or a date, or else a pause that doubles."""
    try:
        is_number = retry_after.replace(".", "", 1).isdecimal()
        return max(float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time(), 0)
    except ValueError:
        return 2.0**retried


def _response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def _parse(reply: object, schema: dict[str, Any]) -> dict[str, Any]:
    """Extracts and validates the JSON object, which may be in a code fence or follow the model's reasoning."""
    if isinstance(reply, list) and all(isinstance(part, Mapping) and "type" in part for part in reply):
        reply = "".join(str(part.get("text", "")) for part in reply if part["type"] in ("text", "output_text"))
    if isinstance(reply, str):
        reply, _ = _first_object(_after_thoughts(reply))
        if reply is None:
            raise InvalidInput("The answer is not a JSON object.")
    answer: dict[str, Any] = check_json(reply, "The answer")
    compile_schema("answer", schema)(answer)
    return answer


def _after_thoughts(reply: str) -> str:
    """Strips the reasoning, which may hold a draft answer. Some chat templates leave out its opening tag."""
    is_opened, end = _THOUGHTS_START.match(reply), _THOUGHTS_END.search(reply)
    if not end:
        return "" if is_opened else reply
    is_quoted = not is_opened and end.start() in _first_object(reply)[1]
    return reply if is_quoted else reply[end.end() :]


def _first_object(text: str) -> tuple[Any, range]:
    """The JSON value that starts at the first brace, and its span. None if that is not valid JSON."""
    try:
        found, end = json.JSONDecoder().raw_decode(text, start := text.index("{"))
    except (ValueError, RecursionError):
        return None, range(0)
    return found, range(start, end)


def _check_texts(answer: dict[str, Any], prompt: Prompt) -> dict[str, Any]:
    sentences = {exact_form(text) for _, shown in prompt.examples for text in _texts(shown) if text.endswith(".")}
    for text in map(exact_form, _texts(answer)):
        if not text:
            raise InvalidInput("The answer has a text that is empty.")
        if text in sentences:
            raise InvalidInput("The answer copies a sentence from the example. Use only the last question.")
    return answer


def _texts(item: Any) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, dict | list):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _texts(part)
