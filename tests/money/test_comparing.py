"""Every import compares both ways, and so does the daily listing."""

import json
import zipfile
from collections import Counter
from contextlib import nullcontext
from datetime import timedelta
from io import BytesIO, StringIO
from zoneinfo import ZoneInfo

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import IntegrityError, transaction
from django.utils import timezone
from uuid_utils.compat import uuid7

from console.audit import pack, verifying
from ledger import db
from ledger.errors import Conflict, Refusal
from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation import restoring
from reconciliation.cases import owning
from reconciliation.comparisons import daily
from reconciliation.files import amounts, readings, tables
from reconciliation.imports import matching, uploads
from reconciliation.models import Case, DailyComparison, Import, Incident, LookUpTurn, PlanStep
from reconciliation.plans import drafting
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import dry_run, imported
from tests.support.exports import Sent
from tests.support.hosted import REJECT
from tests.support.hosting import on
from tests.support.mail import DROP, email
from tests.support.mail_logs import CUSTOMER, export
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import problem

pytestmark = pytest.mark.usefixtures("no_aws_but_the_tests_own")

HEADER = "id,Created date (UTC),Amount,Currency,Status,Charge ID,onceward_intent (metadata)"


def refund(hosted, number, *steps):
    params = {"charge": f"ch_{number}", "amount": 1000 + number}
    return hosted.send(*steps, payload={"path": "/v1/refunds", "params": params})


def line(row, **changes):
    own = {
        "id": row.result["id"],
        "at": f"{row.attempts.last().claimed_at:%Y-%m-%d %H:%M:%S}",
        "amount": f"{row.amount:.2f}",
        "currency": "gbp",
        "status": "succeeded",
        "charge": f"ch_of_{row.id.hex[-6:]}",
        "tag": str(row.id),
    }
    return ",".join((own | changes).values())


def found(channel, *lines, header=HEADER):
    differences = dry_run(channel, "\n".join([header, *lines])).comparison.differences
    return [(each.kind, each.intent, each.line) for each in differences]


@pytest.fixture
def month(hosted):
    """Six refunds, and an export with one difference of each kind."""
    rows = [refund(hosted, number) for number in range(6)]
    plain, doubled, missing, changed, undone, last = rows
    lines = [
        *map(line, (plain, doubled)),
        line(doubled, id="re_second"),
        line(changed, amount="110.03"),
        line(undone, status="failed"),
        line(last),
        line(last, id="re_by_hand", amount="7.00", tag=""),
    ]
    expected = [
        ("twice", str(doubled), 4),
        ("amount_differs", str(changed), 5),
        ("undone", str(undone), 6),
        ("not_at_provider", str(missing), None),
        ("not_in_ledger", None, 8),
    ]
    return rows, lines, expected


@on("stripe")
def test_each_kind_is_found_and_becomes_a_case_once(team, hosted, month, tmp_path):
    rows, lines, expected = month
    (path := tmp_path / "refunds.csv").write_text("\n".join([HEADER, *lines, "Total,,167.09"]))
    command = ["evidence", "import", str(path), "--channel", "hosted", "--person", "support1"]
    with pytest.raises(CommandError) as failed:
        call_command(*command, "--json", "--check", stdout=(out := StringIO()), stderr=StringIO())
    report = json.loads(out.getvalue())
    assert [(d["kind"], d["intent"], d["line"]) for d in report["discrepancies"]] == expected
    [sums] = report["sums"]
    assert (report["matched"], sums["ledger"], sums["provider"]) == (5, "60.15", "157.1")
    assert (failed.value.returncode, Case.objects.count()) == (1, 0)

    def cases():
        call_command(*command, "--apply", stdout=StringIO())
        return team.support.get("/cases?kind=discrepancy").json()["items"]

    assert {case["intent"] for case in cases()} == {row for _, row, _ in expected[:4]}
    hosted.configure(sole_sender=True)
    for case in cases():
        assert case["owner"]
        assert team.support.post(f"/cases/{case['id']}/explain", reason="Seen.").status_code == 200
    assert (Case.objects.count(), cases()) == (5, [])
    assert {team.app.state(row) for row in rows} == {"accepted"}


