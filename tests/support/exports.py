"""The providers' own exports of what a fake has done, with the columns that they really have."""

import csv
import io
import json
from datetime import datetime
from typing import NamedTuple


class Sent(NamedTuple):
    id: str
    at: datetime
    to: list[str]
    subject: str = "Your quote"
    status: str = ""
    tag: str = ""


def _csv(header, lines):
    csv.writer(out := io.StringIO()).writerows([header.split(","), *lines])
    return out.getvalue()


def _plain(at):
    return at.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]


def resend(messages):
    header = "id,created_at,subject,from,to,cc,bcc,reply_to,last_event,sent_at,scheduled_at"
    key = "0199b7a2-0000-7000-8000-00000000beef"
    lines = []
    for m in messages:
        at, named = f"{_plain(m.at)}+00", [f'"Ng, Zoë" <{to}>' for to in m.to]
        people = ["Quotes <quotes@example.com>", ", ".join(named[:2]), ", ".join(named[2:]), "", ""]
        lines.append([m.id, at, m.subject, *people, m.status or "delivered", at, "", key])
    return _csv(f"{header},api_key_id", lines)


def ses(messages):
    header = "messageid,sendtimestamp,isp,fromaddress,destination,subject,last_delivery_event"
    lines = []
    for m in messages:
        start = [m.id, f"{_plain(m.at)} UTC", "Gmail", "quotes@example.com"]
        lines += [[*start, to, m.subject, m.status or "DELIVERY", "OPEN", ""] for to in m.to]
    return _csv(f"{header},last_engagement_event,", lines)


def sendgrid(messages):
    header = "processed,message_id,event,recv_message_id,subject,from,email,categories,unique_args"
    lines = []
    for m in messages:
        tags = ['["onceward"]', json.dumps({"onceward_intent": m.tag} if m.tag else {})]
        for number, to in enumerate(m.to):
            start = [_plain(m.at), f"{m.id}.recvd-1.{number}", m.status or "delivered", m.id]
            lines.append([*start, m.subject, "quotes@example.com", to, *tags])
    return _csv(header, lines)


def stripe(payments):
    header = "id,Created date (UTC),Amount,Currency,Status,PaymentIntent ID,Customer ID"
    lines = []
    for p in payments:
        start = [f"ch_of_{p.id}", _plain(p.at), "18.50", "gbp", p.status or "Paid", p.id]
        lines.append([*start, "cus_1", *p.to, p.tag])
    return _csv(f"{header},Customer Email,onceward_intent (metadata)", lines)
