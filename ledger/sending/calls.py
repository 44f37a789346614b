"""Making one call for one claim. Nothing here touches the database, and nothing raises."""

import base64
import hashlib
import logging
from functools import partial

from ledger import tracing
from ledger.formats import documents
from ledger.providers.kit import environment, keys
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.provider import Call
from ledger.providers.kit.transport import redaction, reuse
from ledger.providers.kit.transport.deadline import Deadline, now
from ledger.providers.kit.verdict import Stage, Verdict
from ledger.sending.claims import Claim

logger = logging.getLogger(__name__)

# How much `scrub` keeps unless it is told, in characters.
MAX_REPLY = 16_384
# A reply is kept whole up to here.
MAX_REPLY_BYTES = 256 * 1024


def make(claim: Claim) -> Verdict:
    with environment.cached(claim.secrets), reuse.allowed(bool(claim.channel.reuse_connections)):
        return _make(claim)


def _make(claim: Claim) -> Verdict:
    try:
        provider = claim.channel.adapter
        try:
            secrets = provider.redactions()
        except NotConfigured as error:
            return Verdict.refused(Stage.NOT_STARTED, temporary=True, error=str(error))
        facts: dict[str, str | int] = {
            "onceward.intent": str(claim.intent_id),
            "onceward.attempt": claim.number,
            "onceward.channel": claim.channel.name,
            "onceward.provider": claim.channel.provider,
        }
        verdict = tracing.attempt(claim.traceparent, facts, partial(_send, claim))
        return sanitise(verdict, secrets)
    except Exception as error:
        # The exception's own text may quote the payload, so only its kind is kept.
        kind = type(error).__name__
        logger.error("Sending intent %s raised %s", claim.intent_id, kind)
        return Verdict.unknown(Stage.UNREPORTED, error=f"Onceward failed during the call ({kind}).")


def _send(claim: Claim, traceparent: str) -> Verdict:
    body = claim.body.encode()
    if hashlib.sha256(body).hexdigest() != claim.payload_sha256:
        return Verdict.refused(Stage.NOT_STARTED, error="The payload does not match its hash.")
    deadline = Deadline(min(now() + claim.channel.timeout.total_seconds(), claim.lease_ends))
    call = Call(
        intent_id=claim.intent_id,
        provider_key=keys.of(claim.intent_id, claim.key_since),
        key_header=claim.channel.guarantee.key_header,
        reference=claim.reference,
        created_at=claim.created_at,
        body=body,
        deadline=deadline,
        quote_key=claim.channel.guarantee.quote_key,
        will_retry=claim.can_wait and claim.tries < claim.channel.max_attempts,
        traceparent=traceparent,
    )
    provider = claim.channel.adapter
    message_id = provider.message_id(call)
    verdict = provider.send(call)
    return verdict.but(message_id=message_id) if message_id else verdict


def scrub(text: str, secrets: list[str], limit: int = MAX_REPLY) -> str:
    """A provider's text, without secrets and cut short. Some quote a bad credential back."""
    for secret in secrets:
        if len(secret) >= redaction.SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return documents.storable(text[:limit])


def sanitise(verdict: Verdict, secrets: list[str]) -> Verdict:
    """Without secrets, within the limits, and marked `truncated` if its reply had to be cut."""
    binary = base64.b64decode(verdict.reply_base64)
    # Secrets go first, or the cut could leave the start of one behind.
    whole = redaction.body(binary or documents.storable(verdict.reply).encode(), secrets)
    kept = whole[:MAX_REPLY_BYTES]
    return verdict.but(
        reply=documents.storable(kept.decode(errors="replace" if binary else "ignore")),
        reply_base64=base64.b64encode(kept).decode() if binary else "",
        truncated=verdict.truncated or len(kept) < len(whole),
        headers=redaction.headers(verdict.headers, secrets),
        error=scrub(verdict.error, secrets, 500),
        provider_id=documents.storable(verdict.provider_id[:255]),
        message_id=documents.storable(verdict.message_id),
        refused_recipients={
            scrub(address, secrets, 320): scrub(why, secrets, 500)
            for address, why in verdict.refused_recipients.items()
        },
    )
