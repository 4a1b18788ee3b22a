"""The machine's own Chromium, kept off the network."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    found = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first takes half the time
    path = os.environ.get("MEMORY_INTEROP_TEST_CHROMIUM") or found
    assert path, "Put chromium on the PATH, or name it in MEMORY_INTEROP_TEST_CHROMIUM."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def sign_in(page, url, token, fragment=""):
    page.goto(f"{url}/console/#{fragment}")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def move_to(page, fragment):
    """Within an open console. In Firefox, `goto` can wait for ever if the page rewrites its address meanwhile."""
    page.evaluate("fragment => { location.hash = fragment }", fragment)
