"""A model's usage settings (pooling, prefixes and maximum length), read from its sentence-transformers files."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from ...model.errors import BackendUnavailable
from .model_files import FolderModel, HubModel

MAX_TOKENS = 256

_OLD_POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLINGS: dict[str, Any] = {
    "cls": lambda states, start: states[start],
    "max": lambda states, start: states[start:].max(0),
    "mean": lambda states, start: states[start:].mean(0),
    "mean_sqrt_len_tokens": lambda states, start: states[start:].sum(0) / (len(states) - start) ** 0.5,
    "weightedmean": lambda states, start: np.average(states[start:], 0, np.arange(start, len(states)) + 1),
    "lasttoken": lambda states, start: states[-1],
}
_SEARCHING = "Represent this sentence for searching relevant passages: "
# These families name their prefixes only in their model cards.
_FAMILIES = {
    r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"bge-(small|base|large)-en|mxbai-embed-large": (_SEARCHING, ""),
}


class Recipe(NamedTuple):
    query_prefix: str = ""
    passage_prefix: str = ""
    pooling: tuple[str, ...] = ("mean",)
    pools_prefix: bool = True
    max_tokens: int = MAX_TOKENS
    has_dense_layer: bool = False

    def pool(self, states: Any, prefix_tokens: int) -> Any:
        start = 0 if self.pools_prefix else min(prefix_tokens, len(states) - 1)
        return np.concatenate([_POOLINGS[mode](states, start) for mode in self.pooling])


def read_recipe(model: HubModel | FolderModel) -> Recipe:
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in _read(model, "modules.json")}
    pooling = _read(model, f"{modules.get('Pooling', '1_Pooling')}/config.json")
    modes = pooling.get("pooling_mode") or [mode for key, mode in _OLD_POOLING_KEYS.items() if pooling.get(key)]
    modes = (modes,) if isinstance(modes, str) else tuple(modes) or ("mean",)
    if unknown := set(modes) - set(_POOLINGS):
        raise BackendUnavailable(
            f"The model {model} pools by {unknown.pop()!r}, which is unknown here. Use 'sentence-transformers:{model}'."
        )
    settings = _read(model, "config_sentence_transformers.json")
    name = model.folder.name if isinstance(model, FolderModel) else model.repository
    return Recipe(
        *prefixes(name, settings.get("prompts"), settings.get("default_prompt_name")),
        pooling=modes,
        pools_prefix=pooling.get("include_prompt", True),
        max_tokens=min(
            MAX_TOKENS,
            _read(model, "sentence_bert_config.json").get("max_seq_length")
            or _read(model, "tokenizer_config.json").get("model_max_length")
            or MAX_TOKENS,
        ),
        has_dense_layer="Dense" in modules,
    )


def prefixes(name: str, prompts: dict[str, str] | None = None, default: str | None = None) -> tuple[str, str]:
    """For queries and for passages: the model's own prompts, or else those of its family."""

    def first(*names: str | None) -> str:
        return next((prompts[name] for name in names if prompts and name and prompts.get(name)), "")

    own = first("query", default), first("document", "passage", "corpus", default)
    known = (pair for family, pair in _FAMILIES.items() if re.search(family, name.lower()))
    return own if any(own) else next(known, own)


def _read(model: HubModel | FolderModel, name: str) -> Any:
    path = model.file(name)
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise BackendUnavailable(f"{path} is not valid JSON ({error}). Get the model's files again.") from error
