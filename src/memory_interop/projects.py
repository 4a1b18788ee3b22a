"""Which project a folder is in, and which spaces hold that project's memories."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from .model.checks import check_space

OPT_OUT = ".memory-interop-off"

# A URL, or scp's `user@host:path`. The user part may hold a token, so it is never kept.
_REMOTE = re.compile(r"[a-z+]+://(?:.*@)?([^/:]+)(?::\d*)?/(.+)|(?:[^/]*@)?([^/:\\]{2,}):(?!//)(.+)", re.IGNORECASE)
# What some hosts add to the address for only one of SSH and HTTPS.
_TRANSPORT = re.compile(r"^(?:www|ssh|altssh)\.(?=[^/]+\.)|(?<=azure\.com/)v3/|_git/")


class Project(NamedTuple):
    """`name` is the git remote, or else the folder. Memories under `other_names` are read, but none are added."""

    root: Path
    name: str
    other_names: tuple[str, ...] = ()

    def space(self, owner: str) -> str:
        return check_space(f"{owner}/{self.name}")

    def other_spaces(self, owner: str) -> list[str]:
        return [check_space(f"{owner}/{name}") for name in self.other_names]


def project_at(folder: Path, remote: str | None = None) -> Project:
    """Clones and worktrees of one remote are one project, and a submodule is part of the repository that holds it.

    The folder need not exist. `remote` is the address to go by if it is not in a repository on this machine.
    """
    if not (tops := list(_repositories(folder := folder.resolve()))):
        name = (remote and _remote_name(remote)) or _path_name(folder)
        return Project(folder, name, tuple({_path_name(folder)} - {name}))
    # A project had its path for a name before it got a remote.
    names = [name for top in reversed(tops) for name in (_name_of(top), _path_name(_main_checkout(top)))]
    name, *others = dict.fromkeys(names)
    return Project(tops[-1], name, tuple(others))


def has_opted_out(folder: Path) -> bool:
    """Whether coding agents' turns in this folder are to be neither kept nor given memories."""
    folder = folder.resolve()
    return any(
        os.path.exists(each / OPT_OUT) for each in (folder, *folder.parents, _main_checkout(project_at(folder).root))
    )


def _repositories(folder: Path) -> Iterator[Path]:
    """The folder's repository, and then each one that has it as a submodule."""
    inner = None
    for top in (folder, *folder.parents):
        # A repository of dotfiles in the home folder would make one project of everything.
        if top != Path.home() and os.path.exists(top / ".git"):
            if inner and inner.relative_to(top).as_posix() not in _settings(top / ".gitmodules", "path").values():
                return
            yield (inner := top)


def _name_of(top: Path, seen: tuple[Path, ...] = ()) -> str:
    urls = _settings(_git_folder(top) / "config", "url")
    remotes = [url for section, url in urls.items() if section.startswith("remote ")]
    if not (url := urls.get('remote "origin"') or next(iter(remotes), None)):
        return _path_name(_main_checkout(top))
    if name := _remote_name(url):
        return name
    source = (_main_checkout(top) / unquote(url.removeprefix("file://"))).resolve()
    source = source.parent if source.name == ".git" else source
    return _path_name(source) if source in seen else _name_of(source, (*seen, source))


def _remote_name(url: str) -> str | None:
    """`github.com/acme/shop`, however the address is spelled. None for a remote on this machine."""
    if not (found := _REMOTE.fullmatch(url.strip())) or url.startswith("file:"):
        return None
    host, path = filter(None, found.groups())
    return _TRANSPORT.sub("", f"{host}/{path.partition('?')[0].strip('/').removesuffix('.git')}".lower())


def _path_name(folder: Path) -> str:
    return folder.as_posix().lstrip("/")


def _main_checkout(top: Path) -> Path:
    git = _git_folder(top)
    if git.name == ".git":
        return git.parent
    return git if os.path.exists(git / "worktrees") else top


def _git_folder(top: Path) -> Path:
    """The folder that all worktrees share. A bare repository is its own."""
    git = top / ".git"
    if os.path.isfile(git):
        git = top / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if os.path.isfile(git / "commondir"):
        git /= os.fsdecode((git / "commondir").read_bytes()).strip()
    return git.resolve() if os.path.exists(git) else top


def _settings(file: Path, key: str) -> dict[str, str]:
    """A key's value in each section of a git config file. Git itself may not be on a client's PATH."""
    import configparser

    parser = configparser.RawConfigParser(strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";"))
    if os.path.isfile(file):
        parser.read_file(line.strip() for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    return {name: value.strip('"') for name, section in parser.items() if (value := section.get(key))}
