"""What one call proved."""

import enum
from dataclasses import dataclass, field
from typing import Any

from ledger.formats.money import Amount


class Outcome(enum.StrEnum):
    ACCEPTED = "accepted"
    REFUSED = "refused"
    UNKNOWN = "unknown"


class Stage(enum.StrEnum):
    """How far a call got."""

    NOT_STARTED = "not_started"
    CONNECTING = "connecting"
    SIGNING_IN = "signing_in"
    ENVELOPE = "envelope"
    SENDING = "sending"
    AWAITING_REPLY = "awaiting_reply"
    ANSWERED = "answered"
    # What a caller called is up, and answered with an error that proves nothing.
    OWN_ERROR = "own_error"
    UNREPORTED = "unreported"

    @property
    def words(self) -> str:
        return {
            Stage.NOT_STARTED: "Stopped before connecting",
            Stage.CONNECTING: "Stopped while connecting",
            Stage.SIGNING_IN: "Stopped while signing in",
            Stage.ENVELOPE: "Stopped before the message itself",
            Stage.SENDING: "Stopped while sending",
            Stage.AWAITING_REPLY: "Sent in full, with no readable reply",
            Stage.ANSWERED: "Sent and answered",
            Stage.OWN_ERROR: "Answered with an error",
            Stage.UNREPORTED: "The worker did not say how far it got",
        }[self]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    stage: Stage
    temporary: bool = False
    status: int | None = None
    provider_id: str = ""
    message_id: str = ""
    reply: str = field(default="", repr=False)
    error: str = ""
    retry_after_seconds: float | None = None
    refused_recipients: dict[str, str] = field(default_factory=dict, repr=False)
    # The reply is only the start of what the provider said, or meant to say.
    truncated: bool = False
    # The reply's allowed headers, by their names in lower case.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # The reply's own bytes, when they are not text that can be stored.
    reply_base64: str = field(default="", repr=False)
    # The provider's own words blame the credentials, though its status does not.
    bad_credentials: bool = False
    # What the reply says was moved.
    amount: Amount | None = field(default=None, repr=False)

    @property
    def blames_credentials(self) -> bool:
        """Whether any other row would be refused too. A bare 403 may be about this row alone."""
        if self.outcome != Outcome.REFUSED:
            return False
        if self.stage == Stage.ANSWERED:
            return self.bad_credentials or self.status == 401
        # Before a call starts, all that time can mend is a secret that could not be read.
        lacks_a_secret = self.stage == Stage.NOT_STARTED and self.temporary
        return lacks_a_secret or self.stage == Stage.SIGNING_IN or self.status in (530, 535)

    @classmethod
    def accepted(cls, **facts: Any) -> "Verdict":
        return cls(Outcome.ACCEPTED, Stage.ANSWERED, **facts)

    @classmethod
    def refused(cls, stage: Stage, **facts: Any) -> "Verdict":
        """Only with proof that this attempt was not accepted."""
        return cls(Outcome.REFUSED, stage, **facts)

    @classmethod
    def unknown(cls, stage: Stage, **facts: Any) -> "Verdict":
        return cls(Outcome.UNKNOWN, stage, **facts)

    def but(self, **facts: Any) -> "Verdict":
        return Verdict(**vars(self) | facts)

    def result(self) -> dict[str, Any]:
        """The `result` of a receipt."""
        extras = {
            "message_id": self.message_id,
            "error": self.error,
            "refused_recipients": self.refused_recipients,
            "headers": self.headers,
            "reply_base64": self.reply_base64,
        }
        return {
            "status": self.status,
            "id": self.provider_id or None,
            "reply": self.reply,
            "truncated": self.truncated,
            **{name: value for name, value in extras.items() if value},
        }
