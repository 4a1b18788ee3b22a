"""What the embedders that run on this machine's CPU share: loading once, prefixes, pooling and threads."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...model.errors import BackendUnavailable
from ..arrays import Scores
from .model_files import RETRY_SECONDS, FolderModel, HubModel, Tokenizer, required_file, usable_cores
from .recipes import Recipe, read_recipe

Network = Callable[[list[int]], Any]
"""From a text's token ids to its vector, or to a row for each token."""

_MAX_THREADS = 8


class _Model(NamedTuple):
    tokenizer: Tokenizer
    network: Network
    recipe: Recipe

    def embed(self, prefix: str, text: str) -> Any:
        tokens = self.tokenizer.ids(prefix + text)
        output = self.network(tokens[:-1][: self.recipe.max_tokens - 1] + tokens[-1:])
        if output.ndim == 1:
            return output
        return self.recipe.pool(output, len(self.tokenizer.ids(prefix)) - 1 if prefix else 0)


@dataclass(eq=False)
class LocalEmbedder:
    """Embeds each text alone, so that its vector never depends on what it was batched with."""

    name: str
    source: HubModel | FolderModel
    weights: tuple[str, ...]  # file names, of which the first that exists is used
    open_network: Callable[[Path, Recipe], Network]
    recipe: Recipe | None = None  # by default it is read from the model's files
    variant: str = ""
    english_only: bool = False
    _model: _Model | None = field(default=None, init=False, repr=False)
    _failure: tuple[float, str] | None = field(default=None, init=False, repr=False)

    @property
    def window(self) -> int:
        tokenizer, _, recipe = self._load()
        longest = max(len(tokenizer.ids(prefix)) for prefix in {recipe.query_prefix, recipe.passage_prefix})
        return max(recipe.max_tokens - longest, 1)

    def count_tokens(self, text: str) -> int:
        return len(self._load().tokenizer.ids(text, special=False))

    def embed(self, texts: list[str]) -> Scores:
        return self._embed(self._load().recipe.passage_prefix, texts)

    def embed_queries(self, texts: list[str]) -> Scores:
        return self._embed(self._load().recipe.query_prefix, texts)

    def _embed(self, prefix: str, texts: list[str]) -> Scores:
        embed, threads = functools.partial(self._load().embed, prefix), min(len(texts), usable_cores(), _MAX_THREADS)
        if threads < 2:
            return np.array([embed(text) for text in texts])
        with ThreadPoolExecutor(threads) as pool:
            return np.array(list(pool.map(embed, texts)))

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    @property
    def is_at_hand(self) -> bool:
        """Whether it can be used without a download."""
        return self.is_loaded or self.source.has(*self.weights)

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Loads the model while the caller does other work. A failure is left for its first use to report."""
        try:
            with self._attempt():
                self._files()  # a download stays on this thread, where Ctrl+C ends it
            self._import_packages()
        except Exception:
            yield
        else:
            with _meanwhile(self._load):
                yield

    def _import_packages(self) -> None:
        """An import beside other Python code would wait for the interpreter's lock after each file that it reads."""
        import tokenizers  # noqa: F401

    def _load(self) -> _Model:
        if self._model is None:
            with self._attempt():
                self._model = _shared_model(*self._files(), self.open_network, self.name)
        return self._model

    def _files(self) -> tuple[Path, Path, Recipe]:
        tokenizer, weights = required_file(self.source, "tokenizer.json"), required_file(self.source, *self.weights)
        return tokenizer, weights, self.recipe or read_recipe(self.source)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        with _loading:
            if self._failure and time.monotonic() < self._failure[0]:
                raise BackendUnavailable(self._failure[1])
            try:
                yield
            except BackendUnavailable as error:
                self._failure = time.monotonic() + RETRY_SECONDS, str(error)
                raise


@functools.lru_cache(maxsize=2)
def _shared_model(
    tokenizer: Path, weights: Path, recipe: Recipe, open_network: Callable[[Path, Recipe], Network], name: str
) -> _Model:
    """Stores in one process share a model. `name` is part of the cache key, in case the files were replaced."""
    read_tokenizer = functools.cache(lambda: Tokenizer(tokenizer))
    with _meanwhile(read_tokenizer):
        network = open_network(weights, recipe)
    return _Model(read_tokenizer(), network, recipe)


@contextlib.contextmanager
def _meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Runs `work` on a thread that ends with the block. Call it again afterwards, for its result or its error."""

    def quietly() -> None:
        with contextlib.suppress(Exception):
            work()

    thread = threading.Thread(target=quietly, name="memory-interop-model")
    with contextlib.suppress(RuntimeError):  # no thread can start, as when the interpreter is ending
        thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()


_loading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)
