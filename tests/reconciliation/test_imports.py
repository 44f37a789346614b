import hashlib
import io
import zipfile
from datetime import UTC, datetime
from io import StringIO
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from ledger import db
from ledger.errors import Refusal
from ledger.sending import dispatch
from reconciliation.files import dates, readings, tables
from reconciliation.imports import matching, uploads
from reconciliation.models import Evidence, Import
from tests.support.database import pass_time
from tests.support.team import problem

HEADER = ["Created", "Message ID", "Idempotency Key", "Recipient", "Status"]


def as_text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def as_workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["About this export"])
    sheet = book.create_sheet()
    for row in [["Activity"], [], *rows]:
        is_time = row and row[0].startswith("2026")
        sheet.append([None, datetime.fromisoformat(row[0]), *row[1:]] if is_time else [None, *row])
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "plain": lambda rows: as_text(rows).encode(),
    "Excel in Germany": lambda rows: as_text(rows, ";", "\r\n").encode("cp1252"),
    "Unicode text": lambda rows: as_text(rows, "\t", "\r\n").encode("utf-16"),
    "a separator line": lambda rows: ("sep=|\n" + as_text(rows, "|")).encode("utf-8-sig"),
    "a title, gaps and capitals": lambda rows: (
        "Activity, all streams\n\n" + as_text(rows, " , ", "\n,,\n").upper()
    ).encode(),
    "a workbook": as_workbook,
}


@pytest.fixture
def outage(team):
    channel = team.channel()
    names = ("taken", "refused", "lookalike", "absent")
    intents = {name: team.unknown(channel, recipient=f"{name}@example.com") for name in names}
    rows = [
        HEADER,
        ["2026-01-31 14:30:00", "m1", str(intents["taken"].id), "taken@example.com", "Delivered"],
        ["2026-01-31 14:31:00", "", str(intents["refused"].id), "refused@example.com", "Rejected"],
        ["2026-01-31 14:32:00", "m2", "", "lookalike@example.com", "Delivered"],
        ["2026-01-31 14:33:00", "m3", "", "zoë@example.com", "Delivered"],
    ]
    return channel, intents, rows


def dry_run(channel, raw, **reading):
    return matching.dry_run(channel, tables.read(raw), readings.Reading(**reading), as_of=db.now())


def findings(run):
    return [result.finding for result in run.results]


@pytest.mark.parametrize("way", SAVED)
def test_a_file_means_the_same_however_it_was_saved(outage, way):
    channel, _, rows = outage
    run = dry_run(channel, SAVED[way](rows))
    assert findings(run) == ["accepted", "not_accepted", "inconclusive", "inconclusive"]
    assert "does not cover the attempt" in run.results[3].note
    unasked = [each.record.recipient for each in run.comparison.differences]
    assert unasked == ["lookalike@example.com", "zoë@example.com"]
    assert run.period[0] == datetime(2026, 1, 31, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelled",
    [
        "2026-07-31T13:30:00Z",
        "2026-07-31 14:30",
        "31/07/2026 14:30",
        "7/31/2026 2:30 PM",
        "31.07.2026 14:30:00",
        "Fri, 31 Jul 2026 15:30:00 +0200",
        "July 31, 2026 at 2:30pm GMT+1",
        "1785504600",
        "1785504600000",
        "46234.6041666667",
    ],
)
def test_date_spellings(spelled):
    [moment] = dates.read([(2, spelled)], "", ZoneInfo("Europe/London"))
    assert abs((moment - datetime(2026, 7, 31, 13, 30, tzinfo=UTC)).total_seconds()) < 1


def test_an_ambiguous_date_is_asked_about_unless_another_line_settles_it():
    with pytest.raises(dates.AmbiguousDate, match="line 2 has '01/02/2026'"):
        dates.read([(2, "01/02/2026")], "", UTC)
    assert dates.read([(2, "01/02/2026")], "mdy", UTC)[0].month == 1
    assert dates.read([(2, "01/02/2026"), (3, "13/02/2026")], "", UTC)[0].month == 2
    assert dates.read([(2, "14:30"), (3, "soon"), (4, "9" * 32 + "h")], "", UTC) == [None] * 3


def test_a_refusal_is_proof_only_for_every_attempt_and_after_the_settle_time(team, outage):
    channel, intents, rows = outage
    raw = SAVED["plain"](rows)
    assert findings(dry_run(team.channel(settle_time="1h"), raw))[1] == "inconclusive"
    team.channel()
    team.owner.find(intents["refused"], "nothing_found")
    team.owner.decide(intents["refused"], "resend_at_risk")
    team.provider.will(500)
    dispatch.drain(channel.id)
    assert findings(dry_run(channel, raw))[1] == "inconclusive"
    assert findings(dry_run(channel, as_text([*rows, rows[2]]).encode()))[1] == "inconclusive"


