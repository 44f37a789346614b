"""A repeat is still a repeat between 0.2.0's client and today's, in either order."""

import json
import os
import subprocess
import sys
import zipfile
from uuid import uuid4

import pytest

from ledger.models import Intent
from ledger.sending import dispatch
from tests.support import database
from tests.support.gateway import Gateway
from tests.support.processes import ROOT

pytestmark = pytest.mark.slow

SCRIPT = """
import dataclasses, json, sys
import celery, django.conf
from django.core.mail import EmailMessage
from onceward_client import Client, NoResult
from onceward_client.django import EmailBackend

django.conf.settings.configure()
ran, once, tag = [], Client().once, sys.argv[1]

@dataclasses.dataclass
class Refund:
    order: str
    amount: float

@once("calls")
def keyless(refund):
    ran.append("keyless")

@once("calls", key=lambda refund: refund.order, strict=True)
def keyed(refund):
    ran.append("keyed")

def mail(to, **headers):
    message = EmailMessage("Hi", tag, "a@example.com", [f"{to}@example.com"], headers=headers)
    EmailBackend(channel="mail", wait=False, give_up_after=None).send_messages([message])

keyless(Refund(tag, 10.0))
keyed(Refund(tag, 10.0))
mail("plain")
mail("keyed", **{"Onceward-Key": tag})
mail("referred", **{"Onceward-Reference": tag})
celery.Celery().task(mail).apply(["task"], task_id=tag).get()
print(json.dumps(ran))
"""


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old"), ("old", "old")], ids="-".join)
def test_a_repeat_that_crosses_the_upgrade(team, mail_server, tmp_path, order):
    with zipfile.ZipFile(ROOT / "tests/release/homes/1313847/client.zip") as released:
        released.extractall(tmp_path / "old")
    (tmp_path / "job.py").write_text(SCRIPT)
    team.channel("calls", provider="caller", settings={})
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    tag, ran = str(uuid4()), []
    with Gateway() as gateway:
        env = {"PATH": os.environ["PATH"], "ONCEWARD_URL": gateway.url}
        for client in order:
            env |= {"ONCEWARD_TOKEN": team.app.token, "PYTHONPATH": str(tmp_path / client)}
            command = [sys.executable, tmp_path / "job.py", tag]
            ran += json.loads(subprocess.check_output(command, env=env))
            dispatch.drain(channel.id)
            database.pass_time(minutes=5)
    assert (ran, len(mail_server.envelopes)) == (["keyless", "keyed"], 4)
    assert Intent.objects.count() == 6
