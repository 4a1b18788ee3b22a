"""The tools for outcomes, lessons and tracing. None calls a model: the client is one."""

from itertools import chain, zip_longest
from typing import Annotated, Literal, NotRequired, TypeVar, cast

from pydantic import Field
from typing_extensions import TypedDict

from ... import audit, learning
from ...adapters.common.recall import shortened
from ...learning.outcomes import RELATIONS, Relation
from ...learning.strategies import add_lesson
from ...model.errors import NotFound
from ...store.stores import MemoryStore
from ...store.views import unrecorded
from .arguments import Id
from .duplicates import home_of
from .results import Degraded, Omitted, Shown, Step, show, show_event, within_budget
from .scopes import Scope, Scopes
from .server import MemoryServer

WriteScope = Annotated[Scope | None, Field(description="workspace (the default, if there is one) or global.")]
TopK = Annotated[int, Field(ge=1, le=20, description="The most to return.")]

_TRACED = 25
_LONGEST_NAME = 100

T = TypeVar("T")


class _Omission(TypedDict):
    omitted: NotRequired[Omitted]


class Causes(_Omission):
    caused: list[Shown]
    enabled: list[Shown]
    prevented: Annotated[list[Shown], Field(description="Here the decision kept the outcome from happening.")]
    degraded: Degraded


class Lesson(Shown):
    successes: int
    failures: int


class Lessons(_Omission):
    lessons: list[Lesson]
    degraded: Degraded


class Noted(TypedDict):
    count: int


class Linked(Step):
    id: str
    link: Annotated[
        Literal["derived", "exposed"],
        Field(description="derived: declared by its writer. exposed: the writer had only been shown it."),
    ]
    depth: int


class Traced(TypedDict):
    sources: Annotated[list[Linked], Field(description="Where it came from, nearest first.")]
    shown_to: Annotated[list[str], Field(description="The agents that were shown it, or something that it affected.")]
    affected: Annotated[list[Linked], Field(description="What was written in its wake, in order.")]
    omitted: Annotated[int, Field(description="How many further sources, agents and affected writes there are.")]
    unrecorded: Annotated[list[str], Field(description="Where no reads were recorded, so that links may be missing.")]


def add_tools(server: MemoryServer) -> None:
    server.offer(record_outcome, "Record an outcome", "adds")
    server.offer(why, "Why did it happen", "reads")
    server.offer(what_if, "What if", "reads")
    server.offer(lessons, "Recall lessons", "reads")
    server.offer(record_lesson, "Record a lesson", "adds")
    server.offer(rate_lessons, "Rate lessons", "adds", idempotent=False)
    server.offer(trace, "Trace a memory", "reads")


def record_outcome(
    scopes: Scopes,
    decision: Annotated[str, Field(description="What was done.")],
    outcome: Annotated[str, Field(description="What it led to. With prevented: the thing that did not happen.")],
    relation: Annotated[Relation, Field(description="How the decision stands to the outcome.")] = "caused",
    scope: WriteScope = None,
) -> Shown:
    """Keep what a decision led to, as soon as you have seen the result, so that it outlasts this conversation."""
    store = _home(scopes, scope, decision=decision, outcome=outcome, relation=relation)
    return show(scopes, learning.record_outcome(store, decision, outcome, relation, agent_id=scopes.agent_id))


def why(scopes: Scopes, outcome: Annotated[str, Field(description="What happened.")], top_k: TopK = 5) -> Causes:
    """Find the decisions that caused, enabled or prevented a similar outcome before. Use it when something fails."""
    return _causes(scopes, learning.why(_everywhere(scopes), outcome, top_k=top_k))


def what_if(scopes: Scopes, action: Annotated[str, Field(description="What you might do.")], top_k: TopK = 5) -> Causes:
    """Find what similar decisions led to before. Use it ahead of a risky step."""
    return _causes(scopes, learning.what_if(_everywhere(scopes), action, top_k=top_k))


def lessons(scopes: Scopes, task: Annotated[str, Field(description="The task at hand.")], top_k: TopK = 3) -> Lessons:
    """Recall strategies from similar tasks, those that have fared best first. Use it before you start a task."""
    found = learning.lessons(_everywhere(scopes), task, top_k=top_k)
    shown: list[Lesson] = [{**show(scopes, m), "successes": m.successes, "failures": m.failures} for m in found]

    return within_budget(shown, lambda kept: Lessons(lessons=kept, degraded=found.degraded, **_omitted(shown, kept)))