@pytest.mark.parametrize(
    ("refused", "finding"),
    [
        (["a@example.com"], "inconclusive"),
        ([""], "inconclusive"),
        (["a@example.com", "b@example.com"], "not_accepted"),
        (["a@example.com; b@example.com"], "not_accepted"),
    ],
)
def test_a_refusal_is_proof_only_for_every_recipient(team, refused, finding):
    intent = team.unknown(channel := team.channel(), recipient=["a@example.com", "b@example.com"])
    rows = [["Key", "Recipient", "Status"], *([str(intent.id), to, "Rejected"] for to in refused)]
    assert findings(dry_run(channel, as_text(rows).encode())) == [finding]


def test_a_reference_matches_surely_only_if_one_row_has_it(team):
    channel = team.channel()
    team.send(channel, reference="A-1", purpose="quote")
    team.unknown(channel, reference="A-1", purpose="receipt")
    team.unknown(channel, reference="A-2")
    team.send(team.channel("same-address"), reference="A-3", purpose="quote")
    team.unknown(channel, reference="A-3", purpose="receipt")
    raw = b"Reference\na-1\na-2\na-3\n"
    assert findings(dry_run(channel, raw)) == ["inconclusive"] * 3
    told = dry_run(channel, raw, meanings={"": "accepted"})
    assert findings(told) == ["inconclusive", "accepted", "inconclusive"]


@pytest.mark.parametrize(
    ("line", "finding"),
    [
        ("NOW,Q-1,Jo <joann@example.com>,Rejected", "not_accepted"),
        ("NOW,Q-1,ann@example.com,Rejected", "inconclusive"),
        ("2020-01-31 10:00,Q-1,joann@example.com,Rejected", "inconclusive"),
    ],
)
def test_a_line_with_the_reference_must_fit_the_row(team, line, finding):
    channel = team.channel()
    team.unknown(channel, reference="Q-1", recipient="joann@example.com")
    line = line.replace("NOW", db.now().isoformat())
    raw = f"Time,Reference,Recipient,Delivery Status\n{line}\n".encode()
    assert findings(dry_run(channel, raw)) == [finding]


def test_a_file_does_not_overturn_an_acceptance(team, outage):
    channel, intents, rows = outage
    team.support.find(intents["refused"], "accepted")
    (file := uploads.receive(channel, "a.csv", SAVED["plain"](rows), actor=team.owner.actor)).save()
    uploads.record(file, readings.Reading(), actor=team.owner.actor)
    for action in ("mark_failed", "resend_at_risk"):
        assert problem(team.owner.decide(intents["refused"], action)) == (409, "proof_required")


def test_settle_time_is_counted_to_the_upload(team):
    channel = team.channel(settle_time="1h")
    raw = f"Key,Status\n{team.unknown(channel).id},Rejected\n".encode()
    file = uploads.receive(channel, "log.csv", raw, actor=team.support.actor)
    file.save()
    pass_time(hours=2)
    assert uploads.record(file, readings.Reading(), actor=team.support.actor)["inconclusive"] == 1


def test_two_deliveries_in_a_file_allow_no_third(team):
    intent = team.unknown(channel := team.channel())
    raw = f"Key,Status,Message ID\n{intent.id},Delivered,m1\n{intent.id},Delivered,m2\n".encode()
    file = uploads.receive(channel, "log.csv", raw, actor=team.support.actor)
    file.save()
    uploads.record(file, readings.Reading(), actor=team.support.actor)
    assert problem(team.owner.decide(intent, "resend_at_risk")) == (409, "proof_required")


