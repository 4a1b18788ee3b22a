"""The HTTP store under the proxy variables. No request here goes to a proxy that a test did not start."""

import os
import sys

import pytest

from memory_interop import MemoryStore, StoreUnavailable

SOCKS = "socks5://user:sesame@127.0.0.1:1"


@pytest.fixture(autouse=True)
def no_proxies_and_no_socks(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)


@pytest.mark.parametrize(
    "variables",
    [
        {"ALL_PROXY": SOCKS, "NO_PROXY": "127.0.0.1"},
        {"ALL_PROXY": "socks://127.0.0.1:1", "NO_PROXY": "localhost,127.0.0.1"},
        {"HTTPS_PROXY": SOCKS},
    ],
)
def test_a_proxy_that_is_not_meant_for_the_server_is_no_obstacle(server, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with MemoryStore(server.url, token=server.admin) as store:
        assert store.remember("walrus").version == 1


@pytest.mark.parametrize(("proxy", "fix"), [(SOCKS, r"httpx\[socks\]"), (SOCKS.replace("5", "4"), "socks5 URL")])
def test_one_that_cannot_be_used_is_explained_and_not_gone_around(server, monkeypatch, proxy, fix):
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(StoreUnavailable, match=rf"ALL_PROXY.*{fix}.*127\.0\.0\.1 to NO_PROXY") as error:
        MemoryStore(server.url, token=server.admin).remember("walrus")
    assert ("sesame" in str(error.value), server.store.head()) == (False, 0)
