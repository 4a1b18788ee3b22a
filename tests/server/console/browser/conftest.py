import pytest
from playwright.sync_api import expect

from tests.server.console.browser.chromium import chromium, sign_in
from tests.server.console.sample import write_launch

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Every test also fails on a script error, a breach of the content security policy, or a request elsewhere."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def story(store, clock):
    return write_launch(store, clock, chores=3)


@pytest.fixture
def visit(server, page):
    """Signs in, by default as the admin, at a fragment."""
    return lambda fragment="", token=None: sign_in(page, server.url, token or server.admin, fragment)
