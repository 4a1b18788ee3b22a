"""A stock Firefox, kept off the network. Playwright drives it over WebDriver BiDi."""

import os
import shutil
import tempfile
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PREFERENCES = {
    "network.dns.disabled": True,  # the tests name their servers by address
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    # Each test has a context of its own, for which these would start processes.
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
}

# The tests that run only in Chromium, and why.
LEFT_OUT = {
    "test_the_theme_follows_the_system_until_one_is_chosen": "Firefox cannot be told to prefer a colour scheme",
    "test_it_does_bounded_work_at_100_000_events": "it is slow, and tests the server",
}


@contextmanager
def firefox():
    path = os.environ.get("MEMORY_INTEROP_TEST_FIREFOX") or shutil.which("firefox")
    assert path, "Put firefox on the PATH, or name it in MEMORY_INTEROP_TEST_FIREFOX."
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=PREFERENCES, env=os.environ | {"HOME": home}
        )
        yield browser
        browser.close()
