"""A plan's page reloads itself when the plan moves on."""

import pytest
from playwright.sync_api import expect

from tests.support import days
from tests.support.processes import WITH_PASSWORDS

pytestmark = pytest.mark.slow


def test_a_reload_does_not_undo_a_click(installation, provider, sign_in):
    installation.apply(
        {"name": "refunds", "settings": {"url": provider.url}}, people=WITH_PASSWORDS
    )
    installation.serve()
    app = installation.client()
    provider.will(*[422] * 11)
    for number in range(11):
        app.submit("refunds", reference=f"R-{number}")
    support, owner = (sign_in(installation, name) for name in ("support1", "owner1"))
    support.goto("/?view=failed")
    support.locator("[data-select-all]").check()
    support.get_by_role("button", name="Preview a plan").click()
    days.confirm(support, "The provider has mended it.", "Ask for approval")
    expect(support.get_by_text("You asked for this.")).to_be_visible()

    # A slow network: the update that asks for a reload arrives after the click, before its page.
    updates = []
    support.route("**/plans/*/?seen=*", lambda route: updates.append(route))
    support.route("**/plans/*/cancel/", lambda route: None)
    while not updates:
        support.wait_for_timeout(100)
    owner.goto(support.url)
    days.confirm(owner, "Agreed.", "Approve this list")
    expect(owner.get_by_text("The trial of the first 10 rows is finished.")).to_be_visible()
    with support.expect_request("**/cancel/"):
        support.get_by_role("link", name="Cancel this plan").click(no_wait_after=True)
    with support.expect_response("**/?seen=*") as update:
        updates[0].continue_()
    assert update.value.headers["hx-refresh"] == "true"
    owner.wait_for_timeout(500)
    support.unroute_all()

    expect(support.get_by_role("button", name="Cancel the plan")).to_be_visible()
    days.confirm(support, "It was the wrong list.", "Cancel the plan")
    expect(owner.get_by_text("It was the wrong list.")).to_be_visible()
