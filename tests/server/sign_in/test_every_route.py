"""Every route that the application has, with every wrong token of an issuer."""

import base64
import hmac
import itertools
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from memory_interop import MemoryStore
from memory_interop.testing import FakeEmbedder
from tests.server.sign_in.stand_in import StandIn, private_key, public_key
from tests.server.test_every_route import NEEDS, OF_THE_STORE, RIGHT, World, every_request, try_every_route


@pytest.fixture(scope="module")
def shared():
    with (
        MemoryStore(":memory:", embedder=FakeEmbedder()) as store,
        StandIn() as issuer,
        issuer.serving(store, grants=["groups=ops => *:admin"]) as server,
    ):
        yield World(server), issuer


def part(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


def wrong_tokens(issuer):
    def token(**changes):
        return issuer.token(**{"groups": ["ops"]} | changes)

    now, claims = int(time.time()), part(issuer.claims(groups=["ops"]))
    header, _, signature = issuer.token("bob").split(".")
    public = private_key("first", "RS256").public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    symmetric = f"{part({'alg': 'HS256', 'kid': 'first'})}.{claims}"
    return {
        "expired": token(exp=now - 1),
        "no expiry": token(exp=None),
        "an expiry that is no number": token(exp=[now + 60]),
        "not valid yet": token(nbf=now + 3000),
        "another audience": token(aud=["mail", "memory-2"]),
        "no audience": token(aud=None),
        "another issuer": token(iss=f"{issuer.url}/"),
        "no issuer": token(iss=None),
        "no subject": token(sub=None),
        "an empty subject": token(sub=""),
        "another key under a known name": token(key="other", header={"kid": "first"}),
        "a key of its own": token(key="other", header={"jwk": public_key("other"), "jku": f"{issuer.url}/own"}),
        "changed claims": f"{header}.{claims}.{signature}",
        "no signature": f"{header}.{claims}.",
        "no algorithm": f"{part({'alg': 'none'})}.{claims}.",
        "the public key as a secret": f"{symmetric}.{part(hmac.digest(public, symmetric.encode(), 'sha256'))}",
        "malformed": "eyJ.e30.x",
    }


def test_no_route_answers_a_wrong_token(shared):
    world, issuer = shared
    http, before = world.server.http(""), world.state()
    assert world.server.http(issuer.token(groups=["ops"])).get("/v1/tokens").status_code == 200
    for request, (name, token) in itertools.product(every_request(world), wrong_tokens(issuer).items()):
        answer = http.request(**request, headers={"Authorization": f"Bearer {token}"})
        assert (answer.status_code, answer.json()["code"]) == (401, "unauthenticated"), (request, name)
        assert answer.headers["www-authenticate"].startswith('Bearer error="invalid_token", resource_metadata=')
    assert world.state() == before
    assert "/own" not in issuer.asked


def test_a_server_with_no_issuer_takes_none_of_its_tokens(server, issuer):
    assert server.http(issuer.token()).get("/v1/me").status_code == 401
    assert issuer.asked == []


@pytest.mark.parametrize("subject", ["bob", "*", "alice/x", "$system"])
def test_no_route_serves_another_user(shared, subject):
    world, issuer = shared
    for name, status in try_every_route(world, issuer.token(subject, groups=["sales", "*"])).items():
        if name in RIGHT or ("space" in world.request(name)["params"] and name not in OF_THE_STORE):
            assert status in (403, 404), name


def test_no_route_that_needs_admin_serves_the_user(shared):
    world, issuer = shared
    assert set(try_every_route(world, issuer.token("alice"), NEEDS["admin"].split()).values()) <= {403, 404}


def test_every_other_route_serves_the_user(store, issuer):
    with issuer.serving(store) as server:
        http, world = server.http(issuer.token("alice")), World(server)
        for name in (name for name, right in RIGHT.items() if right != "admin"):
            if not store.space("alice").get(id=world.memory.id):
                world = World(server)
            assert (answer := http.request(**world.request(name))).is_success, (name, answer.text)


@pytest.mark.filterwarnings("ignore::jwt.InsecureKeyLengthWarning")
def test_a_short_key_is_not_trusted(store, issuer):
    short = rsa.generate_private_key(65537, 1024)
    issuer.pages["/keys"]["keys"] = [jwt.algorithms.RSAAlgorithm.to_jwk(short.public_key(), as_dict=True)]
    with issuer.serving(store) as server:
        assert "too short" in server.http(jwt.encode(issuer.claims(), short, "RS256")).get("/v1/me").json()["detail"]
