"""An ordinary shift, on the demo's samples."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from console.demo.logins import PASSWORD, TOKEN
from console.urls import urlpatterns
from tests.support import days
from tests.support.accessibility import violations
from tests.support.mail import email
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with days.demo(tmp_path_factory.mktemp("day"), "--outage", "10") as running:
        yield running


def new_unknown(installed, reference, **changes):
    app = installed.client(token=TOKEN)
    app.submit("quote-mail", email())
    httpx.post(f"{installed.inbox}/lose")
    intent = app.submit("quote-mail", email(**changes), reference=reference).json()["id"]
    return app, intent, app.reaches(intent, "unknown")["case"]["owner"]


def row(page, reference):
    return page.get_by_role("row").filter(has_text=reference)


def test_the_demo_has_every_state_an_overdue_case_and_a_pending_approval(installed, sign_in):
    page = sign_in(installed, "owner1", PASSWORD)
    expect(page.get_by_text(re.compile(r"Worker seen \d+ s ago"))).to_be_visible()
    expect(row(page, "Q-1041")).to_contain_text("Overdue")
    expect(row(page, "INV-2208")).to_contain_text("Awaiting approval")
    page.goto("/?view=all")
    shown = set(
        page.locator("table.rows .badge").evaluate_all("all => all.map(b => b.classList[1])")
    )
    assert shown == {"queued", "in_flight", "accepted", "failed", "unknown", "closed"}


def test_triage_by_keyboard(installed, sign_in):
    app, intent, owner = new_unknown(installed, "K-1")
    me = {"support1": "support2", "support2": "support1"}[owner]
    page = sign_in(installed, me, PASSWORD)
    page.keyboard.press("/")
    page.keyboard.type("k-1")
    page.keyboard.press("Enter")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.wait_for_load_state()
    for key in "jt":
        page.keyboard.press(key)
    expect(row(page, "K-1")).to_contain_text(me)
    page.keyboard.press("Enter")
    expect(page.get_by_label("The open row")).to_be_focused()
    page.keyboard.press("e")
    page.keyboard.type("jxt? the inbox")
    expect(page.get_by_label("Where did you look")).to_have_value("jxt? the inbox")
    page.reload()
    expect(page.get_by_label("Where did you look")).to_have_value("jxt? the inbox")
    page.get_by_label("Where did you look").clear()
    for _ in range(2):
        page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="K-1", exact=True)).to_be_focused()
    page.keyboard.press("?")
    page.get_by_label("Use shortcuts").uncheck()
    page.keyboard.press("Escape")
    page.keyboard.press("x")
    expect(page.get_by_label("Select K-1")).not_to_be_checked()
    assert app.row(intent)["state"] == "unknown"


def test_a_row_is_found_held_handed_over_and_settled_beside_the_list(installed, sign_in):
    app, intent, _ = new_unknown(installed, "P-1")
    page = sign_in(installed, "owner1", PASSWORD, viewport={"width": 1280, "height": 800})
    page.goto("/?view=all")
    expect(page.locator("[data-row]").nth(11)).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Preview a plan")).to_be_hidden()
    page.get_by_label("Channel").select_option("quote-mail")
    expect(page.get_by_role("link", name="Remove the filter channel")).to_be_visible()
    page.wait_for_load_state()
    panel = page.get_by_label("The open row")

    def go_to(words):
        page.keyboard.press("Control+k")
        page.keyboard.type(words)
        page.keyboard.press("Enter")

    go_to("P-1")
    expect(panel.get_by_role("heading", level=1)).to_contain_text("P-1")
    assert violations(page) == []
    page.keyboard.press("h")
    days.confirm(page, "She will ring back.", "Hold this case")
    expect(panel.get_by_text("She will ring back.").first).to_be_visible()
    expect(panel).to_be_focused()
    go_to("reassign")
    panel.get_by_label("Owner").select_option("owner1")
    days.confirm(page, "Mine now.", "Save the case")
    expect(panel.get_by_text("The case is with owner1.")).to_be_visible()
    page.keyboard.press("e")
    page.keyboard.type("It is in the inbox.")
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(panel.get_by_role("link", name="Next case")).to_be_focused()
    expect(row(page, "P-1")).to_contain_text("Accepted")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="P-1", exact=True)).to_be_focused()
    expect(page).to_have_url(re.compile("channel=quote-mail"))
    assert (app.row(intent)["state"], days.effects(installed)[intent]) == ("accepted", 1)


def test_live_updates_move_nothing_clear_nothing_and_eat_no_note(installed, sign_in):
    _, intent, _ = new_unknown(installed, "L-1")
    queue, note, colleague = (
        sign_in(installed, n, PASSWORD) for n in ("support1", "support1", "owner1")
    )
    order = queue.locator("[data-row-link]").all_inner_texts()
    queue.get_by_label("Select L-1").check()
    note.goto(f"/intents/{intent}/")
    note.get_by_label("Where did you look").fill("Half a thought")

    colleague.goto(f"/intents/{intent}/")
    days.record(colleague, "The inbox", "Accepted: the provider has it")
    colleague.get_by_role("link", name="Mark accepted").click()
    days.confirm(colleague, "It is there.", "Mark accepted")
    new_unknown(installed, "L-2")

    expect(row(queue, "L-1")).to_contain_text("Accepted")
    expect(queue.get_by_role("link", name="1 new case: refresh")).to_be_visible()
    assert queue.locator("[data-row-link]").all_inner_texts() == order
    expect(queue.get_by_label("Select L-1")).to_be_checked()
    expect(note.get_by_text("This row has changed, and is now accepted")).to_be_visible()
    expect(note.get_by_label("Where did you look")).to_have_value("Half a thought")
    note.get_by_role("link", name="This row has changed").click()
    expect(note.get_by_label("Comment")).to_have_value("Half a thought")
    queue.context.set_offline(True)
    expect(queue.get_by_text("This page may be out of date.")).to_be_visible()


def test_two_people_on_one_case_and_the_next_in_three_presses(installed, sign_in):
    app, intent, _ = new_unknown(installed, "T-1")
    laptop = {"viewport": {"width": 1366, "height": 768}}
    first, second = (sign_in(installed, n, PASSWORD, **laptop) for n in ("support1", "support2"))
    for page in (first, second):
        page.goto(f"/intents/{intent}/")
    expect(first.get_by_text("support2 also has this open")).to_be_visible()
    for part in ("Your quote", "Nothing has been checked", "Key and tag", "I could not check"):
        expect(first.get_by_text(part).first).to_be_in_viewport(ratio=1)
    second.get_by_label("Comment").fill("@support1 I am looking.")
    second.get_by_role("button", name="Add to the timeline").click()
    expect(second.get_by_label("Comment")).to_be_empty()
    expect(first.get_by_text("I am looking.").first).to_be_visible()

    first.keyboard.press("e")
    first.keyboard.type("It is in the inbox.")
    first.get_by_label("I found it").check()
    first.get_by_role("button", name="Mark it accepted").click()
    expect(first.get_by_role("link", name="Next case")).to_be_focused()
    first.keyboard.press("Enter")
    expect(first).not_to_have_url(re.compile(intent))
    expect(second.get_by_role("heading", level=1)).to_contain_text("Accepted")
    expect(second.get_by_label("I found it")).to_have_count(0)
    assert (app.row(intent)["state"], days.effects(installed)[intent]) == ("accepted", 1)


def test_typing_outlives_a_sign_in_and_the_network_but_not_a_sign_out(installed, sign_in):
    _, intent, _ = new_unknown(installed, "D-1")
    page, path = sign_in(installed, "support1", PASSWORD), f"/intents/{intent}/decide/hold/"
    reason, hold = page.get_by_label("Reason"), page.get_by_role("button", name="Hold this case")

    def sign_in_here():
        page.get_by_label("Username").fill("support1")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()

    page.goto(path)
    expect(reason).to_be_focused()
    reason.fill("Half a thought")
    page.context.clear_cookies(name="onceward_demo")
    hold.click()
    sign_in_here()
    expect(reason).to_have_value("Half a thought")
    page.route("**/hold/", lambda route: route.abort(), times=1)
    hold.click()
    page.wait_for_url("chrome-error://**")
    page.goto(path)
    expect(reason).to_have_value("Half a thought")
    page.get_by_role("button", name="Sign out").click()
    sign_in_here()
    page.wait_for_url(f"{installed.url}/")
    page.goto(path)
    expect(reason).to_be_empty()


def test_a_customer_rings_about_a_wrong_address(installed, sign_in):
    html = f'<img src="{installed.inbox}/seen"><script>document.write("ran")</script><p>Hello</p>'
    app, intent, _ = new_unknown(installed, "W-1", to=["cutsomer@example.com"], html=html)
    page = sign_in(installed, "owner1", PASSWORD, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_label("Search").fill("Cutsomer@")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="W-1").click()
    page.get_by_role("button", name="Copy", exact=True).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("We cannot confirm whether")

    # In a page of its own, where the policy's refusals are expected.
    preview, fetched = page.context.browser.new_page(base_url=installed.url), []
    preview.context.add_cookies(page.context.cookies())
    preview.on("response", lambda response: fetched.append(response.url))
    preview.goto(f"/intents/{intent}/")
    expect(preview.frame_locator("iframe").locator("body")).to_have_text(
        "Hello", use_inner_text=True
    )
    assert not any("/seen" in url for url in fetched)

    days.record(page, "The customer, by phone", "Nothing found")
    page.get_by_role("link", name="Send to another address").click()
    page.get_by_label("The right address").fill("customer@example.com")
    days.confirm(page, "The address had a typo.", "Send to the new address")
    replacement = app.reaches(eventually(lambda: app.row(intent)["replaced_by"]), "accepted")
    assert replacement["recipient"] == "customer@example.com"
    assert days.effects(installed)[intent] == 1


def test_a_handover_and_a_saved_view_without_javascript(installed, sign_in):
    app, intent, _ = new_unknown(installed, "H-1")
    due_at = app.row(intent)["case"]["due_at"]
    page = sign_in(installed, "support1", PASSWORD, java_script_enabled=False)
    page.get_by_label("Channel").select_option("quote-mail")
    page.get_by_role("button", name="Filter").click()
    page.get_by_label("A name for this view").fill("Mail")
    page.get_by_role("button", name="Save the view").click()
    page.goto("/")
    page.get_by_role("link", name="Mail", exact=True).click()
    expect(page).to_have_url(re.compile("channel=quote-mail"))
    page.get_by_label("Select H-1").check()
    page.get_by_role("button", name="Reassign").click()
    page.get_by_label("New owner").select_option("owner1")
    days.confirm(page, "End of my shift.", "Reassign")
    case = app.row(intent)["case"]
    assert (case["owner"], case["due_at"]) == ("owner1", due_at)


@pytest.mark.timeout(600)
def test_axe_finds_nothing_on_any_page(installed, sign_in):
    _, intent, _ = new_unknown(installed, "A-1", html="<p>Hello</p>")
    member, admin = (sign_in(installed, name, PASSWORD) for name in ("owner1", "admin1"))
    member.goto("/?q=Q-1038")
    failed = member.locator("[data-row]").get_attribute("data-row")
    member.goto(f"/intents/{intent}/")
    days.record(member, "The inbox", "Nothing found")
    member.goto("/?view=all&q=Q-1038")
    member.get_by_label("Select Q-1038").check()
    found = violations(member)
    member.get_by_role("button", name="Preview a plan").click()
    asked = member.request.get("/approvals/").text()
    ids = {"intent_id": intent, "name": "quote-mail", "action": "close", "change": "retire"}
    ids["decision_id"] = re.search(r"/approvals/(\d+)/", asked)[1]
    waiting = re.search(r'data-row="(.*?)"', member.request.get("/?view=approval").text())[1]
    ids["discrepancy_id"] = re.search(r"/discrepancies/(\d+)/", member.request.get("/").text())[1]
    paths = [f"/intents/{waiting}/", "/imports/1/", "/channels/refunds/", "/channels/payouts/"]
    paths += ["/nothing", "/?q=absent", "/manage/channels/new/?provider=ses", f"/intents/{failed}/"]
    # The API, and pages that need something which this day does not have.
    left_out = r"/(events|metrics|imports|through)|.*/(files|evidence|html|checkpoint|sso|send)/"
    left_out += r"|.*/progress/|/go/|/accounts/(tokens/<|invitation)|/manage/secrets/<"
    for pattern in (p for part in urlpatterns[1:] for p in getattr(part, "url_patterns", [part])):
        route = "/" + str(pattern.pattern)
        if not re.match(left_out, route):
            route = re.sub(r"<uuid:intent_id>(?=/retry|/dismiss|/cancel)", failed, route)
            paths.append(re.sub(r"<\w+:(\w+)>", lambda found: str(ids.get(found[1], 1)), route))
    for path in paths:
        page = admin if path.startswith(("/manage", "/audit")) else member
        # What can only be posted to is met on the way through the two days.
        if page.request.get(path).status != 405:
            response = page.goto(path)
            assert "default-src 'none'" in response.headers["content-security-policy"], path
            found += [] if response.status == (404 if path == "/nothing" else 200) else [path]
            # The forms under Manage share their colours with each other.
            found += violations(page, in_the_dark=not re.match("/manage/.+/.", path))
    assert found == []
