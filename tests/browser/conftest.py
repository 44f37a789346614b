import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.factories import PASSWORD
from tests.support.waiting import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def sign_in(chromium):
    """Opens a signed-in page. A script error or a broken content policy fails the test."""
    pages, complaints = [], []

    def note(message):
        if "Content Security Policy" in message.text and "/message/html/" not in str(
            message.location
        ):
            complaints.append(message.text)

    def open_page(installed, username, password=PASSWORD, **options):
        options.setdefault("viewport", {"width": 1440, "height": 900})
        page = chromium.new_page(base_url=installed.url, **options)
        page.on("console", note)
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto("/")
        page.get_by_label("Username").fill(username)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("**/")
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert complaints == []
