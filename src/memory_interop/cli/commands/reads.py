"""Commands that read."""

import json
import sys
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from ...model.errors import MemoryInteropError
from ...model.results import Change, Event, Hit
from ...model.times import position_or_time
from ..app import Run, command
from ..arguments import Agents, AsOf, Filter, First, Key, Kinds, TopK, ValidAt, address, existing, json_option
from ..output import counted, is_terminal, moment, note, print_json, print_table, printable, progress_bar, summary

_PANEL = "Read"
_EVENT_HEADERS = ("Pos", "Recorded (UTC)", "Event", "Actor", "Key", "Ver", "Text")


@command(panel=_PANEL)
def search(
    run: Run,
    query: Annotated[str, typer.Argument(help="A question, or some words.")],
    top_k: TopK = 10,
    as_of: AsOf = None,
    valid_at: ValidAt = None,
    agents: Agents = None,
    kinds: Kinds = None,
    filter: Filter = None,
    min_score: Annotated[float | None, typer.Option(help="Leave out hits below this, from 0 to 1.")] = None,
    rerank: Annotated[bool, typer.Option("--rerank", help="Reorder the best hits with a cross-encoder.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each signal's share of a score.")] = False,
) -> None:
    """Find memories by meaning and by keywords."""
    find = partial(
        run.store.search, query, top_k=top_k, as_of=position_or_time(as_of), valid_at=valid_at, agent_ids=agents,
        kinds=kinds, filter=json_option(filter, "--filter"), min_score=min_score, rerank=rerank, explain=explain,
    )  # fmt: skip
    hits = find()
    # The background ends with this process, so a person at a terminal sees the backlog through.
    if hits.degraded and is_terminal() and sys.stderr.isatty() and not run.store.health()["degraded"]:
        with (
            suppress(KeyboardInterrupt, MemoryInteropError),
            progress_bar("Indexing (Ctrl+C searches now)") as progress,
        ):
            run.store.reindex(progress=progress)
        hits = find()
    headers = "Score", "Agent", "Key", "Date", "Text"
    run.show(hits, lambda: print_table(headers, map(_hit_row, hits), empty=_none_in(run, "hits")))


@command(panel=_PANEL)
def get(run: Run, first: First, key: Key = None, as_of: AsOf = None, valid_at: ValidAt = None) -> None:
    """Show one memory."""
    memory = existing(run.store.get(**address(first, key), as_of=position_or_time(as_of), valid_at=valid_at))
    fields = {name: item for name, item in memory.to_dict().items() if name == "value" or (item and name != "text")}
    texts = (item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in fields.values())
    run.show(memory, lambda: print_table(("", ""), zip(fields, texts, strict=True)))


@command("list", panel=_PANEL)
def list_memories(
    run: Run,
    filter: Filter = None,
    agents: Agents = None,
    kinds: Kinds = None,
    as_of: AsOf = None,
    order_by: Annotated[str, typer.Option(help="created, updated or key; '-' in front reverses.")] = "created",
    limit: Annotated[int | None, typer.Option(help="At most this many.")] = None,
    cursor: Annotated[str | None, typer.Option(help="Continue a limited listing.")] = None,
) -> None:
    """List memories."""
    page = run.store.query(
        json_option(filter, "--filter"), agent_ids=agents, kinds=kinds,
        as_of=position_or_time(as_of), order_by=order_by, limit=limit, cursor=cursor,
    )  # fmt: skip

    def for_people() -> None:
        shown = page if kinds else [memory for memory in page if memory.kind != "state"]
        rows = ((m.agent_id, m.key, m.version, m.valid_from.date(), summary(m)) for m in shown)
        print_table(("Agent", "Key", "Ver", "Date", "Text"), rows, empty="" if page else _none_in(run, "memories"))
        if hidden := len(page) - len(shown):
            note(f"Not shown: {counted(hidden, 'item')} of frameworks' own state. See them with --kind state.")

    run.show(page, for_people)
    if page.cursor:
        note(f"There are more: --cursor {page.cursor}")


@command(panel=_PANEL)
def spaces(run: Run, prefix: Annotated[str | None, typer.Argument(help="Only names that start so.")] = None) -> None:
    """List the spaces."""
    names = run.store.spaces(prefix)
    rows = ((run.store.space(name).head(), name) for name in names)
    run.show(names, lambda: print_table(("Events", "Space"), rows, empty="No spaces."))


@command(panel=_PANEL)
def history(run: Run, first: First, key: Key = None) -> None:
    """Show every change to one memory."""
    _show_events(run, existing(run.store.history(**address(first, key))))


@command(panel=_PANEL)
def log(
    run: Run,
    after: Annotated[int, typer.Option(help="Start past this position.")] = 0,
    agents: Agents = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as events come; JSON is one a line.")] = False,
) -> None:
    """Show the events of the space."""
    if not follow:
        _show_events(run, [event for event in run.store.replay(after=after) if not agents or event.agent_id in agents])
        return
    for event in run.store.subscribe(after=after, agent_ids=agents):
        if run.json:
            print_json(event, indent=None)
        else:
            typer.echo(printable("  ".join(map(str, _event_row(event)))))


@command(panel=_PANEL)
def diff(
    run: Run,
    start: Annotated[str, typer.Argument(help="A position or an ISO time.")],
    end: Annotated[str | None, typer.Argument(help="Likewise; now by default.")] = None,
) -> None:
    """Show what changed between two moments."""
    changes = run.store.diff(position_or_time(start) or 0, position_or_time(end))
    rows = ((change.type, change.memory.agent_id, change.memory.key, _both_sides(change)) for change in changes)
    run.show(changes, lambda: print_table(("Change", "Agent", "Key", "Text"), rows, empty="No changes."))


def _none_in(run: Run, what: str) -> str:
    space = run.store.require_space()
    hint = " For this folder's project, pass --space ." if run.store.spaces(f"{space}/") else ""
    return f"No {what} in the space {space!r}.{hint}"


def _both_sides(change: Change) -> str:
    return "\n".join(f"{sign} {summary(side)}" for sign, side in (("-", change.before), ("+", change.after)) if side)


def _hit_row(hit: Hit) -> tuple[object, ...]:
    shares = "  ".join(f"{name} {share:+.2f}" for name, share in (hit.explanation or {}).items())
    return f"{hit.score:.2f}", hit.agent_id, hit.key, hit.valid_from.date(), f"{summary(hit)}\n{shares}".rstrip()


def _event_row(event: Event) -> tuple[object, ...]:
    recorded = moment(event.recorded_at)
    return event.position, recorded, event.operation, event.actor, event.key or "", event.version, summary(event)


def _show_events(run: Run, events: list[Event]) -> None:
    run.show(events, lambda: print_table(_EVENT_HEADERS, map(_event_row, events), empty="No events."))
