"""Adds this package's hooks and MCP server to a client's settings, finds them there, and takes them out again."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..transfer.lines import replacing
from .clients import Client
from .environment import VARIABLES, current_entry, entry_name, saved_entries, settings_file
from .hooks import SECONDS
from .settings_files import Place, SettingsFile, open_settings
from .state import own_folder

NAME = "memory-interop"

_TIMEOUT = 2 * SECONDS
_OUR_HOOK = re.compile(r"""memory[-_]interop(?:\.exe)?['"]? hook [\w-]+""")
# What an application has when it starts from the desktop.
_BARE = ("HOME", "PATH", "USER", "LOGNAME", "PYTHONPATH", "USERPROFILE", "SYSTEMROOT", "APPDATA", "LOCALAPPDATA")


class Setup:
    """One client's settings, the user's or those of the `project`. Nothing is written until `save`."""

    def __init__(self, client: Client, project: Path | None = None) -> None:
        self._client, self._project = client, project
        self._name, self._entries = entry_name(client.name, project), saved_entries()
        opened = cache(open_settings)  # hooks and servers may share a file
        self._hooks, self._servers = map(opened, self._paths())
        self._files = list(dict.fromkeys([self._hooks, self._servers]))
        self.notes: list[str] = []

    @property
    def changed(self) -> list[SettingsFile]:
        return [file for file in self._files if file.text != file.original]

    @property
    def commands(self) -> list[str]:
        """Those of our hooks."""
        return [hook["command"] for _, hook in self._our_hooks()]

    @property
    def has_plugin(self) -> bool:
        plugins = self._hooks.get(("enabledPlugins",))
        return isinstance(plugins, dict) and any(on for name, on in plugins.items() if name.startswith(f"{NAME}@"))

    def add(self, options: Mapping[str, str], *, with_server: bool = True) -> None:
        """`options` are the store's settings that were given to the command. They stay out of the client's files."""
        empty = self._entries.get(self._name, {}).get("empty")
        empty = [[file.path.name, *place] for file in self._files for place in _empty(file)] if empty is None else empty
        self._entries[self._name] = {**current_entry(options), "empty": empty}
        if self.has_plugin:
            self.notes.append("The plugin has the hooks and the server, so only the store's settings were kept.")
            return
        program = _program(is_shared=self._project is not None)
        if self._project and program != [NAME]:
            self.notes.append(f"{NAME} is not on the PATH, so the project's files have its path on this machine.")
        command = hook_command(self._client, program)
        self._remove_hooks(but=command)
        if self._client.name == "cursor" and self._hooks.get(("version",)) is None:
            self._hooks.add((), "version", 1)
            empty.append([self._hooks.path.name, "version"])
        present = {hook.get("event", place[1]) for place, hook in self._our_hooks()}
        for event, hook in hook_entries(self._client, command).items():
            if event not in present:
                self._hooks.add(self._hooks_place(event), None, hook)
        if self._hooks.get(("hooks", "enabled")) is False or self._hooks.get(("disableAllHooks",)):
            self.notes.append(
                f"Hooks are turned off in {self._hooks.path}. Nothing is captured until you turn them on."
            )
        if with_server:
            self._add_server(server_entry(self._client, program))

    def remove(self) -> None:
        self._remove_hooks()
        if _is_managed(self._servers.get(place := (self._servers_key(), NAME))):
            self._delete(self._servers, place)
        if (
            self._was_empty(self._hooks, ("version",))
            and self._hooks.get(("version",))
            and not self._hooks.get(("hooks",))
        ):
            self._hooks.delete(("version",))
        for file in self.changed:
            if re.fullmatch(r'\s*\{\s*("version": 1\s*)?\}\s*', file.text) and not self._was_empty(file, ()):
                file.text = ""
        self._entries.pop(self._name, None)
        if self.has_plugin:
            self.notes.append(f"The plugin is still on. Remove it with `claude plugin uninstall {NAME}`.")

    def save(self) -> None:
        for file in self.changed:
            if file.text:
                file.path.parent.mkdir(parents=True, exist_ok=True)
                _write(file.path, file.text, 0o666 if self._project else 0o600)
            else:
                file.path.unlink()
                if self._project and file.path.parent != self._project and not any(file.path.parent.iterdir()):
                    file.path.parent.rmdir()
        if self._entries:
            own_folder().mkdir(0o700, parents=True, exist_ok=True)
            _write(settings_file(), json.dumps(self._entries, indent=2), 0o600)
        else:
            settings_file().unlink(missing_ok=True)

    def bare_report(self) -> dict[str, Any] | str:
        """What `doctor` says in a process that has none of the shell's variables, or why it failed."""
        bare = {name: os.environ[name] for name in _BARE if name in os.environ} | {"HF_HUB_OFFLINE": "1"}
        command = [*_program(is_shared=False), "doctor", "--client", self._client.name, "--json"]
        done = subprocess.run(command, env=bare, cwd=self._project or Path.home(), capture_output=True, check=False)
        return json.loads(done.stdout) if done.stdout else done.stderr.decode(errors="replace").strip()

    def _paths(self) -> tuple[Path, Path]:
        client, project = self._client, self._project
        folder = project / client.folder if project else client.home
        hooks, servers = folder / client.hooks_file, folder / client.servers_file
        if client.name == "claude-code" and (project or not os.environ.get("CLAUDE_CONFIG_DIR")):
            servers = project / ".mcp.json" if project else Path.home() / client.servers_file
        return folder / "hooks.toml" if client.name == "codewhale" and project else hooks, servers

    def _hooks_place(self, event: str) -> Place:
        if self._client.name == "codewhale":
            return ("hooks",) if self._project else ("hooks", "hooks")
        return "hooks", event

    def _servers_key(self) -> str:
        if self._client.name == "codewhale" and self._servers.get(("mcpServers",)) is None:  # it refuses both at once
            return "servers"
        return "mcp_servers" if self._client.name == "codex" else "mcpServers"

    def _our_hooks(self) -> list[tuple[Place, dict[str, Any]]]:
        found = _walk(self._hooks.get(("hooks",)), ("hooks",))
        return [
            (at, each) for at, each in found if isinstance(each, dict) and _OUR_HOOK.search(str(each.get("command")))
        ]

    def _remove_hooks(self, but: str | None = None) -> None:
        for place, hook in reversed(self._our_hooks()):
            if hook["command"] != but:
                self._delete(self._hooks, place)

    def _add_server(self, entry: dict[str, Any]) -> None:
        servers = self._servers.get((key := self._servers_key(),))
        for name, server in servers.items() if isinstance(servers, dict) else ():
            if _is_managed(server) and name == NAME and server.get("command") != entry["command"]:
                self._servers.delete((key, name))
            elif name == NAME or re.search(r'memory[-_]interop(?:\.exe)?",.*"mcp"', json.dumps(server)):
                if not _is_managed(server):
                    advice = "To be sure that it opens the same store as the hooks, remove it and run this again."
                    self.notes.append(f"Your own MCP server {name!r} in {self._servers.path} stays. {advice}")
                return
        self._servers.add((key,), NAME, entry)

    def _delete(self, file: SettingsFile, place: Place) -> None:
        """With the lists and tables that are there only to hold it."""
        while (
            file.path.suffix == ".json"
            and len(place) > 1
            and len(file.get(place[:-1])) == 1
            and not self._was_empty(file, place[:-1])
        ):
            place = place[:-1]
        is_group = len(place) == 4 and place[-1] == "hooks"  # what else it has is a matcher
        file.delete(place[:-1] if is_group else place)

    def _was_empty(self, file: SettingsFile, place: Place) -> bool:
        return [file.path.name, *place] in self._entries.get(self._name, {}).get("empty", ())


def hook_command(client: Client, program: list[str]) -> str:
    words = [*program, "hook", client.name]
    if os.name == "nt":
        return subprocess.list2cmdline(word.replace("\\", "/") for word in words)
    # A version that has no hooks exits with 2, for which a client would drop the prompt.
    return f"{shlex.join(words)} || exit 0"


def hook_entries(client: Client, command: str) -> dict[str, dict[str, Any]]:
    """For each event, what goes into its list."""
    events = [name for name, (kind, _) in client.events.items() if kind != "start" or not client.briefs_with_prompt]
    if client.name == "codewhale":
        return {event: {"name": NAME, "event": event, "command": command, "timeout_secs": _TIMEOUT} for event in events}
    if client.name == "cursor":
        return {event: {"command": command, "timeout": _TIMEOUT} for event in events}
    timing = {"name": NAME, "timeout": 1000 * _TIMEOUT} if client.name == "gemini" else {"timeout": _TIMEOUT}
    return {event: {"hooks": [{"type": "command", "command": command, **timing}]} for event in events}


def server_entry(client: Client, program: list[str]) -> dict[str, Any]:
    folder = "${workspaceFolder}" if client.name == "cursor" else "."
    entry = {"command": program[0], "args": [*program[1:], "mcp", "--client", client.name, "--workspace", folder]}
    # Codex passes its hooks all variables, but a server only these.
    return entry | ({"env_vars": list(VARIABLES)} if client.name == "codex" else {})


def _program(*, is_shared: bool) -> list[str]:
    """A desktop application has another PATH, so the user's files get the full path. A project's must work for all."""
    on_path, own = shutil.which(NAME), shutil.which(NAME, path=os.path.dirname(sys.executable))
    if on_path and is_shared:
        return [NAME]
    if own and on_path and os.path.samefile(own, on_path):
        return [os.path.abspath(on_path)]
    return [own] if own else [sys.executable, "-m", "memory_interop"]


def _is_managed(server: Any) -> bool:
    return isinstance(server, dict) and "--client" in server.get("args", ())


def _walk(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    yield place, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _walk(item, (*place, key))


def _empty(file: SettingsFile) -> Iterator[Place]:
    """What `remove` must leave, though it is empty then."""
    data = file.data()
    yield from [()] if file.original.strip() else ()
    for key in data.keys() & {"hooks", "servers", "mcpServers", "mcp_servers"}:
        yield from (place for place, value in _walk(data[key], (key,)) if value in ({}, []))


def _write(path: Path, text: str, mode: int) -> None:
    kept = path.stat().st_mode if path.exists() else None
    with replacing(path, mode if kept is None else 0o600) as out:
        out.write(text)
    if kept is not None:
        path.chmod(kept)
