import pytest

from console.config import save
from console.config.specs import ServiceSpec
from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation import sweep
from reconciliation.cases import owning
from reconciliation.models import InboxEntry
from tests.support.database import pass_time
from tests.support.mail import DROP
from tests.support.tabs import Tab, words


@pytest.fixture
def mail(team, mail_server):
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    route = {"channel": "mail", "from": "onceward@example.com", "to": ["ops@example.com"]}
    save.alerting(ServiceSpec(name="quotes", owners=[], alerts=[route]))
    return channel


def wish(person, by_email="on"):
    Tab(person, "/accounts/", "Send my inbox").submit(by_email=by_email)


def sent(channel):
    sweep.sweep()
    dispatch.drain(channel.id)
    return Intent.objects.filter(channel=channel).count()


def test_the_account_page_says_when_no_mail_can_go(team):
    wish(team.support)
    assert "No email can be sent for quotes" in words(team.support.browser.get("/accounts/"))
    team.unknown()
    sweep.sweep()
    assert not sweep.is_needed()


def test_a_storm_is_one_mail_in_five_minutes_and_holds_no_content(team, mail, mail_server):
    wish(team.support)
    channel = team.channel()
    for n in range(5):
        intent = team.unknown(channel, reference=f"private{n}")
        assert sent(mail) == 1
    owning.change(intent, actor=team.owner.actor, owner="support1", reason="private")
    pass_time(minutes=5)
    assert sent(mail) == sent(mail) == 2
    assert [e.rcpt_tos for e in mail_server.envelopes] == [["support1@example.com"]] * 2
    assert "You were given 3 cases." in str(mail_server.messages[1])
    assert "private" not in str(mail_server.messages[1])
    owning.escalate(intent, actor=team.support.actor, reason="Money.")
    owning.change(intent, actor=team.owner.actor, owner="support1", reason="Back.")
    wish(team.support, None)
    pass_time(minutes=5)
    assert sent(mail) == 2


def test_a_mail_in_doubt_is_a_case_but_sends_no_mail(team, mail, mail_server):
    for person in (team.support, team.support2, team.owner, team.owner2):
        wish(person)
    mail_server.faults["."] = DROP
    team.unknown(team.channel(review_within="24h"))
    for _ in range(3):
        assert sent(mail) == 1
        pass_time(hours=5)
    about_the_mail = InboxEntry.objects.filter(intent__channel=mail).order_by("id")
    assert [entry.kind for entry in about_the_mail] == ["assigned", "escalated"]


def test_mail_waits_for_a_paused_route(team, mail):
    wish(team.support)
    team.owner.post("/channels/mail/pause", reason="Their outage.")
    team.unknown()
    assert sent(mail) == 0
    team.owner.post("/channels/mail/resume", reason="Over.")
    pass_time(minutes=5)
    assert sent(mail) == 1
