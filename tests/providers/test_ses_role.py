"""SES with credentials from botocore's chain, which here finds only the tests' own."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ledger.sending import channel_checks
from tests.support.hosting import on
from tests.support.server import Reply, Server

EXPIRED = Reply(403, {"message": "Expired."}, {"x-amzn-ErrorType": "ExpiredTokenException"})


class TaskRole(Server):
    """A container's credentials. They are so near their end that botocore always renews them."""

    key_id = "first"

    def answer(self, request):
        keys = {"AccessKeyId": self.key_id, "SecretAccessKey": "s", "Token": f"token-{self.key_id}"}
        ends = datetime.now(UTC) + timedelta(minutes=5)
        return Reply(200, {**keys, "Expiration": ends.isoformat()})


def write_keys(key_id):
    text = f"[default]\naws_access_key_id = {key_id}\naws_secret_access_key = s\n"
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(text)


@on("ses")
def test_rotating_credentials_are_one_account_and_are_never_stored(hosted, monkeypatch):
    monkeypatch.delenv("API_KEY")
    hosted.configure(settings={"use_role": True})
    with TaskRole() as role:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", role.url)
        hosted.fake.key_id = role.key_id
        first = hosted.send()
        hosted.fake.key_id = role.key_id = "second"
        second = hosted.send()
        quoting = hosted.send(Reply(500, {"message": "x-amz-security-token:token-second"}))
    assert (first.state, second.state) == ("accepted", "accepted")
    assert hosted.fake.sends[1].headers["X-Amz-Security-Token"] == "token-second"
    assert first.attempts.get().account == second.attempts.get().account != ""
    assert "token:[secret]" in quoting.attempts.get().reply


@on("ses")
def test_without_credentials_a_row_waits_and_is_not_in_doubt(hosted):
    hosted.configure(settings={"use_role": True}, retry_delay="1h")
    assert (hosted.send().state, hosted.fake.requests) == ("queued", [])
    assert "found no credentials" in channel_checks.run(hosted.channel)[0].words


@on("ses")
def test_an_expired_token_is_temporary_and_the_credentials_are_read_again(hosted):
    hosted.configure(settings={"use_role": True}, retry_delay="1h")
    write_keys(hosted.fake.key_id)
    assert hosted.send(EXPIRED).state == "queued"
    hosted.fake.key_id = "renewed"
    write_keys("renewed")
    assert hosted.send().state == "accepted"
