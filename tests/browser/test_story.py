"""A notification times out, and people settle it. The customer gets one message."""

import pytest
from playwright.sync_api import expect

from tests.support.days import confirm, record
from tests.support.mail import STALL, FakeMailServer, email
from tests.support.processes import WITH_PASSWORDS, Installation

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with FakeMailServer() as mail, Installation(tmp_path_factory.mktemp("story")) as installed:
        installed.apply(
            {"name": "mail", "provider": "smtp", "settings": mail.settings, "timeout": "2s"},
            people=WITH_PASSWORDS,
        )
        installed.serve()
        yield installed, mail, installed.client()


def time_out(running, reference, *, provider_took_it):
    _, mail, app = running
    mail.envelopes.clear()
    mail.faults["."] = STALL
    intent = app.submit("mail", email(), reference=reference, purpose="quote-notification").json()[
        "id"
    ]
    row = app.reaches(intent, "unknown")
    mail.faults.clear()
    if not provider_took_it:
        mail.envelopes.clear()
    return intent, row["case"]["owner"]


@pytest.mark.parametrize("javascript", [True, False])
def test_the_provider_took_it(running, sign_in, javascript):
    installed, mail, app = running
    reference = f"Q-{1040 + javascript}"
    intent, owner = time_out(running, reference, provider_took_it=True)

    page = sign_in(installed, owner, java_script_enabled=javascript)
    row = page.get_by_role("row").filter(has_text=reference)
    expect(row).to_contain_text("Unknown")
    expect(row).to_contain_text(owner)
    expect(page.get_by_role("complementary")).to_contain_text("Reconcile first, then decide")
    page.get_by_role("link", name=reference).click()
    expect(page.get_by_text("Retry is off.")).to_be_visible()
    expect(page.get_by_role("link", name="Retry")).to_have_count(0)
    page.get_by_label("Where did you look").fill("The log shows it queued.")
    page.get_by_label("I found it").check()
    page.get_by_role("button", name="Mark it accepted").click()
    expect(page.get_by_role("heading", level=1, name=reference)).to_contain_text("Accepted")
    assert (app.row(intent)["state"], len(mail.envelopes)) == ("accepted", 1)

    audit = sign_in(installed, "admin1", java_script_enabled=javascript)
    audit.get_by_role("link", name="Audit").click()
    audit.get_by_label("Kind").select_option("decisions")
    audit.get_by_role("button", name="Filter").click()
    entry = audit.get_by_role("row").filter(has_text=reference)
    for words in (owner, "UTC", "The log shows it queued.", "accepted. Source: A person's check"):
        expect(entry).to_contain_text(words)


def test_the_provider_lost_it_and_an_owner_approves_on_a_phone(running, sign_in):
    installed, mail, app = running
    intent, owner = time_out(running, "Q-1050", provider_took_it=False)

    page = sign_in(installed, owner)
    page.get_by_role("link", name="Q-1050").click()
    record(page, "The mail server's log", "Nothing found")
    expect(page.get_by_text("Not proof", exact=True)).to_be_visible()
    page.get_by_role("link", name="Resend at risk").click()
    confirm(page, "The customer is waiting.", "Ask for approval")
    assert mail.envelopes == []

    phone = sign_in(installed, "owner1", viewport={"width": 360, "height": 740}, is_mobile=True)
    phone.get_by_role("link", name="Approvals").click()
    phone.get_by_role("link", name="Review").click()
    for words in ("Nothing found", "If you approve", "If you reject", "Your quote"):
        expect(phone.get_by_text(words).first).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    confirm(phone, "A second copy does no harm.", "Approve: send again and risk a duplicate")
    assert app.reaches(intent, "accepted")["decisions"][0]["approved_by"] == "owner1"
    assert len(mail.envelopes) == 1
