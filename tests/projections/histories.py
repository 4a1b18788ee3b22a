"""Random histories with every sort of event, in a catalog whose parts are small."""

import random
from contextlib import suppress
from datetime import timedelta

from memory_interop import NotFound
from memory_interop.engine import expiries, selection
from memory_interop.projections.catalog import cache, parts

VALUES = [0, 1, 1.0, True, False, None, -2.5, 2**70, 2**70 + 1, "", "1", "a", "ab", "é", "x" * 300, [1, "a"], {"b": 1}]
AGENTS = ["a", "b", "L" * 128 + "2", "L" * 128 + "1"]
KEYS = [f"{prefix}/{number}" for prefix in "pq" for number in range(5)]


def use_small_parts(monkeypatch, size=8):
    for module in (parts, cache, selection, expiries):
        monkeypatch.setattr(module, "PART_EVENTS", size)
    monkeypatch.setattr(parts, "_MOST_OF_A_PART", 5)
    for name in ("_PATIENCE", "_PATIENCE_WITH_AN_INDEX", "_MISSES_FOR_A_MATCH"):
        monkeypatch.setattr(selection, name, 0)


def write_history(store, clock, seed, steps):
    chance, written = random.Random(seed), []
    for _ in range(steps):
        clock.advance(chance.choice([0, 1, 3000, 40_000]))
        view = store.acting_as(chance.choice("xy"), chance.choice([None, "r1", "r2", "r3"]))
        address, ttl = (chance.choice(AGENTS), chance.choice(KEYS)), chance.choice([None, None, 3000, 200_000])
        step, earlier = chance.random(), chance.choice(written) if written else None
        with suppress(NotFound):
            if step < 0.65 or not earlier:
                context = {name: chance.choice(VALUES) for name in chance.sample("nnnmuvwz", 3)}
                context["session_id"] = chance.choice(["s1", "s2"])
                options = {"kind": chance.choice(["semantic", "working", "state"]), "ttl": ttl}
                if earlier and step < 0.2:
                    options["derived_from"] = [earlier.id]
                elif earlier and step < 0.3:
                    address = earlier.agent_id, earlier.key
                    options["valid_from"] = earlier.valid_from - timedelta(days=chance.choice([0, 1]))
                written.append(view.put(*address, chance.choice(["one", "two", "a plum"]), context, **options))
            elif step < 0.75:
                view.touch(earlier.agent_id, earlier.key, ttl)
            elif step < 0.82:
                view.delete(earlier.agent_id, earlier.key)
            elif step < 0.94:
                view.query(limit=2)
            elif step < 0.97:
                store.sweep()
            elif step < 0.99:
                store.erase(id=earlier.id)
            else:
                store.redact("plum")
    return written
