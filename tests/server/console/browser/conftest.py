import os
import re

import pytest
from playwright.sync_api import expect

from tests.server.console.browser.chromium import chromium, sign_in
from tests.server.console.browser.firefox import LEFT_OUT, firefox
from tests.server.console.sample import write_launch

PATIENCE = 1000 * float(os.environ.get("MEMORY_INTEROP_TEST_BROWSER_SECONDS", 60))  # for one step of a test

expect.set_options(timeout=PATIENCE)


def pytest_collection_modifyitems(config, items):
    if config.option.browser == "firefox":
        config.hook.pytest_deselected(items=[item for item in items if item.originalname in LEFT_OUT])
        items[:] = [item for item in items if item.originalname not in LEFT_OUT]


@pytest.fixture(scope="session")
def browser(request):
    with {"chromium": chromium, "firefox": firefox}[request.config.option.browser]() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Every test also fails on a script error, a breach of the content security policy, or a request elsewhere."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, locale="en-GB", timezone_id="UTC")
    context.set_default_timeout(PATIENCE)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: re.search("Content.Security", message.text) and faults.append(message.text))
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
