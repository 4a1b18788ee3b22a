"""mem0, LangGraph's SqliteStore and Chroma, set up as their users would, on our embedder."""

import os
import sqlite3
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .corpus import Corpus
from .datasets import Conversation

os.environ.update(MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False", LANGSMITH_TRACING="false", DO_NOT_TRACK="1")


def spoken(message: dict[str, Any]) -> str:
    return f"{message.get('name') or message['role']}: {message['content']}"


class RememberingEmbedder:
    """Embeds each text once, as the scenarios share most of their messages. The vectors are the same."""

    def __init__(self, embedder: Any) -> None:
        self._embedder = embedder
        self._vectors: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._embedder, name)

    def embed(self, texts: list[str]) -> Any:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._embedder.embed(new), strict=True))
        return np.array([self._vectors[text] for text in texts])


class Mem0:
    """One conversation in mem0's hybrid search: local Qdrant, BM25 and spaCy, and no language model."""

    def __init__(self, conversation: Conversation, embedder: Any, folder: Path) -> None:
        folder = folder / f"mem0-{conversation.name}"
        os.environ["MEM0_DIR"] = str(folder.parent / "mem0")
        from fastembed.sparse.bm25 import Bm25
        from mem0 import Memory
        from mem0.utils.spacy_models import get_nlp_lemma
        from spacy.lang.en.stop_words import STOP_WORDS

        if get_nlp_lemma() is None:
            raise SystemExit("mem0 would run without spaCy's en_core_web_sm. Install it first.")
        folder.mkdir(parents=True, exist_ok=True)
        unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}}
        qdrant = {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self._memory = Memory.from_config(
            {
                "llm": unused,
                "embedder": unused,
                "vector_store": {"provider": "qdrant", "config": qdrant},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.embedding_model = _Mem0Embedder(embedder)
        # The same encoder that mem0 would download, which consists of a list of stop words.
        self._memory.vector_store._bm25_encoder = Bm25(
            "Qdrant/bm25", specific_model_path=str(folder), stopwords=STOP_WORDS
        )
        stored = self._memory.vector_store.client.count(self._memory.collection_name).count
        for message in conversation.messages[stored:]:
            self._memory.add(spoken(message), user_id="user", metadata={"message_id": message["id"]}, infer=False)

    def search(self, question: str, top_k: int = 10) -> list[str]:
        results = self._memory.search(question, filters={"user_id": "user"}, top_k=top_k)["results"]
        return [result["metadata"]["message_id"] for result in results]

    def close(self) -> None:
        self._memory.vector_store.client.close()


class _Mem0Embedder:
    def __init__(self, embedder: Any) -> None:
        self._embedder = embedder

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.embed_batch([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return self._embedder.embed(texts).tolist()


def langgraph_store(path: Path, embedder: Any = None) -> Any:
    """At its defaults. With an embedder it needs sqlite-vec, which not every interpreter's SQLite can load."""
    from langgraph.store.sqlite import SqliteStore

    driver: Any = sqlite3
    if embedder and not hasattr(sqlite3.Connection, "enable_load_extension"):
        import pysqlite3 as driver
    index = embedder and {"dims": 384, "embed": lambda texts: embedder.embed(list(texts)).tolist(), "fields": ["text"]}
    store = SqliteStore(driver.connect(str(path), check_same_thread=False, isolation_level=None), index=index)
    store.setup()
    return store


def chroma_collection(corpus: Corpus, size: int, folder: Path) -> Any:
    """The corpus's vectors and topics in an embedded Chroma, at its defaults. It is built once."""
    import chromadb

    client = chromadb.PersistentClient(folder / f"chroma-{size}", chromadb.Settings(anonymized_telemetry=False))
    collection = client.get_or_create_collection("messages", embedding_function=None)
    messages = islice(enumerate(corpus.messages()), collection.count(), size)
    while batch := list(islice(messages, 5000)):
        vectors = corpus.embed([spoken(message) for _, message in batch])
        collection.add([str(n) for n, _ in batch], vectors, [{"topic": message["topic"]} for _, message in batch])
    return collection
