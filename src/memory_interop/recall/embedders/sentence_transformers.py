"""`sentence-transformers:<model>`: any model that the package loads, on the device that it picks."""

import hashlib
import os
import threading
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...model.checks import check_name
from ...model.errors import BackendUnavailable
from .model_files import RETRY_SECONDS
from .recipes import MAX_TOKENS, prefixes


class SentenceTransformersEmbedder:
    """`model` is a folder, or a name on the hub, which may end in `@revision`."""

    def __init__(self, model: str) -> None:
        if find_spec("sentence_transformers") is None:  # importing it takes seconds, so that waits for a search
            raise ModuleNotFoundError("No module named 'sentence_transformers'", name="sentence_transformers")
        self.name = f"sentence-transformers:{check_name(model, 'The model')}"
        folder = os.path.abspath(os.path.expanduser(model))
        if os.path.isdir(folder):
            self._source, self._revision, self.variant = folder, "", _contents(folder)
        else:
            self._source, _, self._revision = model.partition("@")
        self._lock = threading.RLock()  # its tokenizer cannot be shared between threads
        self._model: Any = None
        self._failure: tuple[float, str] | None = None

    @property
    def window(self) -> int:
        longest = max(map(self.count_tokens, self._prefixes()))
        return max(min(self._load().max_seq_length or MAX_TOKENS, MAX_TOKENS) - longest - 2, 1)

    def count_tokens(self, text: str) -> int:
        with self._lock:
            tokenizer = self._load().tokenizer
            options = {"verbose": False} if hasattr(tokenizer, "model_max_length") else {}  # static models' takes none
            return len(tokenizer.encode(text, add_special_tokens=False, **options))

    def embed(self, texts: list[str]) -> Any:
        with self._lock:
            return self._load().encode_document(texts, prompt=self._prefixes()[1], show_progress_bar=False)

    def embed_queries(self, texts: list[str]) -> Any:
        with self._lock:
            return self._load().encode_query(texts, prompt=self._prefixes()[0], show_progress_bar=False)

    def _prefixes(self) -> tuple[str, str]:
        model = self._load()
        return prefixes(os.path.basename(self._source), model.prompts, model.default_prompt_name)

    def _load(self) -> Any:
        with self._lock:
            if self._model is None and not (self._failure and time.monotonic() < self._failure[0]):
                os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
                from sentence_transformers import SentenceTransformer

                try:
                    self._model = SentenceTransformer(self._source, revision=self._revision or None)
                except Exception as error:
                    self._failure = time.monotonic() + RETRY_SECONDS, f"{self.name} could not be loaded: {error}"
            if self._model is None and self._failure:
                raise BackendUnavailable(self._failure[1])
            return self._model


def _contents(folder: str) -> str:
    """A hash of the model's files, so that replacing the model changes the embedder's variant."""
    digest = hashlib.sha256()
    for path in sorted(Path(folder).rglob("*")):
        if path.suffix in (".json", ".safetensors", ".bin"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
