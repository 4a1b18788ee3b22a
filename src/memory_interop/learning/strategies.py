"""Strategies drawn from what worked and what did not, and recalled for similar tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.checks import MAX_FILTER_TERMS, brief, check_json, check_object
from ..model.errors import InvalidInput
from ..model.filters import FilterSpec
from ..model.json_form import JsonForm
from ..model.messages import message_text
from ..model.readable import TOOL_ROLES, is_tool_output, without_blobs
from ..model.results import Hit, Memory
from ..model.secrets import mask_secrets, mask_value
from ..model.texts import text_of
from ..model.times import AsOf
from ..recall.weights import MIN_RELEVANCE
from ..requests.reads import GetVersions
from ..requests.writes import Put
from ..store.pages import all_reads
from ..store.stores import AnyStore, MemoryStore, sync_store
from ..store.views import reads_by, unrecorded
from . import prompts
from .field_search import check_words, search_field
from .models import Llm, Model, object_of
from .outcomes import writer_of

Trajectory = str | Iterable[str | Mapping[str, Any] | Memory]

_MAX_LESSONS = 3
_MAX_CHARS = 12_000  # of a trajectory in a question
_TALLY_PREFIX = "lesson-uses/"

_LESSON = object_of(
    **{
        name: {"type": "string", "minLength": 1, "maxLength": length}
        for name, length in (("title", 120), ("description", 300), ("content", 800))
    }
)
_LESSONS = object_of(lessons={"type": "array", "items": _LESSON, "maxItems": _MAX_LESSONS})


@dataclass(frozen=True, slots=True)
class Lesson(Hit):
    """Its value has `title`, `description`, `content` and `task`. The counts are of later attempts that used it."""

    successes: int = 0
    failures: int = 0

    __hash__ = Memory.__hash__


class Lessons(list[Lesson]):
    """Lessons, best first. `degraded`: search went without its embedder or backend, and may have missed some."""

    def __init__(self, lessons: Iterable[Lesson] = (), *, degraded: bool = False) -> None:
        super().__init__(lessons)
        self.degraded = degraded


@dataclass(frozen=True, slots=True)
class Learned(JsonForm):
    """`judged`: the model decided `success`. `errors` describes each malformed answer that was retried."""

    success: bool
    judged: bool
    lessons: tuple[Memory, ...]
    errors: tuple[str, ...]


def learn(
    store: AnyStore,
    task: str,
    trajectory: Trajectory,
    success: bool | None = None,
    *,
    llm: "Llm | None" = None,
    used: Iterable[Memory] | None = None,
    agent_id: str | None = None,
    context: Mapping[str, Any] | None = None,
    attempts: int = 3,
) -> Learned:
    """Draws up to three lessons from an attempt at a task, and returns them with the verdict.

    `trajectory` is text, or a list of steps, messages or memories. `llm` and `attempts` are as for `distill`.

    Args:
        success: Whether the attempt succeeded. By default the model judges.
        used: The lessons that it followed, as for `record_use`. By default those that this run got for the task.
        agent_id: Whose the lessons are. By default the acting agent's.
        context: Added to each lesson's context.

    Raises:
        BackendUnavailable: The model failed. `MalformedOutput` if it gave no usable answer.
    """
    store = sync_store(store)
    task, agent = check_words(task, "The task"), writer_of(store, agent_id)
    steps = _check_steps(trajectory)
    known = None if success is None else _check_success(success)
    metadata = check_object({} if context is None else context, "context")
    applied = _shown_for(store, task) if used is None else _check_lessons(used)
    model, question = Model(llm, attempts), f"Task: {task}\n\nAttempt:\n{_render(steps)}"
    verdict = object_of(success={"type": "boolean"})
    outcome = model.ask(prompts.JUDGE, question, verdict)["success"] if known is None else known
    metadata |= {"success": outcome, "judged": known is None}
    sources = [step for step in steps if isinstance(step, Memory) and step.space == store.require_space()]
    drawn = model.ask(prompts.FROM_SUCCESS if outcome else prompts.FROM_FAILURE, question, _LESSONS)["lessons"]
    puts = [_lesson_put(agent, task, lesson, metadata, sources) for lesson in drawn]
    writes = [*puts, *_tallies(store, agent, applied, outcome)]
    stored = store.commit(writes)[: len(puts)] if writes else []
    return Learned(outcome, known is None, tuple(dict.fromkeys(memory for (memory,) in stored)), tuple(model.errors))


def lessons(
    store: AnyStore,
    task: str,
    *,
    top_k: int = 3,
    min_score: float = MIN_RELEVANCE,
    filter: FilterSpec | None = None,
    as_of: AsOf | None = None,
) -> Lessons:
    """Returns the lessons from similar tasks, ranked by that similarity and by how they have fared.

    `filter` and `as_of` are as for `search`. Raises InvalidInput if `task` is empty.

    Args:
        top_k: The most to return.
        min_score: The least similarity of the tasks, from 0 to 1.
    """
    store = sync_store(store)
    task = check_words(task, "The task")
    hits = search_field(store, "lesson", "task", task, top_k, min_score, filter=filter, as_of=as_of)
    uses, ranked = _uses(store, hits, as_of), []
    for hit in hits:
        won, lost = uses[hit.id]["successes"], uses[hit.id]["failures"]
        # From a third of the similarity for a lesson that always fails, to all of it; an untried one has two thirds.
        score = hit.score * (1 + 2 * (won + 1) / (won + lost + 2)) / 3
        ranked.append(replace(Lesson.of(hit, score), successes=won, failures=lost))
    best = Lessons(sorted(ranked, key=lambda lesson: -lesson.score)[:top_k], degraded=hits.degraded)
    store.record_read("lessons", best, task, as_of)
    return best


def record_use(store: AnyStore, used: Iterable[Memory], success: bool, *, agent_id: str | None = None) -> None:
    """Notes that an attempt which used these lessons succeeded or failed. It needs no model.

    `used` are lessons as `lessons` returned them; anything else is InvalidInput.

    Args:
        agent_id: Whose count it joins. By default the acting agent's.
    """
    store = sync_store(store)
    agent = writer_of(store, agent_id)
    if tallies := _tallies(store, agent, _check_lessons(used), _check_success(success)):
        store.commit(tallies)


def add_lesson(store: MemoryStore, agent: str, task: str, drawn: Mapping[str, str], success: bool) -> Memory:
    """For a caller that is a model itself, and has drawn the lesson."""
    context = {"success": success, "judged": False}
    return store.commit([_lesson_put(agent, check_words(task, "The task"), drawn, context, [])])[0][0]


def _lesson_put(agent: str, task: str, drawn: Mapping[str, str], context: dict[str, Any], sources: list[Memory]) -> Put:
    value = {name: check_words(drawn[name], f"The {name}") for name in _LESSON["required"]} | {"task": task}
    text = f"{value['title']}: {value['content']}\nFrom the task: {task}"
    context = context | {"type": "lesson"}
    return Put(agent_id=agent, value=value, context=context, kind="procedural", text=text, derived_from=sources)


def _tallies(store: MemoryStore, agent: str, used: Sequence[Memory], success: bool) -> list[Put]:
    """Each agent keeps its own count, so that `revert` can take one agent's back."""

    def add(current: Memory, incoming: Any) -> Any:
        return incoming | {name: current.value[name] + incoming[name] for name in ("successes", "failures")}

    def is_here(lesson: Memory) -> bool:
        return lesson.space == store.require_space()

    return [
        Put(
            agent_id=agent,
            key=_TALLY_PREFIX + lesson.id,
            value={"lesson": lesson.id, "successes": int(success), "failures": int(not success)},
            kind="state",
            derived_from=[lesson.id] * is_here(lesson),
            on_conflict=add,
        )
        for lesson in {lesson.id: lesson for lesson in used}.values()
        if not is_here(lesson) or unrecorded(store).get(id=lesson.id)
    ]


