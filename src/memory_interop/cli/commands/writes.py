"""Commands that write."""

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
from ..app import FAILED, Run, command, report_pending
from ..arguments import DryRun, Filter, First, Key, Ttl, User, address, existing, json_option, json_or_text, seconds
from ..output import ask, counted, note, summary

_PANEL = "Write"
_PREVIEWED, _LOOKED_AT = 10, 100

Value = Annotated[str, typer.Argument(help="JSON, or else text.")]
AsText = Annotated[bool, typer.Option("--text", help="Store the value as text even if it reads as JSON.")]
Context = Annotated[str | None, typer.Option("--context", help="Metadata, as a JSON object.")]
Kind = Annotated[str | None, typer.Option(help="semantic, episodic, working, procedural, document or state.")]
ValidFrom = Annotated[str | None, typer.Option(help="Since when it is true: an ISO time.")]
ExpectedVersion = Annotated[int | None, typer.Option(help="Fail unless it is at this version (0: absent).")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Strict = Annotated[bool, typer.Option("--strict", help="Also exit with 1 for what PostgreSQL always keeps.")]


def _show_stored(run: Run, memory: Memory) -> None:
    where = f"version {memory.version}, position {memory.position}, id {memory.id}"
    run.show(memory, f"{memory.agent_id} {memory.key}: {where}")


@command(panel=_PANEL, makes_store=True)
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
    context, lifetime = json_option(metadata, "--context"), seconds(ttl)
    memory = run.store.remember(text, agent_id=agent, context=context, kind=kind, ttl=lifetime, valid_from=valid_from)
    _show_stored(run, memory)


@command(panel=_PANEL, makes_store=True)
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
    target = words[0] if len(words) == 2 else existing(run.store.get(words[0], words[1]))
    value = json_or_text(words[-1], as_text)
    _show_stored(run, run.store.correct(target, value, text=searched, expected_version=expected_version, actor=actor))


@command(panel=_PANEL)
def delete(run: Run, first: First, key: Key = None, expected_version: ExpectedVersion = None) -> None:
    """Make a memory absent. Its history stays; `erase` removes that too."""
    existing(run.store.delete(**address(first, key), expected_version=expected_version))
    run.show({"deleted": True}, "Deleted. Its history stays.")


@command(panel=_PANEL)
def erase(
    run: Run,
    first: Annotated[str | None, typer.Argument(metavar="[ID|AGENT]", help="A memory's id, or its agent.")] = None,
    key: Key = None,
    session: Annotated[str | None, typer.Option(help="Everything from this session.")] = None,
    filter: Filter = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole space.")] = False,
    user: User = False,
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
    if (preview.count or preview.trimmed or whole) and not yes:
        confirm("erase", "erased")
    # Erase only what the user confirmed, not what has come to match since. A whole space ignores the ids.
    receipt = erasure(False, ids if yes or ids else (*preview.ids, *preview.trimmed))
    if not (yes or ids):  # what the filter could not judge was not among those ids
        receipt = ErasureReceipt.of([receipt], (place for place in preview.pending if place.kind == "compacted"))
    _show_receipt(run, "Erased", receipt, strict)
    # After an earlier erasure, finding nothing is a successful repeat.
    space = store.require_space()
    spaces = [space, *(store.spaces(f"{space}/") if user else ())]
    if not receipt.count and not any(last_erasure(store.space(each)) for each in spaces):
        raise NotFound(f"Nothing was found to erase in the space {space!r}. Check --space and --location.")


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
    store, space = run.store, run.store.require_space()
    phrase = ask("The phrase: ") if phrase is None else phrase
    preview = store.redact(phrase, dry_run=True)
    _preview(store, preview, "changes {} in")
    if dry_run:
        run.show(preview, "Nothing was redacted.")
        return
    if not yes:
        confirm("redact", "redacted")
    receipt = store.redact(phrase)
    _show_receipt(run, "Redacted", receipt, strict)
    if not receipt.count and not last_erasure(store):
        raise NotFound(f"No memory in the space {space!r} holds the phrase. Check --space and --location.")


def _preview_user(store: MemoryStore, receipt: ErasureReceipt) -> None:
    held = store.run(GetHoldings())
    access = f"{counted(len(held.consents), 'consent')} and the grants of {counted(len(held.tokens), 'token')}"
    note(f"This erases {counted(receipt.count, 'memory')}, {access}, from the spaces:")
    for space in (store.require_space(), *held.workspaces):
        note(f"  {space}")


def _preview(store: MemoryStore, receipt: ErasureReceipt, does: str) -> None:
    found = f"This {does.format(counted(receipt.count, 'memory'))} the space {store.require_space()!r}."
    note(found if receipt.count or receipt.trimmed else "No memory matches.")
    latest = ([e for e in store.history(id=id) if e.operation == "put"][-1] for id in receipt.ids[:_LOOKED_AT])
    shown = list(islice((event for event in latest if event.kind != "state" or receipt.count == 1), _PREVIEWED))
    for event in shown:
        note(f"  {event.agent_id} {event.key}: {summary(event)}")
    if shown and receipt.count > len(shown):
        note(f"  and {receipt.count - len(shown):,} more")
    if receipt.trimmed:
        note(f"It takes the earlier versions of {counted(len(receipt.trimmed), 'memory')} too.")


def confirm(verb: str, participle: str) -> None:
    if ask(f"{verb.title()} for good? This cannot be undone. [y/N] ").lower() not in ("y", "yes"):
        note(f"Nothing was {participle}. Pass --yes to {verb} without being asked.")
        raise typer.Exit(FAILED)


def _show_receipt(run: Run, done: str, receipt: ErasureReceipt, strict: bool) -> None:
    trimmed = f", and the earlier versions of {len(receipt.trimmed):,}" if receipt.trimmed else ""
    run.show(receipt, f"{done} {counted(receipt.count, 'memory')}{trimmed}.")
    if receipt.count or receipt.trimmed:
        note("Backups, copies and exports that were made earlier are not reached.")
    report_pending(receipt.pending, strict=strict)
