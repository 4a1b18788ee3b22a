"""Every route that the application has, with every wrong token. A new route is covered without a change here."""

import hashlib
import itertools

import pytest

from memory_interop import MemoryStore
from memory_interop.model.names import TOKENS
from memory_interop.requests.events import ListReads
from memory_interop.server import create_app
from memory_interop.server.access import Access, Grant
from memory_interop.testing import FakeClock, FakeEmbedder
from tests.server.live import serving

SECRET = "xylophone"
OPEN = {"/healthz", "/readyz", "/metrics", "/openapi.json"}

with MemoryStore(":memory:", embedder="none") as empty:
    APP = create_app(empty)
DOCUMENT = APP.openapi()
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
    if path not in OPEN
}
IN_A_SPACE = {"parameters": [{"name": "space", "in": "query", "required": True, "schema": {}}]}
OPERATIONS |= {  # those that only the console uses
    route.name: (*route.methods, route.path, IN_A_SPACE)
    for route in APP.routes
    if route.path.startswith("/v1/") and not route.include_in_schema
}

NEEDS = {
    "read": """get get_by_id list_memories query count search prompt_block profile briefing
        history get_versions get_session_changes get_head
        get_heads get_cursor get_moment diff
        list_events find_events get_events get_tallies
        subscribe export_events reindex record_read list_reads get_similarities""",
    "write": "put remember correct add_messages delete delete_by_id forget touch batch sweep",
    "erase": "erase redact drop_reads",
    "admin": "import_events list_demands get_demand get_demand_history grant_demand deny_demand revoke_demand "
    "collect_token create_token revoke_token get_holdings",
}
RIGHT = {name: right for right, names in NEEDS.items() for name in names.split()}
# Any token that has something in the space may ask its owner for more, and any writer may add a schema.
OPEN_TO_TENANTS = {"create_demand", "register_schema"}
# These pass over a space that the token does not reach, and serve the store or the token's own space.
OF_THE_STORE = {"get_health", "list_schemas", "register_schema"}
OF_THE_STORE |= {"get_store", "search_spaces", "list_waiting_demands"}


class World:
    """A space with something of every sort in it, and requests that aim at those."""

    def __init__(self, server):
        self.server, self.access = server, Access(server.store)
        alice = server.store.space("alice")
        self.memory = alice.put("owner", "diary", f"a tune on the {SECRET}", {"session_id": "private"}, ttl=1e6)
        alice.acting_as("owner").search(f"tune {SECRET}")
        terms = {"agent_id": "asker", "rights": ["read"], "duration": 1e6}
        self.pending = self.access.demand("alice", purpose=SECRET, **terms)
        self.granted = self.access.grant(self.access.demand("alice", purpose=f"more {SECRET}", **terms).id)
        self.token = self.access.create_token("alice:read", subject=SECRET)

    def request(self, name):
        method, path, operation = OPERATIONS[name]
        address = {"agent_id": "owner", "key": "diary"}
        extra = {
            **dict.fromkeys(["get", "history", "delete", "touch", "erase"], address),
            **{name: {"query": "tune"} for name in ("search", "prompt_block")},
            "batch": {"writes": [{"operation": "delete", **address}]},
            "add_messages": {"messages": [{"role": "user", "content": "hello"}]},
            "get_heads": {"spaces": ["alice"]},
            **{name: {"positions": [1]} for name in ("get_versions", "get_events")},
            "find_events": {"actors": ["owner"]},
            "get_tallies": {"kinds": ["semantic"]},
            "create_token": {"grants": [{"space": "alice", "rights": ["read"]}]},
        }
        demand = self.granted if name == "collect_token" else self.pending
        id = {"demands": demand, "tokens": self.token}.get(path.split("/")[2], self.memory).id
        known = {"space": "alice", "id": id, "memory_id": id, "session_id": "private", **address}
        request = {"method": method, "url": path, "params": {"after": 0, "timeout": 0} if name == "subscribe" else {}}
        for parameter in operation.get("parameters", ()):
            if parameter["required"] or parameter["name"] == "space":
                value = example(parameter["schema"], parameter["name"], known)
                if parameter["in"] == "path":
                    request["url"] = request["url"].replace(f"{{{parameter['name']}}}", str(value))
                else:
                    request["params"][parameter["name"]] = value
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            request["json"] = example(schema, "", known) | extra.get(name, {})
        return request

    def state(self):
        store = self.server.store
        return (
            store.space("alice").head(),
            self.server.service.tokens.system.head(),
            store.space("alice").run(ListReads(agent_id="owner", memory_id=self.memory.id))[:1],
        )


