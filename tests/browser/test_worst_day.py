import csv
import io
import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from console.demo.logins import PASSWORD
from tests.support import days
from tests.support.accessibility import violations

pytestmark = pytest.mark.slow


def bucket(page, name):
    return page.get_by_role("row").filter(has_text=name)


@pytest.mark.timeout(600)
def test_an_outage_is_settled_in_at_most_ten_actions(tmp_path, sign_in):
    with days.demo(tmp_path, "--outage", "200") as installed:
        support = sign_in(installed, "support1", PASSWORD)
        owner = sign_in(installed, "owner1", PASSWORD)
        found = []

        def pause(name, page):
            found.extend(violations(page))
            if name == "buckets":
                for words, rows in (
                    ("Found accepted", "156"),
                    ("Proven not sent", "24"),
                    ("Replayable", "14"),
                    ("No longer useful", "4"),
                    ("Undecidable", "2"),
                    ("All", "200"),
                ):
                    expect(page.get_by_role("row", name=re.compile(f"^{words}"))).to_contain_text(
                        rows
                    )

        assert len(days.worst_day(installed, support, owner, pause)) <= 10

        days.open_outage(support)
        expect(bucket(support, "Undecidable")).to_contain_text("2")
        expect(bucket(support, "still open")).to_contain_text("2 still open")
        export = support.get_by_role("link", name="Export affected rows").get_attribute("href")
        rows = list(
            csv.DictReader(io.StringIO(support.request.get(export).body().decode("utf-8-sig")))
        )
        assert Counter(row["state"] for row in rows) == {
            "accepted": 194,
            "closed": 4,
            "unknown": 2,
        }
        copies = days.effects(installed)
        assert all(copies[row["id"]] == (row["state"] == "accepted") for row in rows)
        assert set(copies.values()) == {1}

        support.get_by_role("link", name="Review").click()
        expect(support.get_by_text("Approved by owner1").first).to_be_visible()
        assert found + violations(support) == []
        alerts = support.request.get("/?view=all&channel=chat&format=csv").text()
        assert alerts.count("alert-incident") == 1
        assert "alert-backlog" not in alerts
