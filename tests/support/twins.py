"""Failed rows that are the same action under different keys."""

from tests.support.endpoint import LOSE_REQUEST

SAME = {"reference": "INV-1", "purpose": "refund"}


def marked_failed(team, channel, step=LOSE_REQUEST):
    intent = team.unknown(channel, step, **SAME)
    team.support.find(intent, "not_accepted")
    assert team.support.decide(intent, "mark_failed").status_code == 201
    return intent


def declined(team, channel):
    team.provider.will(400)
    return team.send(channel, **SAME)
