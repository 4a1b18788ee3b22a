"""What distillation asks a model: which facts some messages hold, and how each relates to the known facts."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.readable import readable_text, speaker_of
from ..model.results import Memory
from ..recall.text.words import content_terms, exact_form, terms
from . import prompts
from .models import Model, object_of

MAX_CHARS = 8000  # of messages in one question

_MAX_FACTS = 100  # only against runaway output: a correct answer above the limit would fail on every retry
_MAX_FACT_CHARS = 500


class Fact(NamedTuple):
    text: str
    sources: list[Memory]


def extract(model: Model, messages: Sequence[Memory]) -> list[Fact]:
    """`messages` fit one question, unless there is only one, which is then read in pieces."""
    number = {"type": "integer", "minimum": 1, "maximum": len(messages)}
    fact = object_of(
        text={"type": "string", "minLength": 1, "maxLength": _MAX_FACT_CHARS},
        messages={"type": "array", "items": number, "minItems": 1, "maxItems": len(messages)},
    )
    schema = object_of(facts={"type": "array", "items": fact, "maxItems": _MAX_FACTS})
    facts: dict[str, Fact] = {}
    texts = [readable_text(message) for message in messages]
    for start in range(0, max(map(len, texts)), MAX_CHARS):
        lines = (
            f"{place}. [{m.valid_from.date()}] {_one_line(speaker_of(m) or m.agent_id)}: "
            + _one_line(texts[place - 1][start : start + MAX_CHARS])
            for place, m in enumerate(messages, 1)
        )
        for found in model.ask(prompts.EXTRACT, "\n".join(lines), schema)["facts"]:
            text, cited = found["text"].strip(), [messages[int(place) - 1] for place in found["messages"]]
            facts.setdefault(exact_form(text), Fact(text, _sources(text, cited, messages)))
    return list(facts.values())


def compare(model: Model, fact: Fact, known: Sequence[Memory]) -> tuple[str, Memory | None]:
    """The action, and the memory to supersede. The model names it by number, so it can reach only those it is shown."""
    if any(exact_form(memory.text) == exact_form(fact.text) for memory in known):
        return "skip", None
    if not known:
        return "add", None
    replaces = {f"supersede {place}": memory for place, memory in enumerate(known, 1)}
    schema = object_of(action={"type": "string", "enum": ["add", "skip", *replaces]})
    lines = (f"{place}. {_one_line(memory.text)}" for place, memory in enumerate(known, 1))
    question = "\n".join(["Known facts:", *lines, f"New fact: {_one_line(fact.text)}"])
    action = model.ask(prompts.COMPARE, question, schema)["action"]
    return action.split()[0], replaces.get(action)


def is_whole_fact(memory: Memory) -> bool:
    """Whether a sentence can replace it with nothing lost: no structured value, long note or secret."""
    is_sentence = memory.value == memory.text and memory.schema is None and len(memory.text) <= _MAX_FACT_CHARS
    return is_sentence and readable_text(memory) == memory.text


def _sources(text: str, cited: list[Memory], messages: Sequence[Memory]) -> list[Memory]:
    """Erasure follows these, and models cite badly: any message with a word that the cited ones lack counts too."""
    unexplained = set(content_terms(text)) - {term for message in cited for term in terms(message.text)}
    return [message for message in messages if message in cited or not unexplained.isdisjoint(terms(message.text))]


def _one_line(text: str) -> str:
    """So that a text cannot pose as another numbered line."""
    return " ".join(text.split())
