"""HTTP clients that keep working whatever proxies the environment names."""

import urllib.request
from typing import Any

import httpx

from .model.errors import StoreUnavailable

_UNUSABLE = (ImportError, ValueError, httpx.InvalidURL)


def client_for(url: str, *, verify: bool = True, **options: Any) -> httpx.Client:
    """An httpx client for `url`, made with `options`. Raises `StoreUnavailable` if the proxy for it is unusable.

    httpx alone fails on any unusable proxy in the environment, even one that does not apply to this URL.
    """
    limits = httpx.Limits(max_connections=None)
    try:
        return httpx.Client(verify=verify, limits=limits, **options)
    except _UNUSABLE:
        address, proxies = httpx.URL(url), urllib.request.getproxies()
    scheme = address.scheme if proxies.get(address.scheme) else "all"
    proxy = None if urllib.request.proxy_bypass(address.netloc.decode()) else proxies.get(scheme)
    proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
    try:
        return httpx.Client(transport=httpx.HTTPTransport(verify=verify, limits=limits, proxy=proxy), **options)
    except _UNUSABLE as error:
        # Its address may hold a password.
        fix = 'Run: pip install "httpx[socks]"' if isinstance(error, ImportError) else "Make it an http or socks5 URL"
        raise StoreUnavailable(
            f"The proxy in {scheme.upper()}_PROXY cannot be used. {fix}. To go without it, add {address.host} to "
            "NO_PROXY."
        ) from None
