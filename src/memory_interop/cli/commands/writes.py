"""Commands that write."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Annotated

import typer

from ...model.errors import InvalidInput, NotFound
from ...model.results import OF_A_USER, ErasureReceipt, Memory
from ...requests.erasures import GetHoldings
from ...store.stores import MemoryStore
from ...store.views import last_erasure
from ..app import FAILED, Run, command
from ..arguments import (
    NO_SUCH_MEMORY,
    ExpectedVersion,
    FilterOption,
    First,
    Key,
    Ttl,
    Yes,
    address,
    json_option,
    json_or_text,
    seconds,
)
from ..output import counted, note, printable, summary
from ..receipts import report_pending

_PANEL = "Write"
_PREVIEWED, _LOOKED_AT = 10, 100
_NOT_REACHED = "Backups, copies and exports that were made earlier are not reached."

Value = Annotated[str, typer.Argument(help="JSON, or else text.")]
AsText = Annotated[bool, typer.Option("--text", help="Store the value as text even if it reads as JSON.")]
Context = Annotated[str | None, typer.Option("--context", help="Metadata, as a JSON object.")]
Kind = Annotated[str | None, typer.Option(help="semantic, episodic, working, procedural, document or state.")]
ValidFrom = Annotated[str | None, typer.Option(help="Since when it is true: an ISO time.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")]
Strict = Annotated[bool, typer.Option("--strict", help="Also exit with 1 for what PostgreSQL always keeps.")]


def _show_stored(run: Run, memory: Memory) -> None:
    run.show(
        memory,
        printable(
            f"{memory.agent_id} {memory.key}: version {memory.version}, position {memory.position}, id {memory.id}"
        ),
    )


@command(panel=_PANEL)
def remember(
    run: Run,
    text: Annotated[str, typer.Argument(help="The fact.")],
    agent: Annotated[str, typer.Option(help="Whose memory it is.")] = "default",
    metadata: Context = None,
    kind: Kind = None,
    ttl: Ttl = None,
    valid_from: ValidFrom = None,
) -> None:
    """Store a fact, unless the agent has it already."""
    context = json_option(metadata, "--context")
    _show_stored(
        run,
        run.store.remember(text, agent_id=agent, context=context, kind=kind, ttl=seconds(ttl), valid_from=valid_from),
    )


@command(panel=_PANEL)
def put(
    run: Run,
    agent: Annotated[str, typer.Argument(help="Whose memory it is.")],
    key: Annotated[str, typer.Argument(help="Its name.")],
    value: Value,
    as_text: AsText = False,
    metadata: Context = None,
    kind: Kind = None,
    schema: Annotated[str | None, typer.Option(help="A registered schema that the value must fit.")] = None,
    ttl: Ttl = None,
    valid_from: ValidFrom = None,
    expected_version: ExpectedVersion = None,
) -> None:
    """Write a new version under a key."""
    memory = run.store.put(
        agent, key, json_or_text(value, as_text), json_option(metadata, "--context"),
        kind=kind, schema=schema, ttl=seconds(ttl), valid_from=valid_from, expected_version=expected_version,
    )  # fmt: skip
    _show_stored(run, memory)


@command(panel=_PANEL)
def correct(
    run: Run,
    words: Annotated[
        list[str], typer.Argument(metavar="ID VALUE | AGENT KEY VALUE", help="VALUE is JSON, or else text.")
    ],
    as_text: AsText = False,
    searched: Annotated[str | None, typer.Option("--search-text", help="What search reads, if not the value.")] = None,
    actor: Annotated[str | None, typer.Option(help="Who corrects it.")] = None,
    expected_version: ExpectedVersion = None,
) -> None:
    """Replace a memory's value. The old one stays in its history."""
    if len(words) not in (2, 3):
        raise InvalidInput("correct takes ID VALUE, or AGENT KEY VALUE. Quote a value that has spaces.")
    target = words[0] if len(words) == 2 else run.store.get(words[0], words[1])
    if target is None:
        raise NotFound(NO_SUCH_MEMORY)
    value = json_or_text(words[-1], as_text)
    _show_stored(run, run.store.correct(target, value, text=searched, expected_version=expected_version, actor=actor))


@command(panel=_PANEL)
def delete(run: Run, first: First, key: Key = None, expected_version: ExpectedVersion = None) -> None:
    """Make a memory absent. Its history stays; `erase` removes that too."""
    if not run.store.delete(**address(first, key), expected_version=expected_version):
        raise NotFound(NO_SUCH_MEMORY)
    run.show({"deleted": True}, "Deleted. Its history stays.")


