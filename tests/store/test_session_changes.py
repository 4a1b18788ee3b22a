"""A caller's copy of a session is brought up to date, and a commit can insist that it still is."""

import pytest

from memory_interop import InvalidInput, VersionConflict
from memory_interop.engine import session_changes
from memory_interop.requests.reads import GetSessionChanges
from memory_interop.requests.writes import Guard, Put

OURS = {"session_id": "s"}


def changes(store, after=None, **more):
    return store.run(GetSessionChanges(session_id="s", after=after, **more))


def passes(store, after, **more):
    head = store.head()
    try:
        store.commit([Put(agent_id="a", key="other", value=1), Guard(session_id="s", after=after, **more)])
    except VersionConflict as conflict:
        assert (conflict.index, store.head()) == (1, head)  # noqa: PT017
        return False
    return True


def test_each_kind_of_change_is_told_and_stops_a_guarded_commit(store):
    start = changes(store)
    assert (start.changed, start.is_empty) == (None, True)
    stays, corrected, touched, deleted, moved = (store.put("a", key, "old", OURS) for key in "vwxyz")
    assert changes(store, start.cursor).changed == [stays, corrected, touched, deleted, moved]
    for change, is_live in (
        (lambda: store.correct(corrected, "new"), True),
        (lambda: store.touch(id=touched.id, ttl=60), True),
        (lambda: store.delete(id=deleted.id) and deleted, False),
        (lambda: store.put("a", moved.key, "old", {"session_id": "elsewhere"}), False),
    ):
        cursor = changes(store).cursor
        assert passes(store, cursor)
        assert changes(store, cursor)[1:] == ([], [], False)
        memory = change()
        assert changes(store, cursor)[1:3] == (([memory], []) if is_live else ([], [memory.id]))
        assert not passes(store, cursor)
        assert passes(store, cursor, kinds=["state"])


def test_what_cannot_be_told_as_changes_has_all_read_again(store, monkeypatch):
    store.put("a", "k", "my address", OURS)
    other = store.put("a", "other", 0)
    for change in (lambda: store.redact("address"), lambda: store.erase(id=other.id)):
        cursor = changes(store).cursor
        change()
        assert changes(store, cursor)[1:] == (None, [], False)
        assert not passes(store, cursor)
    position, _, event = (cursor := changes(store).cursor).partition("-")
    for gone_back in (f"{position}-{'0' * 12}", f"{int(position) + 9}-{event}", position, None):
        assert (changes(store, gone_back).changed, passes(store, gone_back)) == (None, False)
    monkeypatch.setattr(session_changes, "_MOST_EVENTS", 1)
    store.put_many({"agent_id": "a", "key": key, "value": 1} for key in "12")
    assert changes(store, cursor).changed is None
    with pytest.raises(InvalidInput, match="cursor"):
        changes(store, "yesterday")
