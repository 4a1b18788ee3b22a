"""The embedder interface, and the functions through which every embedder is called."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ...model.checks import brief, check_name
from ...model.errors import BackendUnavailable, InvalidInput, missing_extra
from ...model.readable import without_blobs
from ...model.secrets import mask_secrets
from ...plugins import load_plugin, plugin_names
from ..arrays import Scores
from .vectors import unit as unit

MAX_PASSAGES = 8

_DEFAULT_WINDOW = 254
_MOST_CHARACTERS_A_TOKEN = 6
_SENTENCE_END = re.compile(r"(?<=[.!?\n])(?=\s)|(?<=[\u3002\uff01\uff1f])")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?")


class Embedder(Protocol):
    """Turns texts into vectors.

    It may also have `embed_queries(texts)`, if queries are embedded differently; `window` and `count_tokens(text)`,
    which limit a passage's length; `english_only`; and `variant`, which separates the vectors of one model under
    different options. See docs/embedders.md.
    """

    @property
    def name(self) -> str:
        """Identifies the model. Vectors are compared only with those made under the same name."""

    def embed(self, texts: list[str]) -> Any:
        """Returns one vector for each of `texts`, as an array or nested lists of finite floats, all of one width.

        The vectors need not be normalised. It may raise any exception, which callers get as `BackendUnavailable`.
        """


def open_embedder(choice: Any) -> Embedder | None:
    """Returns the embedder for a name, a model's folder or an `Embedder`, or None for "none".

    No model is loaded until its first use. Raises `InvalidInput` for an unknown choice, and `BackendUnavailable` if its
    extra is not installed.
    """
    if isinstance(choice, os.PathLike):
        choice = os.path.abspath(choice)
    if not isinstance(choice, str):
        if not callable(getattr(choice, "embed", None)):
            raise InvalidInput(f"embedder must be a name, or an object with .name and .embed(), not {brief(choice)}.")
        check_name(getattr(choice, "name", None), "The embedder's name")
        return choice  # type: ignore[no-any-return]
    if choice == "none":
        return None
    from .onnx import OnnxEmbedder

    if choice == "default":
        return OnnxEmbedder.default()
    if choice == "multilingual":
        from .multilingual import MultilingualEmbedder

        return MultilingualEmbedder()
    if os.path.isdir(os.path.expanduser(choice)):
        return OnnxEmbedder.from_folder(choice)
    provider, _, model = choice.partition(":")
    if model and provider in plugin_names("embedders"):
        try:
            return load_plugin("embedders", provider)(model)  # type: ignore[no-any-return]
        except ImportError as error:
            raise BackendUnavailable(missing_extra(f"The embedder {choice!r}", provider)) from error
    if _HUB_NAME.fullmatch(choice):
        return OnnxEmbedder.from_hub(choice)
    providers = "".join(f"'{name}:<model>', " for name in plugin_names("embedders"))
    raise InvalidInput(
        f"Unknown embedder {brief(choice)}. Use 'default', 'multilingual', 'none', {providers}a model's folder, "
        "or its name on the hub."
    )


def filing_name(embedder: Embedder) -> str:
    """The name that its vectors are stored under: its own, with its `variant` if it has one."""
    return f"{embedder.name} {variant}" if (variant := getattr(embedder, "variant", "")) else embedder.name


def embed_passages(embedder: Embedder, texts: Sequence[str]) -> list[Scores]:
    """For each text, a unit vector for each of its passages. Any failure is raised as `BackendUnavailable`."""
    return _embed(embedder, embedder.embed, texts)


def embed_whole(embedder: Embedder, text: str) -> Scores:
    """One unit vector for a stored text: the mean of its passages."""
    return _merged(embed_passages(embedder, [text])[0])


def embed_query(embedder: Embedder, text: str) -> Scores:
    """One unit vector for a query."""
    return _merged(_embed(embedder, getattr(embedder, "embed_queries", embedder.embed), [text])[0])


def _embed(embedder: Embedder, embed: Callable[[list[str]], Any], texts: Sequence[str]) -> list[Scores]:
    try:
        count = getattr(embedder, "count_tokens", _estimate_tokens)
        window = getattr(embedder, "window", _DEFAULT_WINDOW)
        # Mask before splitting, which could separate a secret from the label that identifies it.
        passages = [_sample(without_blobs(mask_secrets(text)), count, window) for text in texts]
        flat = [passage for parts in passages for passage in parts]
        vectors = np.asarray(embed(flat), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(flat) or not vectors.size or not np.isfinite(vectors).all():
            raise ValueError(f"it must return {len(flat)} rows of finite numbers, and gave the shape {vectors.shape}")
    except BackendUnavailable:
        raise
    except Exception as error:
        raise BackendUnavailable(f"The embedder {embedder.name!r} failed: {type(error).__name__}: {error}") from error
    return np.split(unit(vectors), np.cumsum([len(parts) for parts in passages])[:-1])


def _sample(text: str, count_tokens: Callable[[str], int], window: int) -> list[str]:
    """Up to `MAX_PASSAGES` passages, spread evenly over the text. Only a bounded part of it is tokenized."""
    size = window * _MOST_CHARACTERS_A_TOKEN
    if len(text) > size * MAX_PASSAGES:
        *starts, last = _spread(len(text) - size)
        firsts = [split(text[start : start + size], count_tokens, window)[0] for start in starts]
        return [*firsts, split(text[last:], count_tokens, window)[-1]]
    passages = split(text, count_tokens, window)
    return passages if len(passages) <= MAX_PASSAGES else [passages[place] for place in _spread(len(passages) - 1)]


def _spread(last: int) -> list[int]:
    return [step * last // (MAX_PASSAGES - 1) for step in range(MAX_PASSAGES)]


def _merged(passages: Scores) -> Scores:
    return passages[0] if len(passages) == 1 else unit(passages.mean(0))


def split(text: str, count_tokens: Callable[[str], int], window: int) -> list[str]:
    """Passages that fit the window, broken between sentences where they can be."""
    if len(text.encode()) <= window or count_tokens(text) <= window:
        return [text]
    passages: list[list[str]] = [[]]
    used, pending = 0, _SENTENCE_END.split(text)[::-1]
    while pending:
        piece = pending.pop()
        size = count_tokens(piece)
        if size > window and len(piece) > 1:
            middle = len(piece) // 2
            cut = piece.rfind(" ", middle // 2 + 1, middle + 1)
            cut = cut if cut > 0 else middle
            pending += [piece[cut:], piece[:cut]]
            continue
        if used + size > window:
            passages.append([])
            used = 0
        passages[-1].append(piece)
        used += size
    return [joined for pieces in passages if (joined := "".join(pieces).strip())] or [""]


def _estimate_tokens(text: str) -> int:
    return len(text.encode()) // 4 + 1
