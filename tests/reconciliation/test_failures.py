"""A failed row is in somebody's list until it is retried or dropped."""

from ledger.access import roles
from ledger.models import History
from ledger.sending import dispatch
from reconciliation.cases import owning
from reconciliation.models import Case
from tests.support.tabs import Tab, words
from tests.support.team import problem


def failed(team, count=1):
    channel = team.channel()
    team.provider.will(*[422] * count)
    return [team.send(channel, reference=f"F-{number}") for number in range(count)]


def shown(person, view):
    return [row.intent for row in person.browser.get("/", {"view": view}).context["rows"]]


def marked_failed(team, person):
    intent = team.unknown(reference="marked")
    person.find(intent, "not_accepted")
    assert person.decide(intent, "mark_failed").status_code == 201
    return intent


def test_failed_rows_are_shared_out_and_counted(team):
    first, second = failed(team, 2)
    assert (shown(team.support, "mine"), shown(team.support2, "mine")) == ([first], [second])
    assert shown(team.owner, "failed") == [first, second]
    assert team.support.row(first)["case"]["kind"] == "failed"
    page = words(team.support.browser.get("/"))
    assert ("Mine 1" in page, "Failed 2" in page, "Nothing here needs" in page) == (
        True,
        True,
        False,
    )
    bearer = {"Authorization": f"Bearer {team.app.token}"}
    metrics = team.support.browser.get("/metrics", headers=bearer).text
    assert 'onceward_failed_intents{channel="crm",service="quotes"} 2.0' in metrics


def test_a_row_stays_with_whoever_marked_it_failed_until_it_is_retried_or_dropped(team):
    retried, dropped = marked_failed(team, team.owner), failed(team)[0]
    assert shown(team.owner, "mine") == [retried]
    team.owner.retry(retried)
    team.app.post(f"/intents/{dropped}/cancel", reason="Not needed.")
    assert shown(team.owner, "mine") == shown(team.owner, "failed") == []


def test_a_dismissed_row_that_fails_again_is_work_again(team, provider):
    [intent] = failed(team)
    path = f"/intents/{intent}/dismiss"
    assert team.owner.post(path, reason=" ").status_code == 400
    first = team.owner.post(path, reason="A test order.").json()
    assert team.support.post(path, reason="Me too.").json() == first
    assert (shown(team.owner, "failed"), team.app.state(intent)) == ([], "failed")
    assert History.objects.get(event="dismissed").actor == first["dismissed_by"] == "owner1"
    version = team.owner.row(intent)["version"]
    team.owner.retry(intent)
    assert problem(team.owner.post(path, reason="x")) == (409, "not_failed")
    provider.will(422)
    dispatch.drain(intent.channel_id)
    assert problem(team.owner.post(path, reason="x", version=version)) == (409, "stale_version")
    assert (shown(team.support, "mine"), provider.effects) == ([intent], [])


def test_a_dismissed_row_asks_for_no_retry_and_promises_no_inquiry(team):
    [intent] = failed(team)
    advice = ("Fix the cause, then retry", "We are looking into why")
    pages = [team.support.browser.get(intent.get_absolute_url())]
    team.owner.post(f"/intents/{intent}/dismiss", reason="A test order.")
    pages.append(team.support.browser.get(intent.get_absolute_url()))
    before, after = map(words, pages)
    assert [page.text.count("button primary") for page in pages] == [1, 0]
    assert [(text in before, text in after) for text in advice] == [(True, False)] * 2
    assert "we are not planning to try again" in after


def test_a_row_that_failed_again_refuses_an_older_tab_without_a_version_number(team, provider):
    [intent] = failed(team)
    tab = Tab(team.support, f"/intents/{intent}/dismiss/")
    team.owner.retry(intent)
    provider.will(422)
    dispatch.drain(intent.channel_id)
    answer = tab.submit(reason="A test order.")
    assert (answer.status_code, Case.objects.get().dismissed_at) == (409, None)
    assert "after you opened the page. Its timeline has something new." in words(answer)


def test_an_older_tab_dismisses_and_reassigns_nothing_and_keeps_its_words(team):
    [intent] = failed(team)
    tabs = [Tab(team.support, f"/intents/{intent}/{verb}/") for verb in ("dismiss", "reassign")]
    Tab(team.owner, f"/intents/{intent}/reassign/").submit(owner="owner2", reason="Yours.")
    team.owner2.retry(intent)
    for tab in tabs:
        answer = tab.submit(reason="My words.")
        assert (answer.status_code, "My words." in answer.text) == (409, True)
    failure = Case.objects.get()
    assert (failure.owner.username, failure.dismissed_at) == ("owner2", None)


def test_many_are_reassigned_and_dismissed_at_once_but_not_later_arrivals(team):
    failed(team, 3)
    in_doubt = team.unknown()

    def tab(path):
        opened = team.owner.browser.post(path, {"scope": "all"})
        return Tab(team.owner, path, response=opened)

    tab("/cases/reassign/?view=all").submit(owner="owner1", reason="My shift.")
    assert len(shown(team.owner, "mine")) == 4
    dismissing = tab("/failures/dismiss/?view=mine")
    team.support.retry(shown(team.owner, "failed")[-1])
    team.provider.will(422)
    [late] = failed(team)
    stale = dismissing.submit(reason="Test orders.")
    assert stale.status_code == 409
    again = dismissing.after(stale)
    assert [again.submit(reason="Test orders.").status_code for _ in range(2)] == [302, 302]
    assert (shown(team.owner, "failed"), shown(team.owner, "mine")) == ([late], [in_doubt])
    assert History.objects.filter(event="dismissed").count() == 3


def test_a_leavers_failed_rows_are_shared_out(team):
    [intent] = failed(team)
    roles.set_people(team.service, roles.SUPPORT, [team.support2.holder])
    owning.reassign_orphans(actor=team.admin.actor)
    assert shown(team.support2, "mine") == [intent]


def test_the_rows_page_offers_only_what_its_reader_may_do(team):
    [intent] = failed(team)

    def panel(person):
        text = person.browser.get(intent.get_absolute_url()).text
        return text, [word for word in ("Take it", "Reassign", "Dismiss<") if word in text]

    assert panel(team.owner)[1] == ["Take it", "Reassign", "Dismiss<"]
    assert panel(team.support)[1] == ["Reassign", "Dismiss<"]
    assert panel(team.auditor)[1] == []
    team.owner.post(f"/intents/{intent}/dismiss", reason="<b>Test</b>")
    text, offered = panel(team.owner)
    assert ("owner1 dismissed" in text, "&lt;b&gt;Test" in text, offered) == (True, True, [])
