"""Amazon SNS's signed messages."""

import base64
import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ledger.providers.kit.events import Forged, require_fresh
from ledger.providers.kit.foreign_json import moment, text
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage

# The time is that of publication, and SNS may go on trying for an hour.
FRESH_SECONDS = 3900
FETCH_SECONDS = 5

_CERTIFICATE = re.compile(r"https://[^/]+(/SimpleNotificationService-[0-9a-f]{1,64}\.pem)")
_SIGNED = (
    "Message",
    "MessageId",
    "Subject",
    "SubscribeURL",
    "Timestamp",
    "Token",
    "TopicArn",
    "Type",
)


def verify(message: Any, sns_url: str, proxy: str | None = None) -> None:
    """The message names its certificate, but only SNS's own address is ever asked for it."""
    at = moment(text(message, "Timestamp"))
    require_fresh(at and at.timestamp(), FRESH_SECONDS)
    named = _CERTIFICATE.fullmatch(text(message, "SigningCertURL"))
    digest = {"1": hashes.SHA1(), "2": hashes.SHA256()}.get(text(message, "SignatureVersion"))
    if not (named and digest):
        raise Forged("The message names no certificate of SNS's.")
    signed = "".join(f"{n}\n{message[n]}\n" for n in _SIGNED if message.get(n) is not None)
    try:
        signature = base64.b64decode(text(message, "Signature"))
        key = _key(sns_url + named[1], proxy)
        key.verify(signature, signed.encode(), padding.PKCS1v15(), digest)
    except (InvalidSignature, ValueError):
        raise Forged("The signature is wrong.") from None


def confirm_subscription(message: Any, sns_url: str, proxy: str | None = None) -> None:
    query = {name: text(message, name) for name in ("TopicArn", "Token")}
    _get(f"{sns_url}/?{urlencode({'Action': 'ConfirmSubscription', **query})}", proxy)


@lru_cache(maxsize=32)
def _key(url: str, proxy: str | None) -> rsa.RSAPublicKey:
    key = x509.load_pem_x509_certificate(_get(url, proxy)).public_key()
    if not isinstance(key, rsa.RSAPublicKey):
        raise ValueError
    return key


def _get(url: str, proxy: str | None) -> bytes:
    request = web.Request("GET", url, proxy=proxy)
    response = web.exchange(request, Deadline.after(FETCH_SECONDS), limit=65_536)
    if response.status >= 500:
        raise web.NoAnswer(Stage.ANSWERED, f"SNS answered {response.status}")
    if response.status != 200:
        raise Forged("SNS does not know what this message names.")
    return response.body
