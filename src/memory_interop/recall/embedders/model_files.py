"""Finds a local model's files, downloading them once, and reads its tokenizer."""

import contextlib
import errno
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...model.errors import BackendUnavailable

RETRY_SECONDS = 60
"""How long to wait before trying again to load a model that failed."""

_DISK_ERRORS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR, errno.ENOENT, errno.EEXIST)


class HubModel(NamedTuple):
    repository: str
    revision: str

    def __str__(self) -> str:
        return self.repository

    def file(self, *names: str) -> Path | None:
        """The path of the first of `names` that the model has, or None. A cached file needs no connection."""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import constants

        # Importing the client takes longer than loading the model, so a pinned file is first looked for directly.
        snapshot = Path(
            constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "snapshots", self.revision
        )
        return snapshot / names[0] if (snapshot / names[0]).exists() else self._download(names)

    def has(self, *names: str) -> bool:
        """Whether one of the files is on this machine."""
        from huggingface_hub import try_to_load_from_cache

        return any(
            isinstance(try_to_load_from_cache(self.repository, name, revision=self.revision), str) for name in names
        )

    def _download(self, names: Sequence[str]) -> Path | None:
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        for name in names:
            cached = try_to_load_from_cache(self.repository, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            if cached is not None:  # known not to exist
                continue
            try:
                # The download would retry for half a minute on an offline machine. This request fails fast.
                with contextlib.suppress(errors.EntryNotFoundError):  # the download notes that in the cache
                    get_hf_file_metadata(hf_hub_url(self.repository, name, revision=self.revision))
                return Path(hf_hub_download(self.repository, name, revision=self.revision))
            except Exception as error:
                if not _is_missing_file(error):
                    raise BackendUnavailable(
                        f"The model {self.repository} is not on this machine and could not be downloaded "
                        f"({type(error).__name__}). {_advice(error)}"
                    ) from error
        return None


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_missing_file(error: Exception) -> bool:
    """A mirror may answer a bare 404 where the hub says what is missing."""
    from huggingface_hub import errors

    return _status(error) == 404 and not isinstance(
        error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError
    )


def _advice(error: Exception) -> str:
    from huggingface_hub import constants

    if isinstance(error, ImportError):  # the HTTP client's, when a proxy's protocol needs another package
        return f"{error} For a SOCKS proxy: pip install socksio"
    if isinstance(error, OSError) and error.errno and error.errno in _DISK_ERRORS:
        return (
            f"Its cache, {constants.HF_HUB_CACHE}, cannot be written: {error.strerror}. "
            "Set HF_HOME to a folder that can be."
        )
    if _status(error) in (401, 403, 404):
        return f"{constants.ENDPOINT} has no such model or revision, or refuses it. Check the name, or set HF_TOKEN."
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set. Unset it once, or copy the model's cache from another machine."
    return f"Connect once to {constants.ENDPOINT}, set HF_ENDPOINT to a mirror, or copy its cache from another machine."


class FolderModel(NamedTuple):
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def file(self, *names: str) -> Path | None:
        return next((self.folder / name for name in names if (self.folder / name).is_file()), None)

    def has(self, *names: str) -> bool:
        return self.file(*names) is not None


def required_file(model: HubModel | FolderModel, *names: str) -> Path:
    path = model.file(*names)
    if path is None:
        raise BackendUnavailable(
            f"The model {model} has no {' or '.join(names)}. Choose one that does, or 'sentence-transformers:{model}'."
        )
    return path


class Tokenizer:
    """Gives token ids with no padding and no truncation.

    It supports both APIs of `tokenizers`: a plain install gets version 1, and LiteLLM requires an earlier one.
    """

    def __init__(self, path: Path) -> None:
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._encode = tokenizer.encode

    def ids(self, text: str, *, special: bool = True) -> list[int]:
        return self._encode(text, add_special_tokens=special).ids  # type: ignore[no-any-return]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report to Microsoft by default
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
