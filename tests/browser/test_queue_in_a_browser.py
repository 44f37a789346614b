"""What only a browser shows of the queue: its width, and what its script keeps and says."""

import pytest
from playwright.sync_api import expect

from tests.support.endpoint import LOSE_REPLY
from tests.support.processes import WITH_PASSWORDS

pytestmark = pytest.mark.slow

OVERFLOW = """Math.max(...[document.documentElement, document.querySelector(".list")]
    .map((box) => box.scrollWidth - box.clientWidth))"""


def test_two_people_work_the_queue(installation, provider, sign_in):
    installation.apply(
        {"name": "refunds", "settings": {"url": provider.url}}, people=WITH_PASSWORDS
    )
    installation.serve()
    app = installation.client()
    provider.will(LOSE_REPLY, LOSE_REPLY, 422, LOSE_REPLY, 422)
    for number in range(4):
        app.submit(
            "refunds",
            reference=f"ORD-2026-00441{number}" + "x" * 200 * (number == 1),
            recipient="accounts.payable" * (1 + 3 * (number == 1)) + "@example.com",
            summary="Refund for a cancelled order",
            amount={"value": str(475 * 10 ** (number + 1)), "currency": "GBP"},
        )
    first, second = (sign_in(installation, name) for name in ("owner1", "support2"))
    first.goto("/?view=all")
    for width in (375, 1280):
        first.set_viewport_size({"width": width, "height": 800})
        assert first.evaluate(OVERFLOW) == 0

    second.get_by_role("button", name="Pause updates").click()
    take = first.get_by_role("button", name="Take ORD-2026-004410")
    take.click()
    expect(take).to_have_count(0)
    second.get_by_role("button", name="Take ORD-2026-004410").click()
    expect(second.get_by_text("Its owner was support1, and is now owner1.")).to_be_visible()
    second.context.clear_cookies(name="sessionid")
    second.get_by_role("button", name="Take ORD-2026-004410").click()
    expect(second.get_by_text("because you are signed out")).to_be_visible()

    first.get_by_label("Select ORD-2026-004412").check()
    first.get_by_role("searchbox").fill("half typed")
    app.submit("refunds", reference="Late")
    first.get_by_role("link", name="1 new row: refresh").click()
    expect(first.get_by_role("link", name="Late")).to_be_visible()
    expect(first.get_by_label("Select ORD-2026-004412")).to_be_checked()
    expect(first.get_by_role("searchbox")).to_have_value("half typed")
