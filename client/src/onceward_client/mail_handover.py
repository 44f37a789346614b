"""Handing a written mail to Onceward, within one time limit."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from onceward_client.clients import Client
from onceward_client.connections import Request
from onceward_client.errors import Unreachable
from onceward_client.shapes import Receipt

# As long as Onceward itself waits for an attempt on a channel with the default timeout.
_ATTEMPT_SECONDS = 12


class MailClient(Client):
    _give_up_at = math.inf

    def hand_over(self, submission: dict[str, Any], *, wait: bool, seconds: float) -> Receipt:
        self._give_up_at = time.monotonic() + seconds
        # Under a limit the waiting is done here, so that a slow provider is not taken for silence.
        receipt = self.submit(**submission, wait=wait and seconds == math.inf)
        return self._after_an_attempt(receipt) if wait and seconds != math.inf else receipt

    def _after_an_attempt(self, receipt: Receipt) -> Receipt:
        """The row is committed, so running out of time is no error."""
        until, pause = min(self._give_up_at, time.monotonic() + _ATTEMPT_SECONDS), 0.02
        self._give_up_at, row = until, receipt
        with suppress(Unreachable):
            while row.is_pending and not row.awaits_approval:
                if row.state == "queued" and row.detail.get("attempts"):
                    break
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