def record_lesson(
    scopes: Scopes,
    task: Annotated[str, Field(description="The task that you attempted.")],
    success: Annotated[bool, Field(description="Whether the attempt succeeded.")],
    title: Annotated[str, Field(description="The strategy, in a few words.")],
    description: Annotated[str, Field(description="When it applies.")],
    content: Annotated[str, Field(description="What to do, general enough for a similar task.")],
    scope: WriteScope = None,
) -> Shown:
    """After a task, keep a strategy that worked or a way to avoid what went wrong."""
    drawn = {"title": title, "description": description, "content": content}
    store = _home(scopes, scope, title=title, content=content, task=task)
    return show(scopes, add_lesson(store, scopes.agent_id, task, drawn, success))


def rate_lessons(
    scopes: Scopes,
    ids: Annotated[list[str], Field(max_length=20, description="The lessons that you followed, from lessons.")],
    success: Annotated[bool, Field(description="Whether the task succeeded.")],
) -> Noted:
    """After a task, say how the lessons that you followed have fared. Those that help come first next time."""
    used = []
    for id in dict.fromkeys(ids):
        if (lesson := unrecorded(scopes.holder(id)).get(id=id)) is None:
            raise NotFound(f"The lesson {id} has been forgotten. Leave it out.")
        used.append(lesson)
    learning.record_use(scopes.writing(None), used, success, agent_id=scopes.agent_id)
    return Noted(count=len(used))


def trace(
    scopes: Scopes,
    id: Id,
    version: Annotated[int | None, Field(ge=1, description="Only this version. Default: every one.")] = None,
) -> Traced:
    """See where a memory came from, who was shown it and what they wrote afterwards. Use it when one proves wrong,
    to find what else needs correcting."""
    found = audit.trace(scopes.holder(id), id, version=version)
    spaces = {store.require_space() for store in scopes.reading(None)}
    sources, affected = (
        [step for step in steps if step.event.kind != "state" and step.event.space in spaces]
        for steps in (found.sources, found.affected)
    )
    before, after = ([_linked(step) for step in steps[:_TRACED]] for steps in (sources, affected))
    agents = list(dict.fromkeys(exposure.agent_id for exposure in found.shown_to))

    def result_of(kept: list[Linked]) -> Traced:
        return Traced(
            sources=_among(before, kept),
            shown_to=[shortened(agent, _LONGEST_NAME) for agent in agents[:_TRACED]],
            affected=_among(after, kept),
            omitted=len(sources) + len(affected) - len(kept) + len(agents[_TRACED:]),
            unrecorded=list(found.unrecorded[:_TRACED]),
        )

    return within_budget(_in_turn(before, after), result_of)


def _home(scopes: Scopes, scope: Scope | None, **fields: str) -> MemoryStore:
    return home_of(scopes, scope, {f"value.{name}": text.strip() for name, text in fields.items()}, ["procedural"])


def _linked(step: audit.Step) -> Linked:
    return {**show_event(step.event), "id": step.event.id, "link": step.link, "depth": step.depth}


def _everywhere(scopes: Scopes) -> MemoryStore:
    names = [store.require_space() for store in scopes.reading(None)]
    return scopes.store.space(names[0], also_read=names)


def _causes(scopes: Scopes, causes: learning.Causes) -> Causes:
    groups = {relation: [show(scopes, hit) for hit in getattr(causes, relation)] for relation in RELATIONS}
    shown = _in_turn(*groups.values())

    def result_of(kept: list[Shown]) -> Causes:
        found = {relation: _among(group, kept) for relation, group in groups.items()}
        return cast(Causes, {**found, "degraded": causes.degraded, **_omitted(shown, kept)})

    return within_budget(shown, result_of)


def _omitted(shown: list[T], kept: list[T]) -> _Omission:
    """The field `omitted`, or no field if all were kept."""
    return {"omitted": len(shown) - len(kept)} if len(kept) < len(shown) else {}


def _in_turn(*lists: list[T]) -> list[T]:
    """Interleaves them, so that a result that is cut short keeps the first of each."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def _among(items: list[T], kept: list[T]) -> list[T]:
    return [item for item in items if item in kept]
