"""A Django mail backend."""

import base64
import email.policy
import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from email.utils import parseaddr
from typing import Any

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail import message as django_message
from django.core.mail.backends import smtp
from django.core.mail.backends.base import BaseEmailBackend
from django.utils.module_loading import import_string

from onceward_client import OncewardError, Unreachable, django_settings, mail_headers, outbox
from onceward_client.mail_handover import MailClient

logger = logging.getLogger("onceward")

# For a project that does not wait for the outcome, and names no limit of its own.
_SHORT_SECONDS = 5


class NotSent(OncewardError):
    """The provider refused the mail, or its row was closed."""


class EmailBackend(BaseEmailBackend):
    """It writes to the outbox if that is installed, and otherwise calls Onceward at once."""

    def __init__(
        self, fail_silently: bool = False, *, alias: str | None = None, **options: Any
    ) -> None:
        super().__init__(**({"alias": alias} if alias else {}))  # type: ignore[arg-type]
        self.fail_silently = fail_silently
        self._options = django_settings.options() | options
        self._has_outbox = django_settings.has_outbox()
        if self._options.get("on_commit") and not self._has_outbox:
            raise ImproperlyConfigured(
                "ON_COMMIT needs the outbox, without which a crash loses mail. "
                + django_settings.TWO_STEPS
            )
        if self._has_outbox and any(
            self._options.get(name) != django_settings.options().get(name)
            for name in ("url", "token")
        ):
            raise ImproperlyConfigured("The outbox takes its URL and TOKEN only from ONCEWARD.")

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        sent = 0
        with (
            self._failing_as_asked(),
            nullcontext() if self._has_outbox else self._client() as client,
        ):
            for message in (message for message in email_messages if message.recipients()):
                with self._failing_as_asked():
                    terms, mail = _terms(self._options), _write(message, self._options)
                    sent += _send(client, message, mail, terms) if client else self._keep(mail)
        return sent

    def _client(self) -> MailClient:
        names = ("url", "token", "timeout", "retry_for")
        return MailClient(**{name: self._options[name] for name in names if name in self._options})

    @contextmanager
    def _failing_as_asked(self) -> Iterator[None]:
        try:
            yield
        except OncewardError as error:
            if not self.fail_silently:
                raise
            if isinstance(error, Unreachable):
                logger.error("Onceward did not answer, and may have recorded a mail.")
            else:
                logger.error("A mail was not handed over: %s", type(error).__name__)

    def _keep(self, mail: dict[str, Any]) -> bool:
        if mail.get("name", {}).get("by") == "message_id":
            del mail["name"]
        database = self._options.get("on_commit")
        outbox.submit(**mail, using=database if isinstance(database, str) else None)
        return True


def _terms(options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(wait := options.get("wait", True), bool):
        raise OncewardError('ONCEWARD["WAIT"] must be True or False.')
    is_patient = wait or options.keys() & {"timeout", "retry_for"}
    seconds = options.get("give_up_after", None if is_patient else _SHORT_SECONDS)
    seconds = math.inf if seconds is None else _seconds("GIVE_UP_AFTER", seconds)
    return {"wait": wait, "seconds": seconds}


def _seconds(name: str, value: Any) -> float:
    value = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise OncewardError(f'ONCEWARD["{name}"] must be a timedelta, or seconds, above zero.')
    return float(value)


def _send(
    client: MailClient, message: EmailMessage, mail: dict[str, Any], terms: dict[str, Any]
) -> bool:
    receipt = client.hand_over(mail, **terms)
    message.onceward_receipt = receipt  # type: ignore[attr-defined]
    if receipt.state in ("failed", "closed") and receipt.next_action != "do_not_resend":
        raise NotSent(
            f"Intent {receipt.id} is {receipt.state}. {(receipt.result or {}).get('error', '')}"
        )
    is_by_content = "name" in mail
    if is_by_content and receipt.replayed and receipt.after_silence:
        logger.warning("Intent %s is this mail, from a try that went unanswered.", receipt.id)
    elif is_by_content and receipt.replayed:
        logger.warning(
            "Intent %s is the same mail, so it was not sent again. To send a second copy on "
            "purpose, give it its own Onceward-Key header.",
            receipt.id,
        )
        return False
    elif receipt.awaits_approval:
        logger.warning("Intent %s is recorded, and waits for a person's approval.", receipt.id)
    return True


def _write(message: EmailMessage, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Client.submit`."""
    channel = options.get("channel") or os.environ.get("ONCEWARD_EMAIL_CHANNEL")
    if not channel:
        raise OncewardError('Name the channel in ONCEWARD["CHANNEL"].')
    within = options.get("repeat_within")
    if not isinstance(within, str | None):
        within = f"{_seconds('REPEAT_WITHIN', within):.3f}s"
    # These come before `message()`, which in a subclass may change the message.
    sender = _mailbox(message.from_email, message)
    addresses = list(message.recipients())
    recipients = [_mailbox(address, message) for address in addresses]
    given = {name.lower(): str(value) for name, value in message.extra_headers.items()}
    labels: dict[str, Any] = {
        label: given[name] for name, label in mail_headers.LABELS.items() if name in given
    }
    if options.get("key") and not labels.keys() & {"key", "reference"}:
        labels |= _key(options["key"], message)
    written, data = mail_headers.take_labels(_as_bytes(message))
    labels = written | labels
    if not labels.keys() & {"key", "reference"}:
        labels |= _name(message, data, within)
    elif "key" not in labels:
        # As they are written, and not in punycode, since the key is made from them.
        labels["recipient"] = [parseaddr(str(address))[1] for address in addresses]
    payload = {"raw": base64.b64encode(data).decode(), "from": sender, "to": recipients}
    return {"channel": channel, "payload": payload, **labels}


def _name(message: EmailMessage, mail: bytes, within: str | None) -> dict[str, Any]:
    if task := django_settings.name_of_task(
        str(message.subject), sorted(map(str, message.recipients()))
    ):
        return {"name": task}
    name = {"by": "message_id", "value": mail_headers.message_id(mail)}
    return {"name": name, "repeat_within": within}


def _key(make_key: Any, message: EmailMessage) -> dict[str, str]:
    try:
        make_key = import_string(make_key) if isinstance(make_key, str) else make_key
    except ImportError as error:
        raise OncewardError(f'ONCEWARD["KEY"] cannot be imported: {error}') from error
    if not callable(make_key):
        raise OncewardError('ONCEWARD["KEY"] must be a function of the message, or its path.')
    key = make_key(message)
    return {} if key is None else {"key": str(key)}


def _as_bytes(message: Any) -> bytes:
    """As Django's SMTP backend writes it."""
    if django.VERSION >= (6, 0):
        return bytes(message.message(policy=email.policy.SMTP).as_bytes())
    return bytes(message.message().as_bytes(linesep="\r\n"))


def _mailbox(address: Any, message: EmailMessage) -> str:
    """As Django's SMTP backend, and then smtplib, put it in the envelope."""
    if prepare := getattr(smtp.EmailBackend, "prep_address", None):
        # It uses nothing of the backend, which is not to be made without its settings.
        return str(prepare(None, address))
    encoding = message.encoding or settings.DEFAULT_CHARSET
    return parseaddr(django_message.sanitize_address(address, encoding))[1]
