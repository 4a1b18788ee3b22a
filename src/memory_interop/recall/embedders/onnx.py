"""Sentence embeddings on the CPU, through ONNX Runtime."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...model.errors import BackendUnavailable, InvalidInput
from .local import LocalEmbedder
from .model_files import FolderModel, HubModel, import_onnxruntime, required_file
from .recipes import Recipe, read_recipe

DEFAULT_MODEL = HubModel("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")

_DEFAULT_WEIGHTS = ("onnx/model_quantized.onnx",)
_WEIGHTS = ("onnx/model.onnx", "model.onnx", *_DEFAULT_WEIGHTS, "model_quantized.onnx")
_INPUTS: dict[str, Callable[[Any], Any]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.arange(ids.size, dtype=np.int64)[None],
}


class OnnxEmbedder(LocalEmbedder):
    @classmethod
    def default(cls) -> Self:
        return cls(DEFAULT_MODEL.repository, DEFAULT_MODEL, _DEFAULT_WEIGHTS, _Session, Recipe(), english_only=True)

    @classmethod
    def from_hub(cls, name: str) -> Self:
        if name == DEFAULT_MODEL.repository:
            return cls.default()
        repository, _, revision = name.partition("@")
        source, is_default = HubModel(repository, revision or "main"), repository == DEFAULT_MODEL.repository
        # The recipe is not known before the download.
        return cls(name, source, _WEIGHTS, _Session, variant="its own recipe", english_only=is_default)

    @classmethod
    def from_folder(cls, folder: str) -> Self:
        source = FolderModel(Path(folder).expanduser().resolve())
        try:
            required_file(source, "tokenizer.json")
            with required_file(source, *_WEIGHTS).open("rb") as weights:
                # Name it by a hash of its weights, so that replacing the model changes the name.
                name = f"onnx:{hashlib.file_digest(weights, 'sha256').hexdigest()[:16]}"
            recipe = read_recipe(source)
        except (BackendUnavailable, OSError) as error:
            raise InvalidInput(str(error)) from None
        return cls(name, source, _WEIGHTS, _Session, recipe, variant="" if recipe == Recipe() else str(tuple(recipe)))

    def _import_packages(self) -> None:
        super()._import_packages()
        import_onnxruntime()


class _Session:
    def __init__(self, weights: Path, recipe: Recipe) -> None:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        # Texts are embedded in parallel instead. With no threads of its own, the model also survives a fork.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = runtime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        is_pooled = "sentence_embedding" in outputs
        self._output = ["sentence_embedding"] if is_pooled else outputs[:1]
        unknown = [name for name in self._inputs if name not in _INPUTS]
        if unknown or (recipe.has_dense_layer and not is_pooled):
            fault = f"needs the input {unknown[0]!r}" if unknown else "leaves out the model's dense layer"
            raise BackendUnavailable(f"{weights} {fault}. Use the embedder 'sentence-transformers:<model>'.")

    def __call__(self, tokens: list[int]) -> Any:
        ids = np.array([tokens], np.int64)
        return self._session.run(self._output, {name: _INPUTS[name](ids) for name in self._inputs})[0][0]
