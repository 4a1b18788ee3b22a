"""What a folder or an archive holds that can be imported, and which project a file of notes belongs to."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..model.errors import InvalidInput
from .documents import SUFFIXES, read_document
from .formats.notes import PROJECT_FILES, project_folder
from .transcripts import should_be_transcript, transcript_file

_LINK = re.compile(r"\]\((?:\./)?([^()]+\.md)\)")
_CHAT_FILE = re.compile(r"conversations(?:-\d+)?\.json|memories\.json")
_CLIENT_FOLDERS = {".claude", ".codex", ".gemini"}


def visible_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def notes_among(folder: Path, files: Iterable[Path]) -> set[Path]:
    """In an agent's memory folder: MEMORY.md, what it links to, and the Markdown in a folder named memory."""
    markdown = [file for file in files if SUFFIXES[file.suffix.lower()] == "markdown"]
    top = folder.resolve().name
    if (index := folder / "MEMORY.md") not in markdown:
        return set()
    linked = {index, *(folder / unquote(link) for link in _LINK.findall(read_document(index)))}
    return {file for file in markdown if file in linked or "memory" in (top, *file.relative_to(folder).parts)}


def is_history(folder: Path) -> bool:
    """Whether it is where a coding agent keeps transcripts, and not a folder of documents that happens to have one."""
    if _CLIENT_FOLDERS.isdisjoint(folder.resolve().parts):
        documents = (file for file in visible_files(folder) if file.suffix.lower() in SUFFIXES)
        if any({"memory", "tool-results"}.isdisjoint(file.relative_to(folder).parts) for file in documents):
            return False
    return any(transcript_file(path) or should_be_transcript(path) for path in transcript_paths(folder))


def transcript_paths(folder: Path) -> Iterator[Path]:
    """A history.jsonl repeats the prompts of the transcripts beside it, and names no project."""
    for pattern in ("*.jsonl", "*.jsonl.zst", "session-*.json"):
        yield from (path for path in folder.rglob(pattern) if path.name != "history.jsonl" and path.is_file())


def own_notes_in(folder: Path) -> list[Path]:
    """The user's rules for all projects, if this is a client's own folder."""
    is_clients = folder.resolve().name in _CLIENT_FOLDERS
    return [file for file in sorted(folder.glob("*.md")) if is_clients and file.name.lower() in PROJECT_FILES]


def project_of_notes(file: Path) -> Path | None:
    """The folder that a CLAUDE.md or the like is for, or the one that a Claude Code memory folder was kept for."""
    for memory in file.resolve().parents:
        if memory.name == "memory" and memory.parent.parent.name == "projects":
            transcripts = filter(None, map(transcript_file, sorted(memory.parent.glob("*.jsonl"))))
            folders = (Path(first.folder) for each in transcripts if (first := each.first()) and first.folder)
            return next(folders, None) or _folder_named(memory.parent.name, Path(memory.anchor))
    return project_folder(file)


def _folder_named(name: str, folder: Path) -> Path | None:
    """Claude Code writes a path with a dash for each sign, so only the disk can tell which path it was."""
    if name == (own := re.sub(r"[^A-Za-z0-9]", "-", str(folder))):
        return folder
    if not name.startswith(own):
        return None
    try:
        inner = [each for each in folder.iterdir() if each.is_dir()]
    except OSError:
        return None
    return next(filter(None, (_folder_named(name, each) for each in inner)), None)


def is_chat_export(path: Path) -> bool:
    """ChatGPT's or Claude.ai's export, as it is downloaded or unpacked."""
    if path.is_dir():
        names = [file.name for file in path.iterdir()]
        has_documents = any(Path(name).suffix.lower() in SUFFIXES for name in names)
        return any(map(_CHAT_FILE.fullmatch, names)) and ("chat.html" in names or not has_documents)
    return zipfile.is_zipfile(path) and bool(_chat_members(path))


@contextmanager
def chat_files(path: Path) -> Iterator[list[Path]]:
    if path.is_dir():
        yield sorted(file for file in path.iterdir() if _CHAT_FILE.fullmatch(file.name))
        return
    with tempfile.TemporaryDirectory(prefix="memory-interop-") as folder, zipfile.ZipFile(path) as archive:
        for name, member in _chat_members(path).items():
            try:
                with archive.open(member) as packed, Path(folder, name).open("wb") as out:
                    shutil.copyfileobj(packed, out)
            except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
                raise InvalidInput(f"Cannot unpack {name} from {path.name}: {error}. Download it again.") from None
        yield sorted(Path(folder).iterdir())


def _chat_members(path: Path) -> dict[str, str]:
    with zipfile.ZipFile(path) as archive:
        members = map(PurePosixPath, archive.namelist())
        return {each.name: str(each) for each in members if _CHAT_FILE.fullmatch(each.name)}
