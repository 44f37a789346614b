"""A Django application that commits each action with an order, or the relay of its outbox."""

import sys
import threading

import django
from django.conf import settings
from django.core.mail import send_mail
from django.core.management import call_command
from django.db import connection, transaction
from onceward_client import outbox

from tests.support.server import Reply, Server


class Shop(Server):
    def answer(self, request):
        try:
            self._place(**request.json)
        finally:
            connection.close()
        return Reply(200)

    @transaction.atomic
    def _place(self, action, commits, channel, payload):
        with connection.cursor() as sql:
            # A customer who tries again places no second order. No action has a key.
            if not sql.execute("INSERT OR IGNORE INTO orders VALUES (%s)", [action]).rowcount:
                return
        if "subject" in payload:
            send_mail(payload["subject"], payload["text"], payload["from"], payload["to"])
        else:
            outbox.submit(channel, payload)
        transaction.set_rollback(not commits)


def main(url, database, role):
    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
        INSTALLED_APPS=["onceward_client.outbox"],
        EMAIL_BACKEND="onceward_client.django.EmailBackend",
        ONCEWARD={"CHANNEL": "mail-api", "URL": url},
    )
    django.setup()
    if role == "relay":
        call_command("onceward_relay", verbosity=0)
    call_command("migrate", verbosity=0)
    connection.cursor().execute("PRAGMA journal_mode = WAL")
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY)")
    with Shop(port=int(role)):
        threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
