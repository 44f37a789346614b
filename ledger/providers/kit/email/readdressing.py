"""The same mail for other recipients."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any

from ledger.providers.kit.email import headers
from ledger.providers.kit.email.addresses import Address, is_blank, listed, parse_any_address
from ledger.providers.kit.email.mail import parse
from ledger.providers.kit.email.raw import RawEmail, from_base64

# Without a Message-ID it is sent with its own, and is not hidden as a copy of the original.
_OUTDATED = ("to", "cc", "bcc", "message-id")


def readdress(body: bytes, to: Sequence[str], leave_out: Iterable[str] = ()) -> dict[str, Any]:
    """A payload of the same kind for `to`. Cc and Bcc keep their copies, except `leave_out`."""
    mail, addressees = parse(body), [parse_any_address(address) for address in to]
    left_out = {box.lower() for box in (*leave_out, *(a.mailbox for a in addressees))}
    if isinstance(mail, RawEmail):
        return _raw(mail, addressees, left_out)
    payload: dict[str, Any] = json.loads(body)
    for name in ("cc", "bcc"):
        copied = [entry for entry in listed(payload.get(name)) if not is_blank(entry)]
        payload[name] = [a for a in copied if parse_any_address(a).mailbox.lower() not in left_out]
    kept = {name: value for name, value in mail.headers.items() if name.lower() not in _OUTDATED}
    if mail.header("Cc") is not None:
        # Whom that header hid from the reader stays hidden.
        shown = {address.mailbox.lower() for address in mail.shown("Cc")}
        hidden = [a for a in payload["cc"] if parse_any_address(a).mailbox.lower() not in shown]
        payload["cc"] = [a for a in payload["cc"] if a not in hidden]
        payload["bcc"] += hidden
    return payload | {"to": list(to), "headers": kept}


def _raw(mail: RawEmail, to: list[Address], left_out: set[str]) -> dict[str, Any]:
    gone = left_out | {address.mailbox.lower() for address in mail.shown("To")}
    # A sole recipient is the addressee, whatever the headers say.
    others = mail.recipients if len(mail.recipients) > 1 else []
    copies = {mailbox.lower(): mailbox for mailbox in others if mailbox.lower() not in gone}
    cc = [
        Address(" ".join(name.split()), copies[mailbox.lower()])
        for name, mailbox in mail.shown("Cc")
        if mailbox.lower() in copies
    ]
    lines = [headers.address_line(name, named) for name, named in (("To", to), ("Cc", cc)) if named]
    # DKIM signs the old recipients. A signature within the body, such as S/MIME's, still holds.
    data = headers.in_front(lines, headers.without(mail.data, *_OUTDATED, "dkim-signature"))
    return {
        "raw": base64.b64encode(data).decode(),
        "from": mail.envelope_sender,
        "to": [*(address.mailbox for address in to), *copies.values()],
    }


def without_its_id(payload: dict[str, Any]) -> dict[str, Any]:
    """The same mail, which is given a new Message-ID. A signature would cover the old one."""
    if "raw" in payload:
        mail = headers.without(from_base64(payload["raw"]), "Message-ID", "DKIM-Signature")
        return {**payload, "raw": base64.b64encode(mail).decode()}
    given = payload.get("headers") or {}
    kept = {name: value for name, value in given.items() if name.lower() != "message-id"}
    return payload if kept == given else {**payload, "headers": kept}