@on("stripe")
def test_the_result_is_a_page_a_file_and_part_of_the_pack(team, hosted, month):
    hosted.configure(sole_sender=True)
    text = "\n".join([HEADER, *month[1]]).encode()
    assert "Import evidence" in team.support.browser.get("/channels/hosted/").text
    upload = Tab(team.support, "/channels/hosted/import/", "dry run")
    path = upload.submit(file=SimpleUploadedFile("refunds.csv", text))["Location"]
    assert Tab(team.support, path, "Record as").submit(record="")["Location"] == path
    assert "GBP £60.15" in words(team.auditor.browser.get(path))
    listed = b"".join(team.auditor.browser.get(f"{path}?format=csv").streaming_content)
    assert listed.count(b"\n") == 6

    rowless = Case.objects.get(intent=None)
    for page in ("/", "/?view=discrepancy"):
        assert rowless.get_absolute_url() in team.support.browser.get(page).text
    Tab(team.owner, f"{rowless.get_absolute_url()}reassign/").submit(
        owner="support2", reason="Yours."
    )
    assert "You were given a case" in words(team.support2.browser.get("/inbox/"))
    pass_time(hours=5)
    owning.escalate_overdue()
    assert Case.objects.get(intent=None).owner.username.startswith("owner")
    with pytest.raises(IntegrityError), transaction.atomic():
        Case.objects.filter(intent=None).update(closed_at=timezone.now())
    tabs = [
        Tab(person, rowless.get_absolute_url(), "Explain it")
        for person in (team.support, team.owner)
    ]
    assert [tab.submit(reason="A goodwill refund.").status_code for tab in tabs] == [302, 409]
    Tab(team.support, f"{path}explain/", "Explain them").submit(reason="Corrected by hand.")
    assert not Case.objects.open()
    assert team.admin.browser.get("/audit/").status_code == 200
    pack.write(out := BytesIO(), pack.Scope(), by="test")
    assert zipfile.ZipFile(out).read("discrepancies.jsonl").count(b"A goodwill refund.") == 1
    assert verifying.verify(by="test").problem == ""


@on("stripe")
def test_the_wording_for_a_customer_is_true_to_the_providers_records(team, hosted, month):
    (plain, doubled, missing, changed, undone, last), lines, _ = month
    refused = refund(hosted, 6, REJECT)
    done_anyway = line(last, id="re_anyway", amount="10.06", tag=str(refused))
    imported(team, hosted.channel, "\n".join([HEADER, *lines, done_anyway]))

    def wording(row):
        page = words(team.support.browser.get(row.get_absolute_url()))
        return page.partition("What to tell the customer")[2].partition("Copy")[0].strip()

    assert "It may take some time to take effect" in wording(plain)
    assert "went through more than once. We are looking into it" in wording(doubled)
    assert "cannot find it in our provider's records" in wording(missing)
    assert "with another amount" in wording(changed)
    assert "reported that it failed" in wording(undone)
    assert "went through. We are looking into it" in wording(refused)
    for case in Case.objects.open():
        team.support.post(f"/cases/{case.id}/explain", reason="Seen.")
    assert wording(doubled).endswith("went through more than once.")
    assert wording(undone).endswith("reported that it failed.")
    assert wording(missing) == wording(plain)


@on("stripe")
def test_withdrawing_an_import_ends_the_cases_that_only_it_opened(team, hosted, month):
    hosted.configure(sole_sender=True)
    text = "\n".join([HEADER, *month[1]])
    files = [imported(team, hosted.channel, text) for _ in range(2)]
    for file, left in zip(files, (5, 0), strict=True):
        uploads.withdraw(file, actor=team.support.actor, reason="The test account's.")
        assert Case.objects.open().count() == left
    imported(team, hosted.channel, text)
    assert Case.objects.open().count() == 5


@on("stripe")
def test_a_file_proves_a_row_missing_only_if_it_could_have_shown_it(team, hosted):
    charge = {
        "path": "/v1/payment_intents",
        "params": {"amount": 5, "currency": "gbp", "confirm": True},
    }
    _, first, middle = (refund(hosted, number) for number in range(3))
    pass_time(minutes=1)
    hosted.send(payload=charge)
    last = refund(hosted, 3)
    refund(hosted, 4)
    pass_time(minutes=1)
    first.refresh_from_db()
    channel, missing = hosted.channel, [("not_at_provider", str(middle), None)]
    lines = [line(first, at=first.attempts.get().claimed_at.isoformat()), line(last)]
    assert found(channel, *lines) == missing
    assert found(channel, *(each.rpartition(",")[0] for each in lines)) == missing
    assert (
        found(
            channel, *lines, header=HEADER.replace("Created date (UTC)", "n").replace("Amount", "x")
        )
        == missing
    )
    assert found(channel, line(first, at=""), line(last, at="")) == []
    hosted.configure("same-account")
    assert found(hosted.channel, *lines) == []


