"""What the upgrade from 0.1.0 reads from payloads that its recorded home does not have."""

import json

import pytest

from ledger.migrations import _old_rows
from tests.support.mail import email

MAIL = email(
    subject="=?utf-8?q?Gr=C3=BC=C3=9Fe?=  again",
    bcc=["Zoë <Zoe@straße.example>", "Customer@example.com"],
    headers={"Message-Id": "Own.7@shop.example"},
)


def refund(**params):
    return {"path": "/v1/refunds", "params": params}


@pytest.mark.parametrize(
    ("provider", "payload", "expected"),
    [
        (
            "smtp",
            MAIL,
            ("Grüße again", None, "<own.7@shop.example>\ngrüsse again\nzoe@xn--strae-oqa.example"),
        ),
        ("stripe", refund(amount=4750000, currency="gbp"), ("", "47500.00", "\n")),
        ("stripe", refund(amount="500", currency="jpy"), ("", "500", "\n")),
        ("stripe", refund(amount=500), ("", None, "\n")),
        ("smtp", ["not a mail"], ("", None, "\n")),
    ],
)
def test_an_old_row_gets_its_summary_amount_and_search_text(provider, payload, expected):
    row = ("id", 1, "Q-1", "customer@example.com", "", None, False, provider, json.dumps(payload))
    described = _old_rows._described(*row)
    assert (described["summary"], described["amount"], described["content"]) == expected
    assert described["labels"] == "q-1\n\ncustomer@example.com"
