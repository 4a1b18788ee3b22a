"""Runs drivers in another environment: LOCATION, then a JSON file of calls, which is overwritten with their results."""

import json
import sys
from pathlib import Path

from memory_interop import MemoryStore
from memory_interop.testing import FakeEmbedder
from tests.adapters.drivers import converse

location, calls = sys.argv[1], Path(sys.argv[2])
with MemoryStore(location, space=None, embedder=FakeEmbedder()) as store:
    results = [converse(name, store, user_id, text) for name, _, user_id, text in json.loads(calls.read_text())]
calls.write_text(json.dumps(results))