@on("stripe")
def test_a_file_in_cents_or_in_another_zone_gives_the_same_result(hosted):
    rows = [refund(hosted, number) for number in range(6)]
    del rows[2]
    expected = found(hosted.channel, *map(line, rows))
    assert len(expected) == 1
    assert (
        found(hosted.channel, *(line(r, amount=f"{r.amount * 100:.0f}") for r in rows)) == expected
    )
    assert found(hosted.channel, *(line(r, amount=f"-£{r.amount:.2f}") for r in rows)) == expected
    assert found(hosted.channel, *(line(r, currency="eur") for r in rows))[0][0] == "amount_differs"
    table = tables.read("\n".join([HEADER, *map(line, rows)]).encode())
    run = matching.dry_run(
        hosted.channel, table, readings.Reading(zone=ZoneInfo("Asia/Tokyo")), as_of=db.now()
    )
    assert "about 9 hours from" in run.comparison.figures["cautions"][0]


@on("stripe")
def test_a_team_with_no_rows_learns_of_its_probable_duplicates(hosted):
    header = "id,Created date (UTC),Amount,Currency,Status,Customer ID,Description"
    lines = [
        "ch_1,2026-11-02 10:00,20.00,usd,Paid,cus_1,Order 1",
        "ch_2,2026-11-02 10:01,20.00,usd,Paid,cus_1,Order 1",
        "ch_3,2026-11-02 10:02,20.00,usd,Failed,cus_1,Order 1",
        "ch_4,2026-11-02 10:03,20.00,usd,Paid,cus_2,Order 1",
        "ch_5,2026-11-02 10:04,20.00,usd,Paid,cus_1,Order 2",
        "ch_6,2026-11-03 10:01,20.00,usd,Paid,cus_1,Order 1",
        "ch_6,2026-11-03 10:01,20.00,usd,Paid,cus_1,Order 1",
    ]
    differences = found(hosted.channel, *lines, header=header)
    assert Counter(kind for kind, *_ in differences) == {"twice": 1, "not_in_ledger": 5}
    assert differences[0] == ("twice", None, 3)


def test_any_api_is_compared_by_reference_and_the_payloads_own_amount(team):
    channel = team.channel(amount_at="/cents", currency="USD")
    rows = [team.send(channel, {"cents": 1000 + n}, reference=f"R-{n}") for n in range(3)]
    team.provider.will(400)
    failed = team.send(channel, {"cents": 5}, reference="R-9")
    now = db.now().isoformat()
    lines = [f"R-{n},{now},{sum_},ok" for n, sum_ in enumerate(["10.00", "10.01", "10.20"])]
    text = "\n".join(["Reference,Time,Amount,Status", *lines, lines[0], f"R-9,{now},0.05,ok"])
    differences = dry_run(channel, text).comparison.differences
    assert [(each.kind, each.intent) for each in differences] == [
        ("twice", str(rows[0])),
        ("amount_differs", str(rows[2])),
        ("not_in_ledger", str(failed)),
    ]
    imported(team, channel, text)
    assert problem(team.owner.retry(failed)) == (409, "proof_required")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.50", "1,234", "$5"], ["1234.5", "1234", "5"]),
        (["1.234,50", "1.234", "18,5 €"], ["1234.5", "1234", "18.5"]),
        (["(18.50)", "1 234.00", "18.499999999999996"], ["-18.5", "1234", "18.5"]),
        (["\uff11\uff18\uff0e\uff15\uff10", "1\u00a0234.00"], ["18.5", "1234"]),
        (["n/a", "", "1e5", "0.125"], [None, None, None, "0.125"]),
    ],
)
def test_amount_spellings(cells, values):
    assert [a and f"{a:f}" for a in amounts.read(list(enumerate(cells)), "")] == values


@pytest.mark.parametrize(
    ("text", "caution"),
    [
        ("id,Time,Amount\np1,2026-11-02 10:00,5\np2,2026-11-02 10:01,#REF!", "1, first line 3"),
        ("id,Time,Amount\np1,2026-11-02 10:00,1.23E+03", "no readable amount: 1"),
        ("id,Customer,Amount\np1,cus_1,5\np2,cus_1,5", "no duplicates among lines with no row"),
    ],
)
def test_what_the_figures_leave_out_is_kept_with_them(team, tmp_path, text, caution):
    team.channel()
    (path := tmp_path / "export.csv").write_text(text)
    command = ["evidence", "import", str(path), "--channel", "crm", "--person", "support1"]
    call_command(*command, "--json", "--apply", stdout=(out := StringIO()), stderr=StringIO())
    [said] = json.loads(out.getvalue())["cautions"]
    assert caution in said
    assert said in words(team.auditor.browser.get(Import.objects.get().get_absolute_url()))


