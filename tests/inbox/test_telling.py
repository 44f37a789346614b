from console import tasks
from ledger.access import roles
from ledger.models import Intent
from reconciliation import inbox, sweep
from reconciliation.cases import owning
from reconciliation.decisions import approvals
from reconciliation.inbox import mailing, pruning, reading
from reconciliation.models import Case
from reconciliation.plans import control, drafting
from tests.support.database import pass_time
from tests.support.tabs import Tab, words
from tests.support.waiting import together

HTMX = {"HX-Request": "true"}


def told(person, *fields):
    found = person.get("/inbox").json()
    return [tuple(entry[name] for name in fields) if fields else entry["kind"] for entry in found]


def ask(team, person, intent):
    person.find(intent, "nothing_found")
    return person.decide(intent, "resend_at_risk")


def test_a_new_owner_is_told_by_whom_and_why_and_nobody_of_their_own_act(team):
    intent = team.unknown()
    [entry] = team.support.get("/inbox").json()
    assert set(entry) == {"kind", "intent", "by", "text", "at", "read"}
    assert (entry["intent"], entry["by"], entry["read"]) == (str(intent.id), "system:rota", False)
    for owner in ("support2", "support1"):
        owning.change(intent, actor=team.support.actor, owner=owner, reason="<b>Shift</b> over.")
    assert told(team.support) == ["assigned"]
    assert told(team.support2, "by", "text") == [
        ("support1", "You were given a case: <b>Shift</b> over.")
    ]
    assert "&lt;b&gt;Shift" in team.support2.browser.get("/inbox/").text
    roles.set_people(team.service, roles.SUPPORT, [team.support.holder])
    assert told(team.support2) == []


def test_an_outage_a_handover_and_a_sweep_are_one_entry_each(team):
    channel = team.channel()
    ids = [team.unknown(channel).id for _ in range(6)]
    cases = Case.objects.filter(intent__in=ids)
    owning.hand_over(cases, actor=team.support.actor, owner="support2", reason="Home time.")
    assert told(team.support2, "text") == [
        ("You were given 6 cases: Home time.",),
        ("You were given 3 cases: Nobody knows whether the provider took it.",),
    ]
    first = team.support2.get("/inbox?limit=1")
    following = first["Link"].partition(">")[0].removeprefix("</api/v1")
    assert [entry["by"] for entry in team.support2.get(following).json()] == ["system:rota"]
    roles.set_people(team.service, roles.OWNER, [team.owner.holder])
    pass_time(hours=5)
    together(3, lambda _: owning.escalate_overdue())
    assert told(team.owner, "text") == [("6 cases were escalated to you: The review is overdue.",)]


def test_those_who_may_answer_are_asked_and_the_requester_hears_each_answer(team):
    intent = team.unknown()
    team.owner.approve(ask(team, team.support2, intent), "reject")
    assert told(team.owner2, "kind", "read") == [("approval_requested", True)]
    assert told(team.support) == ["assigned"]
    team.support2.approve(ask(team, team.support2, intent), "withdraw")
    ask(team, team.support2, intent)
    team.support.find(intent, "inconclusive")
    team.owner2.approve(ask(team, team.support2, intent))
    assert told(team.support2, "kind", "by") == [
        ("approved", "owner2"),
        ("lapsed", "support1"),
        ("rejected", "owner1"),
    ]


def test_support_may_answer_an_owner(team):
    ask(team, team.owner, team.unknown(team.channel(criticality="critical")))
    assert told(team.owner) == []
    assert told(team.owner2) == told(team.support2) == ["approval_requested"]


def test_a_plan_is_one_entry_however_it_ends(team):
    channel, author = team.channel(), team.support.actor
    for _ in range(2):
        team.support.find(team.unknown(channel), "nothing_found")
    plans = [drafting.draft(Intent.objects.all(), step="close", actor=author) for _ in range(3)]
    for plan in plans:
        control.submit(plan, actor=author, reason="Too late now.", sends_per_second=1)
    assert told(team.owner, "kind", "intent") == [("approval_requested", None)] * 3
    approvals.reject(plans[0], actor=team.owner.actor, reason="No.")
    control.approve(plans[1], actor=team.owner.actor, reason="Yes.")
    pass_time(hours=25)
    sweep.sweep()
    sweep.sweep()
    assert told(team.support) == ["lapsed", "approved", "rejected", "assigned"]
    assert "Your plan was rejected" in words(team.support.browser.get("/inbox/"))


def test_marking_read_from_a_stale_tab_leaves_what_came_since(team):
    intent, me = team.unknown(), team.support
    tab = Tab(me, "/inbox/")
    inbox.notify([me.holder], kind="mentioned", intent=intent, by=team.owner.actor, text="Seen?")
    update = me.browser.get("/inbox/", {"through": tab.fields["through"]}, headers=HTMX)
    assert "1 new: refresh" in update.text
    for _ in range(2):
        assert tab.submit().status_code == 302
    assert told(me, "kind", "read") == [("mentioned", False), ("assigned", True)]
    assert '<span class="count">1</span>' in me.browser.get("/menu/", headers=HTMX).text
    mention = me.browser.get("/inbox/").context["entries"].items[0].id
    assert team.owner.browser.post("/inbox/read/", {"open": mention}).status_code == 404
    assert Tab(me, "/inbox/").submit(open=mention)["Location"] == intent.get_absolute_url()
    assert 'class="count"' not in me.browser.get("/menu/", headers=HTMX).text


def test_an_open_approvals_page_hears_of_answers_and_new_requests(team):
    def opened(person):
        query = person.browser.get("/approvals/").context["update_query"]
        return lambda: words(person.browser.get(f"/approvals/?{query}", headers=HTMX))

    empty = opened(team.owner)
    asked = ask(team, team.support, team.unknown())
    assert "1 request is waiting for approval" in empty()
    own = words(team.support.browser.get("/approvals/"))
    own += words(team.support.browser.get(f"/approvals/{asked.json()['id']}/"))
    assert "Your request is waiting for someone else" in own
    assert "you approve" not in own
    showing = opened(team.support)
    assert showing() == ""
    team.owner.approve(asked, "reject")
    assert "Rejected by owner1" in showing()


def test_the_tidy_forgets_only_entries_that_were_read_long_ago(team, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_AT_ONCE", 1)
    intent, person = team.unknown(), team.support2
    mailing.choose(person.holder, by_email=True)

    def tell(text):
        inbox.notify(
            [person.holder], kind="mentioned", by=team.owner.actor, text=text, intent=intent
        )

    tell("old"), tell("old too")
    reading.mark_read(person.actor, through=None)
    tell("read lately")
    pass_time(days=2)
    reading.mark_read(person.actor, through=None)
    pass_time(days=89)
    tasks.tidy()
    assert told(person, "text") == [("You were mentioned: read lately",)]
    assert told(team.support) == ["assigned"]
