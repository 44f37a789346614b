import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import days
from tests.support.factories import PASSWORD
from tests.support.waiting import program


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=days.QUIET)


@pytest.fixture
def sign_in(chromium):
    """Opens a signed-in page. A script error or a broken content policy fails the test."""
    pages, complaints = [], []

    def note(message):
        # A mail's preview has a policy of its own, which is meant to block the mail's images.
        if "Content Security Policy" in message.text and '"img-src data:"' not in message.text:
            complaints.append(message.text)

    def open_page(installed, username, password=PASSWORD, **options):
        options.setdefault("viewport", {"width": 1440, "height": 900})
        page = chromium.new_page(base_url=installed.url, **options)
        page.set_default_timeout(90_000)
        page.on("console", note)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        days.sign_in(page, username, password)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert complaints == []