def test_the_command_says_how_to_name_a_column(team, tmp_path):
    team.channel()
    (path := tmp_path / "export.csv").write_text("Paid on,Payee,Amount\n2026-11-02,Acme,5")
    command = ["evidence", "import", str(path), "--channel", "crm", "--person", "support1"]
    with pytest.raises(CommandError, match="--column"):
        call_command(*command)
    call_command(*command, "--column", "recipient=Payee", stdout=(out := StringIO()))
    assert "Not in the ledger: 1" in out.getvalue()


def test_an_amount_that_could_be_two_is_asked_about():
    with pytest.raises(Refusal, match="line 2 has '1,234'"):
        amounts.read([(2, "1,234")], "")
    assert amounts.read([(2, "1,234")], ".") == [1234]


@on("stripe")
def test_the_daily_comparison_runs_by_itself_and_says_how_far_it_agrees(team, hosted):
    def a_day_later():
        pass_time(hours=24, minutes=1)
        for effect in hosted.fake.effects:
            effect.at -= timedelta(hours=24, minutes=1)
        daily.run_due()
        return words(team.support.browser.get("/channels/hosted/"))

    rows = [refund(hosted, number) for number in range(7)]
    daily.run_due()
    assert not Import.objects.exists()
    assert "It is known to agree through" in a_day_later()
    assert Import.objects.get().comparison["matched"] == 7
    refund(hosted, 8)
    hosted.fake.effects.pop()
    hosted.fake.act(str(rows[0]), {"amount": "1000"})
    hosted.fake.read_script.append(Reply(429, {}))
    assert "could not be made" in a_day_later()
    pass_time(minutes=16)
    daily.run_due()
    kinds = {row.discrepancies.get().kind for row in Intent.objects.filter(case__isnull=False)}
    assert kinds == {"twice", "not_at_provider"}
    assert daily.agreement(hosted.channel).agrees_through < db.now() - timedelta(hours=23)


@on("stripe")
@pytest.mark.parametrize("may_read_events", [True, False])
def test_the_daily_comparison_finds_an_old_refund_that_has_failed(team, hosted, may_read_events):
    row, nothing = refund(hosted, 1), Reply(200, {"data": [], "has_more": False})
    pass_time(days=5)
    now = int(db.now().timestamp())
    failed = hosted.fake.thing(hosted.fake.effects[0]) | {"status": "failed"}
    failed["created"] = now - 5 * 86_400
    event = {"id": "evt_1", "type": "refund.failed", "created": now, "data": {"object": failed}}
    events = Reply(200, {"data": [event]}) if may_read_events else Reply(403, {"error": {}})
    hosted.fake.read_script += [nothing, nothing, Reply(500, {}), nothing, nothing, events]
    with pytest.raises(Conflict):
        daily.compare_now(hosted.channel, actor=team.support.actor)
    LookUpTurn.objects.all().delete()
    _, comparison = daily.compare_now(hosted.channel, actor=team.support.actor)
    cases = list(Case.objects.values_list("intent", "kind"))
    assert cases == [(row.id, "undone")] * may_read_events
    assert len(comparison.figures["cautions"]) == (not may_read_events)


@on("stripe")
def test_after_a_restore_the_forgotten_actions_are_found(team, hosted):
    refund(hosted, 1)
    forgotten = hosted.fake.act(str(uuid7()), {"amount": "700"})
    hosted.fake.act("", {"amount": "800"})
    restoring.commits_were_lost(actor=team.owner.actor, reason="Restored.")
    DailyComparison.objects.update(next_at=db.now())
    LookUpTurn.objects.all().delete()
    daily.run_due()
    assert Case.objects.get().discrepancy.provider_id == forgotten.id


@on("ses")
@pytest.mark.parametrize("is_answered", [False, True])
def test_both_copies_of_a_resent_mail_open_an_incident_and_bar_a_third(team, hosted, is_answered):
    row = hosted.unknown()
    team.owner.find(row, "nothing_found")
    team.owner.decide(row, "resend_at_risk")
    hosted.fake.will(*[] if is_answered else [LOSE_REPLY])
    dispatch.drain(hosted.channel.id)
    text = export("ses", *(Sent(e.id, e.at, CUSTOMER) for e in hosted.fake.effects))
    assert dry_run(hosted.channel, text).groups()["Done more than once"]
    file = imported(team, hosted.channel, text)
    assert (Incident.objects.get().kind, Incident.objects.get().intent) == ("duplicate", row)
    assert file.listings.get(discrepancy__intent=row).discrepancy.kind == "twice"
    assert team.owner.decide(row, "resend_at_risk").status_code == 409


