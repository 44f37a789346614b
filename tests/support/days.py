"""Steps that the browser tests and the manual's screenshots share."""

import re
from collections import Counter
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

from tests.support.processes import Installation
from tests.support.waiting import eventually

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def demo(folder, *options):
    with Installation(folder) as installed:
        installed.serve("demo", *options)
        found = eventually(lambda: re.search(r"inbox +(http://\S+)/", installed.log.read_text()))
        installed.inbox = found[1]
        yield installed


def sign_in(page, username, password):
    page.goto("/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/")


def record(page, source, finding):
    page.get_by_text("Record what you checked, without deciding").click()
    page.get_by_label("What did you check?").fill(source)
    page.get_by_label(finding).check()
    page.get_by_role("button", name="Record evidence").click()


def confirm(page, reason, button):
    page.get_by_role("textbox", name="Reason", exact=True).fill(reason)
    page.get_by_role("button", name=button).click()


def activity(installed):
    return httpx.get(f"{installed.inbox}/activity.csv").content


def effects(installed):
    """Copies by intent, from the provider's own log."""
    lines = [line.split(",") for line in activity(installed).decode().splitlines()]
    return Counter(key for _, _, key, status in lines if status == "Accepted")


def open_outage(page):
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Incidents").click()
    page.get_by_role("row").filter(has_text="orders").get_by_role("link").click()


def worst_day(installed, support, owner, pause=lambda name, page: None):
    """From an outage to only its undecidable rows. Returns the actions that it took."""
    actions = []

    def press(page, button):
        actions.append(button)
        page.get_by_role("button", name=button).click()

    open_outage(support)
    press(support, "Acknowledge")
    pause("incident", support)
    export = {"name": "activity.csv", "mimeType": "text/csv", "buffer": activity(installed)}
    support.get_by_label("The provider's export").set_input_files(export)
    press(support, "Import: dry run")
    pause("dry-run", support)
    press(support, "Record as evidence")
    pause("buckets", support)
    press(support, "Preview a plan")
    support.get_by_label("Reason").fill("The provider's export settles these.")
    support.get_by_label("Sends a second").fill("500")
    pause("plan", support)
    press(support, "Ask for approval")

    owner.get_by_role("link", name="Approvals").click()
    owner.get_by_role("link", name="Open plan").click()
    owner.get_by_label("Reason").fill("The counts match the provider's.")
    pause("plan-approval", owner)
    press(owner, "Approve this list")
    expect(owner.get_by_text("The trial of the first 10 rows is finished.")).to_be_visible()
    pause("plan-trial", owner)
    press(owner, "Run the next")
    expect(owner.get_by_text("The trial of the first 110 rows is finished.")).to_be_visible()
    press(owner, "Run the remaining")
    expect(owner.get_by_text("It is finished.")).to_be_visible(timeout=400_000)
    # Support's tab follows the plan by itself.
    expect(support.get_by_text("It is finished.")).to_be_visible()
    return actions
