"""Commands that draw facts and lessons from what happened, and that forget."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ...model.errors import InvalidInput, NotFound, StoreUnavailable
from ...model.times import position_or_time
from ..app import UNUSABLE, Run, command, report_pending
from ..arguments import AsOf, DryRun, TopK, seconds
from ..output import counted, excerpt, note, print_table

if TYPE_CHECKING:
    from ...learning import Causes, Distilled

_PANEL = "Learn and forget"

Llm = Annotated[str | None, typer.Option(help="litellm:MODEL, or an OpenAI-compatible URL#MODEL.")]
Agent = Annotated[str | None, typer.Option(help="Whose memory it is.")]
AllSpaces = Annotated[bool, typer.Option("--all-spaces", help="Every space, not one.")]


@command(panel=_PANEL)
def distill(
    run: Run,
    session: Annotated[str | None, typer.Argument(help="Default: every session with new turns.")] = None,
    llm: Llm = None,
    capture: Annotated[str | None, typer.Option(help="all, or explicit: only what a user asks to be saved.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, as a background worker.")] = False,
    turns: Annotated[int | None, typer.Option(help="With --watch: after this many turns. Default: 10.")] = None,
    idle: Annotated[str | None, typer.Option(help="With --watch: after this idle time. Default: 5m.")] = None,
    all_spaces: AllSpaces = False,
) -> None:
    """Turn new messages into facts, with a chat model."""
    from ... import learning

    if session is not None:
        if watch or all_spaces:
            raise InvalidInput("--watch and --all-spaces cover every session. Leave the session out.")
        if not run.store.query({"context.session_id": session}, kinds=["episodic"], limit=1):
            raise NotFound(f"The session {session!r} has no messages. Check its name, --location and --space.")
        result = learning.distill(run.store, session, llm=llm, capture=capture)
        _show_distilled(run, {(run.store.require_space(), session): result})
        return
    failures: list[Exception] = []

    def report(error: Exception) -> None:
        note(f"Error: {error}")
        failures[:] = [error]

    worker = learning.Distiller(
        run.store, llm=llm, every=turns, idle=seconds(idle), capture=capture, all_spaces=all_spaces, on_error=report
    )
    while watch:
        try:
            if results := worker.run_once():
                _show_distilled(run, results)
        except StoreUnavailable as error:
            report(error)
        time.sleep(1)
    results = worker.run_once(flush=True)
    if results or not failures:
        _show_distilled(run, results)
    if failures:
        raise typer.Exit(UNUSABLE)


@command(panel=_PANEL, makes_store=True)
def learn(
    run: Run,
    task: Annotated[str, typer.Argument(help="What the agent was asked to do.")],
    file: Annotated[Path, typer.Argument(help="The attempt: text, or a JSON list of steps. - reads a pipe.")],
    success: Annotated[bool | None, typer.Option("--success/--failure", help="Default: the model judges.")] = None,
    llm: Llm = None,
    agent: Agent = None,
) -> None:
    """Draw up to three lessons from an attempt at a task, with a chat model."""
    from ... import learning
    from ...transfer.documents import read_document

    text = sys.stdin.read() if str(file) == "-" else read_document(file)
    try:
        steps = json.loads(text)
    except (ValueError, RecursionError):
        steps = text
    result = learning.learn(run.store, task, steps, success, llm=llm, agent_id=agent)
    ending = f"{'judged ' * result.judged}{'success' if result.success else 'failure'}"
    lines = [f"- {lesson.value['title']}: {lesson.value['content']}" for lesson in result.lessons]
    run.show(result, "\n".join([f"{counted(len(lines), 'lesson')} from a {ending}.", *lines]))


@command(panel=_PANEL)
def lessons(
    run: Run, task: Annotated[str, typer.Argument(help="The task at hand.")], top_k: TopK = 3, as_of: AsOf = None
) -> None:
    """Recall the lessons from similar tasks, those that have fared best first."""
    from ... import learning

    found = learning.lessons(run.store, task, top_k=top_k, as_of=position_or_time(as_of))
    rows = ((f"{m.score:.2f}", m.successes, m.failures, excerpt(m.text, 400)) for m in found)
    run.show(found, lambda: print_table(("Score", "Won", "Lost", "Lesson"), rows, empty="No lesson fits that task."))


@command(panel=_PANEL, makes_store=True)
def record_outcome(
    run: Run,
    decision: Annotated[str, typer.Argument(help="What was done.")],
    outcome: Annotated[str, typer.Argument(help="What it led to, or kept from happening.")],
    relation: Annotated[str, typer.Option(help="caused, enabled or prevented.")] = "caused",
    agent: Agent = None,
) -> None:
    """Keep what a decision led to."""
    from ... import learning

    memory = learning.record_outcome(run.store, decision, outcome, cast(Any, relation), agent_id=agent)
    run.show(memory, f"Recorded at position {memory.position}, id {memory.id}")


@command(panel=_PANEL)
def why(
    run: Run, outcome: Annotated[str, typer.Argument(help="What happened.")], top_k: TopK = 5, as_of: AsOf = None
) -> None:
    """Find the decisions that caused, enabled or prevented a similar outcome."""
    from ... import learning

    _show_causes(run, learning.why(run.store, outcome, top_k=top_k, as_of=position_or_time(as_of)))


@command(panel=_PANEL)
def what_if(
    run: Run,
    action: Annotated[str, typer.Argument(help="What you might do.")],
    top_k: TopK = 5,
    as_of: AsOf = None,
) -> None:
    """Find what similar decisions have caused, enabled or prevented."""
    from ... import learning

    _show_causes(run, learning.what_if(run.store, action, top_k=top_k, as_of=position_or_time(as_of)))


@command(panel=_PANEL)
def sweep(
    run: Run,
    kind: Annotated[
        str | None, typer.Option(help="Apply one rule, to this kind or to reads, not the config's.")
    ] = None,
    max_age: Annotated[str | None, typer.Option(help="The time since the last write, such as 12h or 30d.")] = None,
    max_count: Annotated[int | None, typer.Option(help="Keep this many of the newest.")] = None,
    renew_on_use: Annotated[bool, typer.Option("--renew-on-use", help="A recorded read counts as a write.")] = False,
    erase: Annotated[bool, typer.Option("--erase", help="Erase for good.")] = False,
    with_derived: Annotated[
        bool, typer.Option("--with-derived", help="With --erase: also what was derived, such as messages' facts.")
    ] = False,
    all_spaces: AllSpaces = False,
    dry_run: DryRun = False,
) -> None:
    """Apply the retention rules, and log the expiry of what is overdue."""
    from ... import learning

    if kind is None and (max_age is not None or max_count is not None or renew_on_use or erase or with_derived):
        raise InvalidInput("Those options make a rule for one kind. Name it with --kind.")
    action: Any = "erase" if erase else "expire"
    options = seconds(max_age), max_count, "*", renew_on_use, action, with_derived
    rule = None if kind is None else learning.Retention(kind, *options)
    reports = learning.apply_retention(run.store, rule, all_spaces=all_spaces, dry_run=dry_run)
    rows = ((r.space, len(r.expired), len(r.erased), r.reads) for r in reports)
    run.show(reports, lambda: print_table(("Space", "Expired", "Erased", "Read records"), rows))
    if dry_run:
        note("Nothing was changed.")
    report_pending([place for report in reports for place in report.pending])


def _show_distilled(run: Run, results: "dict[tuple[str, str], Distilled]") -> None:
    lines = []
    for (space, session), result in results.items():
        busy = " Another worker has the rest." if result.busy else ""
        lines.append(f"{space} {session}: {counted(result.turns, 'turn')}, {len(result.skipped)} known already.{busy}")
        lines += [f"  added: {memory.text}" for memory in result.added]
        lines += [f"  superseded by: {memory.text}" for memory in result.superseded]
        lines += [f"  kept as history, since a later fact stands: {memory.text}" for memory in result.backfilled]
        for error in result.errors:
            note(f"Warning: a malformed answer was retried. {error}")
    data = [{"space": space, "session_id": session, **result.to_dict()} for (space, session), result in results.items()]
    run.show(data, "\n".join(lines) or "No session has new turns.")


def _show_causes(run: Run, causes: "Causes") -> None:
    rows = (
        (f"{hit.score:.2f}", f"{hit.value.get('decision')} [{hit.value['relation']}] {hit.value.get('outcome')}")
        for hit in (*causes.caused, *causes.enabled, *causes.prevented)
    )
    run.show(causes, lambda: print_table(("Score", "Record"), rows, empty="Nothing like that is recorded."))