def test_a_line_that_another_row_could_explain_is_nobodys_match(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    team.send(channel, email(cc=["b@example.com"]))
    mail_server.faults["."] = DROP
    assert team.send(channel, email()).state == "unknown"
    text = f"Recipient,Subject,Time,Status\n{CUSTOMER[0]},Your quote,{db.now().isoformat()},sent"
    assert [result.resemblance for result in dry_run(channel, text).results] == ["contested"]


def test_a_refusal_that_another_column_contradicts_proves_nothing(team):
    row = team.unknown()
    run = dry_run(row.channel, f"Key,Status,Payment\n{row},Declined,Accepted\n")
    assert [result.finding for result in run.results] == ["inconclusive"]
    assert any("'Payment' says accepted" in caution for caution in run.cautions)


def test_what_was_said_of_every_line_is_not_said_of_a_blank_status(team):
    row = team.unknown()
    file = imported(team, row.channel, f"Key,Status\n{row},\n", meanings={"": "accepted"})
    assert file.evidence.get().finding == "inconclusive"


def test_nothing_is_decided_on_a_file_that_could_not_have_shown_the_row(team):
    row = team.unknown(step=LOSE_REQUEST)
    imported(team, row.channel, "Message ID,Status\nm1,sent\n")
    assert problem(team.owner.decide(row, "close")) == (409, "reconciliation_required")
    plan = drafting.draft(Intent.objects.all(), step=PlanStep.CLOSE, actor=team.owner.actor)
    assert plan.items.get().outcome == "skipped"


def test_withdrawing_what_a_row_was_closed_on_reopens_it(team):
    channel = team.channel()
    alone, checked, shown = (team.unknown(channel) for _ in range(3))
    team.support.find(checked, "nothing_found")
    file = imported(team, channel, f"Key,Status\n{shown},sent\n")
    for row in (alone, checked):
        assert team.owner.decide(row, "close").status_code == 201
    assert uploads.withdraw(file, actor=team.owner.actor, reason="Another channel's.") == 1
    assert [team.app.state(row) for row in (alone, checked)] == ["unknown", "closed"]
    assert team.app.row(alone)["case"]["kind"] == "unknown"


def test_a_currency_that_cannot_be_read_is_not_taken_for_the_others(team, tmp_path):
    team.channel()
    (path := tmp_path / "export.csv").write_text("id,Amount,Currency\np1,5,GBP\np2,5,$")
    with pytest.raises(CommandError, match="line 3"):
        call_command("evidence", "import", str(path), "--channel", "crm", "--person", "support1")


@pytest.mark.parametrize(("amount", "passes"), [("5.00", True), ("#####", False)])
def test_a_check_fails_for_an_amount_that_it_could_not_compare(team, tmp_path, amount, passes):
    channel, paid = team.channel(), {"value": "5", "currency": "GBP"}
    first, second = (team.send(channel, {"n": n}, amount=paid) for n in (1, 2))
    text = f"Onceward-Intent-Id,Amount\n{first},5.00\n{second},{amount}"
    (path := tmp_path / "export.csv").write_text(text)
    command = ["evidence", "import", str(path), "--channel", "crm", "--person", "support1"]
    with nullcontext() if passes else pytest.raises(CommandError):
        call_command(*command, "--check", "--json", stdout=(out := StringIO()), stderr=StringIO())
    figures = json.loads(out.getvalue())
    assert (figures["matched"], figures["amounts_not_compared"]) == (2, 0 if passes else 1)


def test_a_check_fails_if_no_amount_in_the_file_can_be_read(team, tmp_path):
    row = team.send(team.channel(), amount={"value": "5", "currency": "GBP"})
    (path := tmp_path / "export.csv").write_text(f"Onceward-Intent-Id,Amount\n{row},#####")
    command = ["evidence", "import", str(path), "--channel", "crm", "--person", "support1"]
    with pytest.raises(CommandError):
        call_command(*command, "--check", "--json", stdout=(out := StringIO()), stderr=StringIO())
    assert json.loads(out.getvalue())["amounts_not_compared"] == 1
