import pytest
from onceward_client.mcp import questions

DECLINED = {"action": "decline"}


def sent_back(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize(
    ("message", "answer", "said_no", "asked_permission"),
    [
        ("It cannot be undone. Are you sure?", DECLINED, True, True),
        ("Please confirm the refund.", sent_back(confirm=False), True, True),
        ("This will delete 3 files. Proceed?", {"action": "cancel"}, True, True),
        ("Confirm your order. Tick for gift wrap.", sent_back(gift_wrap=False), False, True),
        ("Paid. Continue to the receipt?", DECLINED, True, False),
        ("Paid. Confirm by mail?", DECLINED, True, False),
        ("Are you sure?", sent_back(sure=True), False, True),
    ],
)
def test_only_a_no_to_a_request_for_permission_is_proof(message, answer, said_no, asked_permission):
    schema = {"properties": {"field": {"type": "boolean"}}}
    dialogue = [{"params": {"message": message, "requestedSchema": schema}}, answer]
    assert questions.said_no(dialogue) == said_no
    assert questions.asked_permission(dialogue) == asked_permission
