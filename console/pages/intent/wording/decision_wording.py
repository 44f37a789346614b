"""What each decision would mean, in the words that its confirmation shows."""

from typing import NamedTuple

from ledger.models import Intent
from reconciliation.models import Action
from reconciliation.settling import Consequence, NextStep


class Wording(NamedTuple):
    consequence: str
    button: str
    is_dangerous: bool = False


WORDING = {
    Action.MARK_ACCEPTED: Wording(
        "The row becomes accepted and nothing is sent again. If the finding is wrong, the action "
        "never happens. An owner can reopen it.",
        "Mark accepted and send nothing",
    ),
    Action.MARK_FAILED: Wording(
        "The row becomes failed, so it can be retried and the caller is told that it was not sent. "
        "If the finding is wrong, a retry is a duplicate.",
        "Mark failed and allow a retry",
    ),
    Action.REPLAY: Wording(
        "The same request goes again under the same key. The provider promises to recognise the "
        "key, so it acts at most once. The cover is checked again just before sending.",
        "Replay under the same key",
    ),
    Action.RESEND_AT_RISK: Wording(
        "The same request goes again, once. If the provider took the first, this is a duplicate "
        "and cannot be taken back. Choose it only if doing nothing would do more harm.",
        "Send again and risk a duplicate",
        is_dangerous=True,
    ),
    Action.HOLD: Wording(
        "Any waiting resend or request is stopped, and until the hold ends only you or an owner "
        "can send it. The deadline stays.",
        "Hold this case",
    ),
    Action.CLOSE: Wording(
        "The row is closed in doubt and is never sent again. If the provider did not take it, the "
        "action never happens. Repeats of its key stay suppressed for ever.",
        "Close and never send",
        is_dangerous=True,
    ),
    Action.REPLACE: Wording(
        "The same message goes, as a new row, to the addresses that you give, and to any other "
        "recipient who certainly did not get the original or a copy of it. The original is never "
        "edited. If it is in doubt, it may have arrived too, and its case stays open for any other "
        "addressee.",
        "Send to the new address",
        is_dangerous=True,
    ),
    Action.RELEASE: Wording(
        "It is sent. If it is the same action as an earlier row, that is a duplicate.",
        "Send it",
        is_dangerous=True,
    ),
    Action.SAME_ACTION: Wording(
        "It is closed, and nothing is sent. When its caller asks again, it gets the earlier row's "
        "answer. If it was meant as a second action, that never happens.",
        "Close it as the same action",
    ),
    Action.DECLINE: Wording(
        "It is closed, and nothing is sent. When its caller asks again, it gets a refusal.",
        "Decline it",
    ),
    Action.REOPEN: Wording(
        "Choose this if the provider did not really take it. The row goes back to unknown, with a "
        "new deadline. The answer or evidence behind it stays on record, and no longer counts.",
        "Reopen this row",
    ),
}
# What goes wrong if the approver says yes and is mistaken, and if they say no and are mistaken.
HARMS = {
    Action.RESEND_AT_RISK: (
        "The provider may have taken the first request. Then it happens twice, and cannot be "
        "taken back.",
        "The provider may not have taken it. Then it does not happen at all, unless someone "
        "decides otherwise.",
    ),
    Action.REPLACE: (
        "The original may have arrived. Then the message has gone to both addresses.",
        "Nothing goes to the new address, and the original stays as it is.",
    ),
    Action.REPLAY: (
        "It goes again under the same key, so the provider should act at most once.",
        "The row stays unknown, and nothing is sent.",
    ),
    Action.MARK_FAILED: (
        "If the finding is wrong, the row can be retried and then it happens twice.",
        "The row stays unknown, and nothing is sent.",
    ),
}


def of_consequence(follows: Consequence, intent: Intent) -> Wording:
    """For the form that settles a row in one step."""
    goes = "It goes when the channel is resumed" if intent.channel.flow.paused_at else "It goes now"
    goes = "Its caller may do it again" if intent.channel.is_callers else goes
    words, button = {
        NextStep.MARK_ACCEPTED: (
            "It is marked accepted, and is not sent again.",
            "Mark it accepted",
        ),
        NextStep.REPLAY: (
            f"{goes}, under the same key, so the provider acts at most once.",
            "Replay it under the same key",
        ),
        NextStep.RETRY: (f"{goes}. If you are mistaken, that is a duplicate.", "Send it again"),
        NextStep.MARK_FAILED: ("It is marked failed, and nothing is sent.", "Mark it failed"),
        NextStep.ASK: ("Nothing happens until then.", "Ask for approval"),
        NextStep.TO_AN_OWNER: (
            "The case goes to an owner with your words, and nothing is sent.",
            "Pass it to an owner",
        ),
        NextStep.RECORD_ONLY: ("Nothing is sent. You then choose what to do.", "Record it"),
    }[follows.then]
    return Wording(f"{follows.why} {words}".strip(), button, follows.then == NextStep.RETRY)
