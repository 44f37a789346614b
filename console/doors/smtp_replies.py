"""What the SMTP door says about a mail. A client tries again after a 4xx."""

import logging

from aiosmtpd.smtp import TLSSetupException

from console.doors import smtp_data
from console.doors.smtp_intake import NoLiveToken
from ledger import db
from ledger.errors import Forbidden, Invalid, NotFound, RateLimited, Refusal, Retired
from ledger.intake.receipts import Receipt
from ledger.states import State

logger = logging.getLogger(__name__)

STOPPING = "421 4.3.2 Onceward is stopping. Try again later"
TOO_SLOW = "421 4.4.2 Timed out"
TOO_LARGE = "552 5.3.4 The mail is too large"


def reply_for(receipt: Receipt) -> str:
    """A repeat of a mail that is not going must not pass for success."""
    intent = f"intent {receipt['id']}"
    if receipt["state"] == State.FAILED:
        return f"451 4.3.0 failed: This mail is {intent}, which goes only if a person retries it"
    if (receipt["state"], receipt["next_action"]) == (State.CLOSED, "none"):
        return f"554 5.7.1 closed: This mail is {intent}, which was closed and will not be sent"
    return f"250 2.0.0 OK queued as {receipt['id']}"


def reply_to(error: Exception) -> str:
    if isinstance(error, smtp_data.TooLarge):
        return TOO_LARGE
    if isinstance(error, smtp_data.NoMemory):
        return "452 4.3.1 Too many large mails are arriving. Nothing was recorded: send it again"
    if isinstance(error, NoLiveToken):
        return "530 5.7.0 The token has been revoked, or has expired"
    if isinstance(error, RateLimited):
        return f"451 4.7.0 {in_words(error)}"
    if isinstance(error, Refusal):
        is_barred = isinstance(error, Forbidden | NotFound | Retired)
        status = "550 5.7.1" if is_barred else "554 5.6.0"
        return f"{status} {in_words(error)}"
    if isinstance(error, db.UNAVAILABLE):
        return "451 4.3.0 The ledger cannot be reached. Try again later"
    if not isinstance(error, TLSSetupException | ConnectionError):
        logger.error("An SMTP command failed.", exc_info=error)
    return "451 4.3.0 Onceward could not do that. It is safe to try again"


def in_words(refusal: Refusal) -> str:
    """A reply is one line of ASCII, of up to 512 bytes."""
    message = refusal.message
    if isinstance(refusal, Invalid):
        message = message.replace("payload.raw:", "The mail:", 1)
    return " ".join(f"{refusal.code}: {message}".split()).encode("ascii", "replace")[:480].decode()
