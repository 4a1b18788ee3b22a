"""Every verb, for a long time, with the real embedder: memory, threads and file handles stay flat.

An index has a row for every version, so a space costs memory for as long as it grows. Here, as with a service's users,
a few spaces are in use at a time and new ones take their place, and the cache's bound is what must hold.
"""

import asyncio
import contextlib
import gc
import os
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice, pairwise

from memory_interop import MemoryStore, NotFound, VersionConflict
from memory_interop.testing import FakeBackend
from memory_interop.transfer import verify_store
from tests.stress.children import run, say
from tests.stress.effort import SEED, effort
from tests.stress.stores import opened, resources, sentence

MIB = 2**20
CALLS_PER_SPACE = effort(80, 200)


def write_a_batch(store, key, text):
    with store.batch() as batch:
        batch.put("a", key, text)
        batch.delete("b", key)


def reopen(store, key, text):
    with opened(store.engine.log.name, space=store.require_space(), backend=FakeBackend()) as other:
        other.search(text)


VERBS = (
    lambda store, key, text: store.put("a", key, text),
    lambda store, key, text: store.put("b", key, {"text": text}, ttl=0.05, on_conflict="merge"),
    lambda store, key, text: store.put("a", key, text, expected_version=1),
    lambda store, key, text: store.put_many({"agent_id": "c", "key": f"{key}{n}", "value": text} for n in range(3)),
    lambda store, key, text: store.correct(store.remember(text), f"not {text}"),
    lambda store, key, text: store.add_messages([{"role": "user", "content": text}], session_id=key, mode="append"),
    write_a_batch,
    lambda store, key, text: store.touch("a", key, 60),
    lambda store, key, text: store.delete("a", key),
    lambda store, key, text: store.erase("a", key),
    lambda store, key, text: store.erase_where(session_id=key),
    lambda store, key, text: store.sweep(),
    lambda store, key, text: (store.get("a", key), store.history("a", key)),
    lambda store, key, text: (store.query({"key_prefix": key}, limit=5), store.count(), store.diff(0)),
    lambda store, key, text: store.search(text),
    lambda store, key, text: store.search(text, as_of=store.head() // 2, filter={"key_regex": f"{key}.*"}),
    lambda store, key, text: store.acting_as("reader").prompt_block(text),
    lambda store, key, text: list(islice(store.subscribe(after=0, timeout=0), 5)),
    lambda store, key, text: asyncio.run(store.aio.search(text)),
    lambda store, key, text: store.health(),
    reopen,
)


def soak(location, seconds):
    os.environ["MEMORY_INTEROP_CACHE_BYTES"] = str(MIB // 2)
    store, deadline = MemoryStore(location), time.monotonic() + seconds

    def use_a_space(name):
        space, chance = store.space(name), random.Random(f"{SEED} {name}")
        for _ in range(CALLS_PER_SPACE):
            with contextlib.suppress(NotFound, VersionConflict):
                chance.choice(VERBS)(space, f"k{chance.randrange(20)}", sentence(chance.randrange(1000)))
        if chance.random() < 0.5:
            space.erase_space()

    for number in count():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(use_a_space, [f"user{number}a", f"user{number}b"]))
        say(*resources())
        if number >= 3 and time.monotonic() > deadline:
            break
    assert verify_store(store).problems == ()


def test_memory_threads_and_file_handles_stay_flat(location, record_property):
    MemoryStore(":memory:").health()  # the one download
    samples = run(soak, location, seconds := effort(3, 600))
    record_property("seconds", seconds)
    record_property("calls", len(samples) * 2 * CALLS_PER_SPACE)
    # The first quarter is for the caches to fill.
    quarter = len(samples) // 4
    early, late = (
        list(map(statistics.median_high, zip(*part, strict=True)))
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    record_property("resident MiB, second and last quarter", [round(part[0] / MIB, 1) for part in (early, late)])
    record_property("threads", [early[1], late[1]])
    record_property("file handles", [early[2], late[2]])
    assert late[0] - early[0] < 16 * MIB
    # A thread may still be ending, and the pool may have needed one more connection at once.
    assert late[1] <= early[1] + 2
    assert late[2] <= early[2] + 4


def test_no_verb_wears_down_the_references_to_none(location):
    """Before Python 3.12, an extension that loses one each call ends the process, but only after thousands."""

    def references_after(verb, calls):
        for number in range(calls):
            with contextlib.suppress(NotFound, VersionConflict):
                verb(store, f"k{number % 3}", sentence(number % 3))
        gc.collect()
        return sys.getrefcount(None)

    with opened(location) as store:
        store.put("a", "own", "word1", vector=[1, 2])
        for verb in (lambda store, key, text: store.search(text, vector=[2, 1]), *VERBS):
            # A loss in every call shows in every round, where the interpreter's caches shift only a few.
            counts = [references_after(verb, 4) for _ in range(5)]
            assert min(before - after for before, after in pairwise(counts)) < 4
