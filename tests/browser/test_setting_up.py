"""A browser checks a form before it sends it, which the test client does not."""

import pytest
from playwright.sync_api import expect

from ledger import providers
from tests.support.processes import WITH_PASSWORDS

pytestmark = pytest.mark.slow

UNREACHABLE = """[...document.querySelectorAll("main :is(input, select, textarea):invalid")]
    .filter((field) => field.closest("details:not([open])")).map((field) => field.name)"""


def test_a_channel_is_saved_with_its_defaults_left_folded(installation, provider, sign_in):
    installation.apply(people=WITH_PASSWORDS)
    installation.serve()
    page = sign_in(installation, "admin1")
    for name in [*providers.names(), "http"]:
        page.goto(f"/manage/channels/new/?provider={name}")
        assert (name, page.evaluate(UNREACHABLE)) == (name, [])
    page.locator("[name=name]").fill("hook")
    page.locator("[name=url]").fill(provider.url)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved hook.")).to_be_visible()
    assert installation.client().submit("hook").json()["state"] == "accepted"