def _uses(store: MemoryStore, hits: Sequence[Hit], as_of: AsOf | None) -> dict[str, Counter[str]]:
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    ids, step = [hit.id for hit in hits], MAX_FILTER_TERMS // 2
    for space in {store.require_space(), *(hit.space for hit in hits)}:
        for start in range(0, len(ids), step):
            these = {"key_prefix": _TALLY_PREFIX, "value.lesson": {"$in": ids[start : start + step]}}
            for tally in store.space(space).query(these, kinds=["state"], as_of=as_of):
                uses[tally.value["lesson"]].update({name: tally.value[name] for name in ("successes", "failures")})
    return uses


def _shown_for(store: MemoryStore, task: str) -> list[Memory]:
    if store.reader is None or store.reader.run_id is None:
        return []
    agent, run_id, _ = store.reader
    readings = list(all_reads(store, agent_id=agent))
    if not any(reading.run_id == run_id for reading in readings):  # only the unsigned name has an index
        readings = list(reads_by(store, [agent]))
    return [
        lesson
        for reading in readings
        if (reading.run_id, reading.verb, reading.query) == (run_id, "lessons", task)
        for shown in reading.shown
        for lesson in store.space(shown.space).run(GetVersions(positions=[shown.position]))
    ]


def _check_success(success: object) -> bool:
    if not isinstance(success, bool):
        raise InvalidInput(f"success must be True or False, not {brief(success)}.")
    return success


