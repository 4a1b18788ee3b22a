"""Takes the console's pictures, on the sample and with the real embedder.

python -m tests.server.console.browser.screenshots FOLDER
"""

import sys
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import expect

from memory_interop import MemoryStore
from memory_interop.testing import FakeClock
from tests.server.console.browser.chromium import chromium, sign_in
from tests.server.console.sample import write_chats, write_launch
from tests.server.live import serving


def take(page, file):
    expect(page.locator("#connection")).not_to_be_empty(timeout=120_000)
    expect(page.locator('[aria-busy="true"]')).to_have_count(0, timeout=120_000)
    page.screenshot(path=file, animations="disabled", full_page=True)


def main(folder):
    clock = FakeClock(datetime(2026, 2, 9, 9, tzinfo=UTC))
    with MemoryStore(":memory:", clock=clock) as store, serving(store) as server, chromium() as browser:
        story = write_launch(store, clock, chores=40)
        page = browser.new_page(viewport={"width": 1440, "height": 960}, device_scale_factor=1.5, locale="en-GB")
        page.on("pageerror", lambda error: print(error.stack))
        fragment = f"space=launch-team&q=when+is+the+launch%3F&memory={story.wrong.id}&at={story.email.position + 14}"
        sign_in(page, server.url, server.admin, fragment)
        take(page, folder / "console.png")
        page.emulate_media(color_scheme="dark")
        page.get_by_role("button", name="Revert").first.click()
        take(page, folder / "revert.png")
        page.keyboard.press("Escape")
        for view in ("retention", "consent", "memories"):
            page.goto(f"{server.url}/console/#space=launch-team&view={view}")
            take(page, folder / f"{view}.png")
        page.emulate_media(color_scheme="light")
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(f"{server.url}/console/#{fragment}")
        take(page, folder / "narrow.png")

        answer = write_chats(store.space("ana"), clock).answer.id
        places = {
            "sessions": "view=conversations",
            "conversation": f"view=conversations&session=dinner&memory={answer}",
            "prompt": "view=prompt&prompt=Book+me+a+restaurant",
            "shown": f"view=prompt&shown={answer}",
        }
        for look, width, height in (("light", 1440, 860), ("dark", 1440, 860), ("phone", 375, 667)):
            page.emulate_media(color_scheme="dark" if look == "dark" else "light")
            page.set_viewport_size({"width": width, "height": height})
            for name, place in places.items():
                page.goto(f"{server.url}/console/#space=ana&{place}")
                take(page, folder / f"{name}-{look}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
