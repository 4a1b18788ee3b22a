"""A store with a little of everything, and a way to compare two."""

from memory_interop.model.checks import SYSTEM_SPACE
from memory_interop.requests.events import ListReads
from memory_interop.store.pages import exported_pages
from memory_interop.store.views import in_any_space

SECRET = "the launch code is tangerine"
QUERIES = ("topic 3 note", "where does Ana live", "hello", "team rule", "zzz")
_TOPIC = {"type": "object", "required": ["topic"]}


def fill(store, clock, notes=300):
    """Every operation, in three spaces. The fourth, `reader`, has read records and no events."""
    store.register_schema("finding", _TOPIC)
    store.put("a", "city", "Ana lives in Lisbon", idempotency_key="first")
    clock.advance(60)
    store.put("a", "city", "Ana lives in Porto", {"confidence": 0.5})
    store.put("a", "finding", {"topic": "db", "nul": "\0"}, schema="finding", vector=[1, 2], vector_model="m")
    secret = store.put("a", "secret", SECRET)
    store.put("b", "summary", "made from the secret", derived_from=secret)
    store.put("a", "brief", "soon gone", ttl=10)
    store.put("a", "kept", "kept longer", ttl=10)
    store.touch("a", "kept", 10**6)
    store.put("a", "deleted", 1)
    store.delete("a", "deleted")
    store.add_messages([{"role": "user", "content": "hello", "id": "m1"}], session_id="s")
    clock.advance(20)
    store.sweep()
    store.put_many({"agent_id": "n", "key": f"k{n}", "value": f"note {n} on topic {n % 7}"} for n in range(notes))
    store.erase("a", "secret")
    store.space("team").put("a", "rule", "the team rule is to write tests")
    store.space("acme/b\xf6b").put("a", "k", "v")
    store.acting_as("a", "run-1").search("where does Ana live")
    store.space("reader", also_read=["team"]).acting_as("r").search("team rule")


def contents(store):
    found = {}
    for space in [*store.spaces(), SYSTEM_SPACE, "reader"]:
        view = in_any_space(store, space)
        events = [event for page in exported_pages(view, 0, view.head()) for event in page]
        found[space] = store.engine.log.head(space), events, view.run(ListReads())
    return found


def answers(store):
    """What search and listing give, now and in the past."""
    moments = (None, 2, 10, store.head() - 5)
    searches = [store.search(query, as_of=as_of) for query in QUERIES for as_of in moments]
    searches.append(store.search("note", filter={"key_prefix": "k1"}, agent_ids=["n"]))
    searches.append(store.search(vector=[1, 2], vector_model="m"))
    pages = [store.query(as_of=as_of, order_by=order) for as_of in moments for order in ("key", "-updated", "created")]
    return [[memory.to_dict() for memory in found] for found in searches + pages]