def _check_lessons(used: object) -> list[Memory]:
    given: list[Any] = list(used) if isinstance(used, Iterable) else [used]
    if not all(isinstance(lesson, Memory) and lesson.context.get("type") == "lesson" for lesson in given):
        raise InvalidInput("used takes lessons, as lessons() returns them.")
    return given


def _check_steps(trajectory: object) -> list[Any]:
    is_one = isinstance(trajectory, str | Mapping) or not isinstance(trajectory, Iterable)
    given: Any = [trajectory] if is_one else trajectory
    steps = [step if isinstance(step, Memory) else check_json(step, "A step of the trajectory") for step in given]
    if not _render(steps).strip():
        raise InvalidInput("The trajectory is empty. Give the attempt as text, steps, messages or memories.")
    return steps


def _render(steps: Sequence[Any]) -> str:
    """A long attempt keeps its start, and more of its end, where the result is."""
    # Masked first, since a cut could part a secret from its name.
    text = without_blobs(mask_secrets("\n".join(map(_step_text, steps))))
    if len(text) <= _MAX_CHARS:
        return text
    return f"{text[: _MAX_CHARS // 3]}\n[the middle is left out]\n{text[-2 * _MAX_CHARS // 3 :]}"


def _step_text(step: Any) -> str:
    if isinstance(step, Memory) and "role" in step.context:
        return _message_text(step.context, step.value if isinstance(step.value, list | dict) else step.text)
    if isinstance(step, Memory):
        return step.text
    if isinstance(step, dict) and "role" in step:
        return _message_text(step, step.get("content"))
    return text_of(mask_value(step))


def _message_text(fields: Mapping[str, Any], content: Any) -> str:
    """Tools' results belong to an attempt, but under the tool's name, whatever message carried them."""
    speaker, lines = str(fields.get("name") or fields["role"]), []
    for part in content if isinstance(content, list) else [content]:
        is_tools = is_tool_output(part, fields)
        if said := message_text(part) or (text_of(mask_value(part)) if is_tools else ""):
            lines.append(f"{'tool' if is_tools and fields['role'] not in TOOL_ROLES else speaker}: {said}")
    if calls := text_of(mask_value(fields.get("tool_calls"))):
        lines.append(f"{speaker}: {calls}")
    return "\n".join(lines)