def example(schema, name, known):
    """The least that fits a schema."""
    if "$ref" in schema:
        return example(DOCUMENT["components"]["schemas"][schema["$ref"].rpartition("/")[2]], name, known)
    for given in ([known[name]] if name in known else None, schema.get("examples"), schema.get("enum")):
        if given:
            return given[0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example(choices[0], name, known)
    if schema.get("type") == "object":
        return {field: example(schema["properties"][field], field, known) for field in schema.get("required", ())}
    if schema.get("type") == "array":
        return [example(schema["items"], "", known)] * schema.get("minItems", 0)
    return schema.get("const", {"integer": 1, "number": 1, "boolean": False}.get(schema.get("type"), "text"))


@pytest.fixture(scope="module")
def shared():
    clock = FakeClock()
    with MemoryStore(":memory:", embedder=FakeEmbedder(), clock=clock) as store, serving(store) as server:
        yield World(server), clock


def invalid_headers(world, clock):
    server, access = world.server, world.access
    expired, revoked, minter = (access.create_token("*:admin", ttl=ttl) for ttl in (5, None, None))
    orphan = Access(server.connect(minter.secret)).create_token("*:admin")
    consent = access.grant(access.demand("alice", agent_id="a", purpose="p", rights=["read"], duration=1e6).id)
    withdrawn, live = access.collect(consent.id), access.create_token("*:admin")
    for token in (expired, revoked, orphan, withdrawn):
        assert server.http(token.secret).get("/v1/me").status_code == 200  # so the server has seen it
    clock.advance(5)
    access.revoke_token(revoked.id)
    access.revoke_token(minter.id)
    access.revoke(consent.id)
    with MemoryStore(":memory:", embedder="none") as other:
        foreign = Access(other).create_token("*:admin")
    stored = server.service.tokens.system.get(TOKENS, live.id).value["sha256"]
    assert stored == hashlib.sha256(live.secret.encode()).hexdigest()
    secrets = [token.secret for token in (expired, revoked, orphan, withdrawn, foreign)]
    secrets += ["nonsense", live.secret[:-1], live.secret.upper(), live.id, stored]
    return [None, "Bearer", live.secret, f"Basic {live.secret}", *(f"Bearer {secret}" for secret in secrets)]


def every_request(world):
    """Those of the API, and one to each other path that needs a token."""
    paths = {path for _, path, _ in OPERATIONS.values()} | OPEN | {"/"}
    others = {route.path for route in APP.routes if not route.path.startswith(("/console", "/.well-known/"))} - paths
    requests = [world.request(name) for name in OPERATIONS]
    return requests + [{"method": method, "url": path} for path in sorted(others) for method in ("GET", "POST")]


def test_no_route_answers_without_a_valid_token(shared):
    world, _ = shared
    requests = every_request(world)
    headers, http = invalid_headers(*shared), world.server.http("")
    before = world.state()
    for request, header in itertools.product(requests, headers):
        answer = http.request(**request, headers={"Authorization": header} if header else {})
        assert (answer.status_code, answer.json()["code"]) == (401, "unauthenticated"), (request, header)
        assert answer.headers["www-authenticate"] == "Bearer"
    assert world.state() == before


def try_every_route(world, token, names=OPERATIONS):
    """The statuses. Whatever they are, nothing of the space may have been told or changed."""
    http, statuses = world.server.http(token), {}
    for name in names:
        before = world.state()
        answer = http.request(**world.request(name))
        assert answer.status_code < 500, name
        assert SECRET not in answer.text, name
        assert name in OPEN_TO_TENANTS or world.state() == before, name
        statuses[name] = answer.status_code
    return statuses


@pytest.mark.parametrize("grant", ["bob:admin", "alice/*:admin", "alic:admin", "Alice:admin", r"\*:admin", "*x:admin"])
def test_no_route_serves_the_admin_of_other_spaces(shared, grant):
    world, _ = shared
    for name, status in try_every_route(world, world.server.token(grant)).items():
        if name in RIGHT or ("space" in world.request(name)["params"] and name not in OF_THE_STORE):
            assert status in (403, 404), name


@pytest.mark.parametrize("lacking", NEEDS)
def test_no_route_serves_a_token_that_has_every_right_but_its_own(shared, lacking):
    world, _ = shared
    others = ",".join({"read", "write", "erase"} - {lacking})
    token = world.server.token(f"alice:{others}", "bob:admin")
    assert set(try_every_route(world, token, NEEDS[lacking].split()).values()) <= {403, 404}


def test_no_route_lets_a_reader_change_anything(shared):
    world, _ = shared
    http = world.server.http(world.server.token("*:read"))
    for name in OPERATIONS.keys() - {"create_demand"}:
        before = world.state()
        assert http.request(**world.request(name)).status_code < 500, name
        assert world.state() == before, name


@pytest.mark.parametrize("narrowing", [{"agent_ids": ["other"]}, {"kinds": ["working"]}, {"session_ids": ["other"]}])
def test_no_route_takes_a_narrowed_token_beyond_its_part(shared, narrowing):
    world, _ = shared
    try_every_route(world, world.server.token(Grant("alice", ["read", "write", "erase"], **narrowing)))


@pytest.mark.parametrize("name", RIGHT)
def test_the_same_requests_succeed_with_the_right_token(server, name):
    world = World(server)
    further = {"redact": ["alice:read"], "forget": ["alice:read"], "get_holdings": ["alice/*:admin"]}.get(name, [])
    token = server.admin if name == "import_events" else server.token(f"alice:{RIGHT[name]}", *further)
    answer = server.http(token).request(**world.request(name))
    assert answer.is_success, answer.text
    if name != "subscribe":
        schema = OPERATIONS[name][2]["responses"][str(answer.status_code)]["content"]["application/json"]["schema"]
        assert_fits(answer.json(), schema)


def assert_fits(data, schema):
    import jsonschema_rs

    jsonschema_rs.validate(schema | {"components": DOCUMENT["components"]}, data, validate_formats=True)


def test_the_openapi_file_describes_what_the_gate_does():
    ids = [operation["operationId"] for path in DOCUMENT["paths"].values() for operation in path.values()]
    assert len(ids) == len(set(ids))
    for path, operations in DOCUMENT["paths"].items():
        for operation in operations.values():
            assert bool(operation["security"]) == (path not in OPEN)
            assert not {"key", "query", "filter", "text"} & {p["name"] for p in operation.get("parameters", ())}


def test_what_only_the_console_asks_is_not_in_the_openapi_file():
    unlisted = {path for _, path, _ in OPERATIONS.values()} - DOCUMENT["paths"].keys()
    assert unlisted == {
        f"/v1/{name}"
        for name in (
            *("activity", "retained", "rights", "absent", "own-text", "store", "space-search", "waiting-demands"),
            *("powers", "download", "whole-erasure", "whole-erasure/preview"),
            *("conversations", "conversation", "shown", "prompt"),
        )
    }