@command(panel=_PANEL)
def erase(
    run: Run,
    first: Annotated[str | None, typer.Argument(metavar="[ID|AGENT]", help="A memory's id, or its agent.")] = None,
    key: Key = None,
    session: Annotated[str | None, typer.Option(help="Everything from this session.")] = None,
    filter: FilterOption = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole space.")] = False,
    user: Annotated[
        bool, typer.Option("--user", help="The space, the workspaces below it, and their tokens and consents.")
    ] = False,
    alone: Annotated[bool, typer.Option("--alone", help="With --all: what --user would add is meant to stay.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    strict: Strict = False,
) -> None:
    """Remove memories for good, with their history and all that was derived from them."""
    if sum([first is not None, session is not None or filter is not None, everything, user]) != 1:
        raise InvalidInput(
            "Say what to erase: one memory (ID, or AGENT KEY), --session and/or --filter, --all, or --user."
        )
    store, whole, spec = run.store, everything or user, json_option(filter, "--filter")
    ids = None if first is None else [event.id for event in store.history(**address(first, key))[:1]]

    def erasure(dry_run: bool, ids: Iterable[str] | None) -> ErasureReceipt:
        if not whole:
            return store.erase_where(spec, ids=ids, session_id=session, dry_run=dry_run)
        receipt = (store.erase_user if user else store.erase_space)(dry_run=dry_run)
        return replace(receipt, pending=tuple(p for p in receipt.pending if not (alone and p.kind in OF_A_USER)))

    preview = erasure(True, ids)
    if user:
        _preview_user(store, preview)
    else:
        _preview(store, preview, "erases {} from")
    if dry_run:
        run.show(preview, "Nothing was erased.")
        return
    if (preview.count or preview.trimmed or whole) and not yes and not _confirmed("Erase"):
        note("Nothing was erased. Pass --yes to erase without being asked.")
        raise typer.Exit(FAILED)
    # What was agreed to is what goes, not whatever has come to match since. A space goes whole, with its read records.
    receipt = erasure(False, ids if yes or ids else (*preview.ids, *preview.trimmed))
    trimmed = f", and the earlier versions of {len(receipt.trimmed):,}" if receipt.trimmed else ""
    run.show(receipt, f"Erased {counted(receipt.count, 'memory', 'memories')}{trimmed}.")
    if receipt.count or receipt.trimmed:
        note(_NOT_REACHED)
    report_pending(receipt.pending, strict=strict)
    # After an erasure, finding nothing is what a repeat should find.
    spaces = [store.require_space(), *(store.spaces(f"{store.require_space()}/") if user else ())]
    if not receipt.count and not any(last_erasure(store.space(space)) for space in spaces):
        raise NotFound(
            f"Nothing was found to erase in the space {store.require_space()!r}. Check --space and --location."
        )


@command(panel=_PANEL)
def redact(
    run: Run,
    phrase: Annotated[
        str | None,
        typer.Argument(help="In any letter case. If left out it is asked for, and stays out of the shell's history."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    strict: Strict = False,
) -> None:
    """Take a phrase out of every memory and version in a space, for good, and keep the rest."""
    store = run.store
    if phrase is None:
        typer.echo("The phrase: ", err=True, nl=False)
        phrase = sys.stdin.readline().strip()
    preview = store.redact(phrase, dry_run=True)
    _preview(store, preview, "changes {} in")
    if dry_run:
        run.show(preview, "Nothing was redacted.")
        return
    if not yes and not _confirmed("Redact"):
        note("Nothing was redacted. Pass --yes to redact without being asked.")
        raise typer.Exit(FAILED)
    receipt = store.redact(phrase)
    run.show(receipt, f"Redacted {counted(receipt.count, 'memory', 'memories')}.")
    if receipt.count:
        note(_NOT_REACHED)
    report_pending(receipt.pending, strict=strict)
    if not receipt.count and not last_erasure(store):
        raise NotFound(
            f"No memory in the space {store.require_space()!r} holds the phrase. Check --space and --location."
        )


def _preview_user(store: MemoryStore, receipt: ErasureReceipt) -> None:
    held = store.run(GetHoldings())
    access = f"{counted(len(held.consents), 'consent')} and the grants of {counted(len(held.tokens), 'token')}"
    note(f"This erases {counted(receipt.count, 'memory', 'memories')}, {access}, from the spaces:")
    for space in (store.require_space(), *held.workspaces):
        note(f"  {space}")


def _preview(store: MemoryStore, receipt: ErasureReceipt, does: str) -> None:
    found = does.format(counted(receipt.count, "memory", "memories"))
    note(
        f"This {found} the space {store.require_space()!r}."
        if receipt.count or receipt.trimmed
        else "No memory matches."
    )
    latest = ([e for e in store.history(id=id) if e.operation == "put"][-1] for id in receipt.ids[:_LOOKED_AT])
    shown = list(islice((event for event in latest if event.kind != "state" or receipt.count == 1), _PREVIEWED))
    for event in shown:
        note(f"  {event.agent_id} {event.key}: {summary(event)}")
    if shown and receipt.count > len(shown):
        note(f"  and {receipt.count - len(shown):,} more")
    if receipt.trimmed:
        note(f"It takes the earlier versions of {counted(len(receipt.trimmed), 'memory', 'memories')} too.")


def _confirmed(verb: str) -> bool:
    typer.echo(f"{verb} for good? This cannot be undone. [y/N] ", err=True, nl=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
