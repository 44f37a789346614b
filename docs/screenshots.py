"""Retake the manual's screenshots from the demo: uv run python -m docs.screenshots"""

import os
import shutil
import tempfile
from pathlib import Path

import django
from playwright.sync_api import Page, expect, sync_playwright

IMAGES = Path(os.environ.get("IMAGES") or Path(__file__).parent / "images")
USED = {"queue", "row", "buckets", "plan", "approval", "audit", "dashboard"}
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


def shoot(name: str, page: Page) -> None:
    page.wait_for_load_state()
    if name in USED or "IMAGES" in os.environ:
        page.screenshot(path=IMAGES / f"{name}.png", full_page=name in ("approval", "dashboard"))


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from console.demo.logins import PASSWORD
    from tests.support import days

    expect.set_options(timeout=60_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        days.demo(Path(folder), "--outage") as demo,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=days.QUIET
        )

        def open_as(username: str, viewport: dict[str, int] = DESK) -> Page:
            page = browser.new_page(base_url=demo.url, viewport=viewport)
            days.sign_in(page, username, PASSWORD)
            return page

        page = open_as("support2")
        page.goto("/?view=all")
        shoot("queue", page)
        page.get_by_role("link", name="Q-1042").click()
        page.get_by_label("Where did you look").fill("The mail server's log shows it as queued.")
        page.get_by_label("I found it").check()
        shoot("row", page)
        page = open_as("owner1", PHONE)
        page.goto("/approvals/")
        page.get_by_role("link", name="Review").click()
        shoot("approval", page)
        page = open_as("admin1")
        page.goto("/audit/?kind=decisions")
        shoot("audit", page)
        days.worst_day(demo, open_as("support1"), open_as("owner1"), shoot)
        page.goto("/dashboard/")
        shoot("dashboard", page)


if __name__ == "__main__":
    main()
