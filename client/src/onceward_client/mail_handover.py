"""Handing a written mail to Onceward, under the key that makes a second try a repeat."""

import base64
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from onceward_client import mail_sameness
from onceward_client.calls import call
from onceward_client.clients import Client
from onceward_client.connections import Request
from onceward_client.errors import KeyReused, Unreachable
from onceward_client.mail_fields import Fields
from onceward_client.shapes import Receipt
from onceward_client.subjects import Page

# A row's `run_id` is outside its hash and outlives its payload, so it can say which mail it is.
_MARK = "django:"
# As long as Onceward itself waits for an attempt on a channel with the default timeout.
_ATTEMPT_SECONDS = 12


@dataclass(frozen=True)
class Mail:
    data: bytes = field(repr=False)
    sender: str
    recipients: list[str]
    labels: dict[str, str]
    # The same for a second try at this mail, and for no other mail.
    digest: str
    fields: Fields | None
    task: str | None

    @property
    def is_by_content(self) -> bool:
        return not self.labels.keys() & {"key", "reference"}


class MailClient(Client):
    """One time limit covers all the calls that a mail needs."""

    _give_up_at = math.inf

    def hand_over(
        self, channel: str, mail: Mail, *, wait: bool, repeat_within: str | None, seconds: float
    ) -> Receipt:
        self._give_up_at = time.monotonic() + seconds
        # Under a limit the waiting is done here, so that a slow provider is not taken for silence.
        labels: dict[str, Any] = {**mail.labels, "wait": wait and seconds == math.inf}
        if mail.is_by_content:
            # A task may be retried at any time, and its id is in the key.
            labels["repeat_within"] = None if mail.task else repeat_within
            receipt = self._by_content(channel, mail, labels)
        else:
            if "key" not in labels and mail.fields and mail.fields.recipients:
                labels["recipient"] = mail.fields.recipients
            receipt = self._submit(channel, mail, labels)
        has_waited = labels["wait"] and "attempts" not in receipt.detail
        return self._after_an_attempt(receipt) if wait and not has_waited else receipt

    def _by_content(self, channel: str, mail: Mail, labels: dict[str, Any]) -> Receipt:
        """Every version of the backend looks under the fields' key, so that is the first choice.

        Two mails can have the same fields. The second gets a key of its own, and keeps to it.
        """
        own = "content2:" + mail_sameness.digest(mail.digest, mail.task)
        if mail.fields and not self._has_a_row(channel, own):
            with suppress(KeyReused):
                return self._submit(channel, mail, labels | {"key": mail.fields.content_key})
        return self._submit(channel, mail, labels | {"key": own})

    def _has_a_row(self, channel: str, key: str) -> bool:
        filters = {"channel": channel, "key": key}
        asking = Request("GET", f"/intents?{urlencode(filters)}&limit=1")
        return bool(self._run(call(self._policy, asking, Page(filters))).document["items"])

    def _submit(self, channel: str, mail: Mail, labels: dict[str, Any]) -> Receipt:
        raw = base64.b64encode(mail.data).decode()
        payload = {"raw": raw, "from": mail.sender, "to": mail.recipients}
        try:
            return self.submit(channel, payload, run_id=_MARK + mail.digest, **labels)
        except KeyReused as reused:
            row = self.get(reused.intent_id or "").detail
            if not _is_this_mail(row, mail):
                raise
            return Receipt.read(row, replayed=True)

    def _after_an_attempt(self, receipt: Receipt) -> Receipt:
        """The row is committed, so running out of time is no error."""
        until, pause = min(self._give_up_at, time.monotonic() + _ATTEMPT_SECONDS), 0.02
        self._give_up_at, row = until, receipt
        with suppress(Unreachable):
            while row.state == "in_flight" or (row.is_pending and not row.detail.get("attempts")):
                self._take(pause := min(pause * 1.5, 0.5))
                row = self.get(receipt.id)
        return replace(row, replayed=receipt.replayed, after_silence=receipt.after_silence)

    def _take(self, step: Request | float) -> Any:
        left = self._give_up_at - time.monotonic()
        if left <= (0 if isinstance(step, Request) else step):
            raise Unreachable("Onceward gave no answer in time. It may have taken the mail.")
        if not isinstance(step, Request) or left == math.inf:
            return super()._take(step)
        timeout = min(left, self._connections.settings["timeout"] or left)
        return self._connections.exchange(step, timeout)


def _is_this_mail(row: dict[str, Any], mail: Mail) -> bool:
    named = (row[name] or "" for name in ("reference", "purpose"))
    given = (mail.labels.get(name, "").strip() for name in ("reference", "purpose"))
    if not mail.is_by_content and list(named) != list(given):
        return False
    if (mark := row["run_id"] or "").startswith(_MARK):
        return mark == _MARK + mail.digest
    # It was sent as a JSON email.
    return mail.is_by_content or bool(
        mail.fields and row["payload_sha256"] == mail.fields.payload_sha256
    )