def test_the_page_asks_corrects_records_once_and_keeps_the_hash(team, outage):
    _, intents, rows = outage
    team.support.find(intents["absent"], "accepted")
    raw = (
        as_text([["A", "B", "C", "D", "E"], *rows[1:]]).replace("2026-01-31", "01/02/2026").encode()
    )
    browser = team.support.browser
    path = browser.post("/channels/crm/import/", {"file": SimpleUploadedFile("log.csv", raw)})[
        "Location"
    ]
    form = {
        "identifier": "2",
        "status": "4",
        "time": "0",
        "zone": "UTC",
        "means:rejected": "inconclusive",
    }
    assert "which part is the day" in browser.post(path, form).text
    form |= {"date_order": "dmy", "record": ""}
    shown = browser.post(path, form).context["shown"]
    assert Evidence.objects.count() == 1
    for _ in range(2):
        assert browser.post(path, {**form, "shown": shown}).status_code == 302
    imported = Evidence.objects.filter(origin="import").order_by("intent")
    assert [e.resemblance or e.finding for e in imported] == [
        "accepted",
        "inconclusive",
        "out_of_sight",
        "out_of_sight",
    ]
    assert hashlib.sha256(raw).hexdigest() in imported[0].source
    assert Import.objects.get().content is None
    assert {team.app.state(intent) for intent in intents.values()} == {"unknown"}
    assert problem(team.support.decide(intents["lookalike"], "mark_failed")) == (
        409,
        "reconciliation_required",
    )
    assert team.support.decide(intents["absent"], "mark_accepted").status_code == 201


def test_the_command_is_a_dry_run_until_told(team, outage, tmp_path):
    (tmp_path / "log.xlsx").write_bytes(as_workbook(outage[2]))
    command = ["evidence", "import", str(tmp_path / "log.xlsx"), "--channel", "crm", "--person"]
    call_command(*command, "support1", stdout=(printed := StringIO()))
    assert "Matched, and accepted: 1" in printed.getvalue()
    with pytest.raises(CommandError, match="support staff and owners"):
        call_command(*command, "admin1", "--apply")
    assert not Evidence.objects.exists()
    call_command(
        *command,
        "support1",
        "--apply",
        "--column",
        "recipient=",
        "--column",
        "time=",
        stdout=printed,
    )
    assert Evidence.objects.filter(finding="nothing_found", recorded_by="support1").count() == 2


def test_a_workbooks_gaps_are_skipped(monkeypatch):
    book, saved, read = openpyxl.Workbook(), io.BytesIO(), []
    book.active.append(["Key", None, "Status"])
    for row in (2, 3, 1_000_000):
        book.active.cell(row, 1, "k")
        book.active.cell(row, 16_384).number_format = "0.00"
    book.save(saved)
    as_text = tables._as_text
    monkeypatch.setattr(tables, "_as_text", lambda cell: read.append(cell) or as_text(cell))
    table = tables.read(saved.getvalue())
    assert table.lines == [(row, ["k", "", ""]) for row in (2, 3, 1_000_000)]
    assert len(read) < 4 * tables.MAX_COLUMNS
    book.active.cell(3, 16_384, "far")
    book.save(saved := io.BytesIO())
    with pytest.raises(Refusal, match="line 3 has more than 200 columns"):
        tables.read(saved.getvalue())


def workbook_of(rows, size="A1"):
    """With these rows, as XML, in a sheet that says it has this size."""
    sheet = (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
        f'<dimension ref="{size}"/><sheetData>{rows}</sheetData></worksheet>'
    )
    empty, saved = zipfile.ZipFile(io.BytesIO(as_workbook([["key"]]))), io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in empty.namelist():
            archive.writestr(name, sheet if name.endswith("sheet1.xml") else empty.read(name))
    return saved.getvalue()


@pytest.mark.parametrize("size", ["A1", "A1:XFD1048576"])
def test_the_size_that_a_sheet_states_is_ignored(size):
    rows = "".join(f"<row><c><v>{n}</v></c><c><v>0</v></c></row>" for n in range(3))
    assert tables.read(workbook_of(rows, size)).lines == [(2, ["1", "0"]), (3, ["2", "0"])]


def zip_bomb():
    with zipfile.ZipFile(
        saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("xl/sheet.xml", bytes(tables.MAX_UNZIPPED_BYTES + 1))
    return saved.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"key,status\n", "has no rows"),
        (lambda: b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(range(1, 200)), "not CSV"),
        (lambda: b"\xd0\xcf\x11\xe0 old", "old or locked Excel"),
        (lambda: b"PK\x03\x04 cut short", "not a readable XLSX"),
        (lambda: b'key,status\na,"sent\nb,sent\nc,sent\nd,sent\n', "never closed"),
        (lambda: b"key\n" + b"a\n" * 200_100, "more than 200,000 rows"),
        (lambda: b"x" * (tables.MAX_BYTES + 1), "larger than 50 MiB"),
        (lambda: workbook_of('<row r="999999999999"/>'), "too many empty cells"),
        (lambda: workbook_of('<row><c r="XFD1"/></row>' * 20_000), "too many empty cells"),
        (zip_bomb, "unpacks to more than"),
    ],
)
def test_files_that_are_refused_say_why(make, words):
    with pytest.raises(Refusal, match=words):
        tables.read(make())
