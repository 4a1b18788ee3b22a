"""The model input filter, which adds the profile and recall, and the hooks, which store the turn."""

import asyncio
import inspect
from contextvars import ContextVar
from typing import Any

from agents import Agent, ModelResponse, RunHooks, TResponseInputItem
from agents.run_config import CallModelData, CallModelInputFilter, ModelInputData
from agents.tool_context import ToolContext

from ...store.stores import MemoryStore
from ..common.runs import Run, Users, is_same_store, one_space, view_for
from ..common.turns import INSTRUCTIONS, Message, Turns, after_prompt, this_turn
from .runs import USER_EXAMPLE, Context, asked_in, said_in, session_holding, state_of

_found: ContextVar[str | None] = ContextVar("memory_interop.openai_agents.found", default=None)
"""The session that the filter chose for an unnamed conversation. The SDK calls the hooks right after the filter."""


class MemoryFilter:
    """`run` has the session that the caller named. `first` is the caller's own filter."""

    def __init__(
        self, store: MemoryStore, run: Run, users: Users, turns: Turns, first: CallModelInputFilter | None
    ) -> None:
        self.turns = turns
        self._store = store
        self._run = run
        self._users = users
        self._first = first

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        given = self._first(data) if self._first else data.model_data
        given = await given if inspect.isawaitable(given) else given
        items, (view, run) = list(given.input), self.locate(data.context)
        roles = [dict(item).get("role") for item in items]
        if not any(roles):
            return given  # the provider keeps the history, and has the notes from the turn's first step
        said, again = said_in(items), _is_step(items)
        session_id, found = run.session_id or session_holding(said, run.space), None
        if session_id is None and self.turns.saves:
            session_id = found = await asyncio.to_thread(self.turns.find_session, view, said, is_saved=again)
        _found.set(found)
        notes = await asyncio.to_thread(self.turns.notes, view, session_id, said, again=again)
        for place, text in notes.insertions(roles):
            items.insert(place, {"role": "user", "content": text})
        return ModelInputData(items, given.instructions)

    def locate(self, context: object) -> tuple[MemoryStore, Run]:
        run = self._run.of_user(self._users.space(USER_EXAMPLE, context))
        view = view_for(self._store, run)
        return view, run._replace(space=view.space_name)


class MemoryHooks(RunHooks[Any]):
    """`also` is the caller's own hooks. `is_guarded` says that the run's config has output guardrails."""

    def __init__(self, filter: MemoryFilter, also: RunHooks[Any] | None, is_guarded: bool) -> None:
        self._is_guarded = is_guarded
        self._filter = filter
        self._also = also or RunHooks[Any]()
        others = (name for name in dir(self) if name.startswith("on_") and name not in vars(MemoryHooks))
        vars(self).update({name: getattr(self._also, name) for name in others})

    async def on_llm_start(
        self, context: Context, agent: Agent[Any], system_prompt: str | None, input_items: list[TResponseInputItem]
    ) -> None:
        await asyncio.to_thread(self._start, context, input_items)
        await self._also.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: ModelResponse) -> None:
        # A guardrail judges the reply after the last hook, and what it rejects must not be recalled.
        if not (self._is_guarded or agent.output_guardrails):
            await asyncio.to_thread(self._capture, context, said_in(response.to_input_items()))
        await self._also.on_llm_end(context, agent, response)

    def _start(self, context: Context, items: list[TResponseInputItem]) -> None:
        state, (view, run) = state_of(context), self._filter.locate(context.context)
        one_space(run.space, state.run.space)
        if not self._stores(context):
            return
        said, again = said_in(items), _is_step(items)
        # A handoff may show the same prompt again, and a caller may use one context for a second run.
        is_new = not again and asked_in(said) != state.captured
        if state.run.session_id is None:
            found = run.session_id or _found.get() or self._filter.turns.find_session(view, said, is_saved=again)
            state.run = run._replace(session_id=found)
        if is_new:
            state.captured = asked_in(said)
            self._capture(context, list(this_turn(said)))

    def _capture(self, context: Context, said: list[Message]) -> None:
        if self._stores(context):
            view = self._filter.locate(context.context)[0]
            self._filter.turns.save(view, str(state_of(context).run.session_id), said)

    def _stores(self, context: Context) -> bool:
        kept = state_of(context).store
        is_kept = kept is not None and is_same_store(kept, self._filter.locate(context.context)[0])
        # When a tool runs an agent, a model wrote the prompt, so it is not stored as the user's.
        return not is_kept and not isinstance(context, ToolContext)


def run_of(context: Context, users: Users) -> Run:
    """For a tool: as `users`, the run's filter and its session name it. They must agree."""
    run = state_of(context).run
    filter = getattr(getattr(context, "run_config", None), "call_model_input_filter", None)
    if isinstance(filter, MemoryFilter):
        named = filter.locate(context.context)[1]
        run = Run(one_space(named.space, run.space), named.per_user, run.session_id or named.session_id)
    return run.of_user(users.space(USER_EXAMPLE, context.context))


def _is_step(items: list[Any]) -> bool:
    """Whether the model has already answered the user's last message, with a tool call for example."""
    roles = [item.get("role") for item in items]
    return any(role not in INSTRUCTIONS for role in roles[after_prompt(roles) :])
