"""A narrowed token learns nothing from a session's changes that it could not read."""

from memory_interop.requests.reads import GetSessionChanges
from memory_interop.requests.writes import Guard
from memory_interop.server.access import Grant


def test_what_a_token_cannot_read_has_not_changed(server):
    narrow = server.connect(server.token(Grant("default", ["read", "write"], agent_ids=["mine"])))
    hidden = server.store.put("theirs", "old", 1, {"session_id": "s"})
    start = narrow.run(GetSessionChanges(session_id="s"))
    assert start.is_empty
    server.store.delete(id=hidden.id)
    server.store.put("theirs", "new", 1, {"session_id": "s"})
    assert narrow.commit([Guard(session_id="s", after=start.cursor)]) == [[]]
    own = server.store.put("mine", "k", 1, {"session_id": "s"})
    assert narrow.run(GetSessionChanges(session_id="s", after=start.cursor))[1:3] == ([own], [])
