"""A Django project on PostgreSQL that times its own use of the outbox: DATABASE_URL ACTIONS."""

import statistics
import sys
import time
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from onceward_client import outbox

REQUESTS = 200


def request(number: int, *, submits: bool) -> float:
    started = time.perf_counter()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("INSERT INTO orders VALUES (%s)", [number])
        if submits:
            outbox.submit("crm", {"action": f"request-{number}"}, key=f"request-{number}")
    took = time.perf_counter() - started
    time.sleep(0.03)
    return took * 1000


def main(address: str, actions: int) -> None:
    url = urlsplit(address)
    database = {
        "NAME": url.path[1:],
        "USER": url.username,
        "PASSWORD": url.password,
        "PORT": url.port,
    }
    database |= {"ENGINE": "django.db.backends.postgresql", "HOST": url.hostname}
    settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["onceward_client.outbox"])
    django.setup()
    from onceward_client.outbox import background

    call_command("migrate", verbosity=0)
    connection.cursor().execute("CREATE TABLE orders (number int)")
    turns = [(request(n, submits=False), request(n, submits=True)) for n in range(REQUESTS)]
    without, with_it = (statistics.median(each) for each in zip(*turns, strict=True))
    print(f"A request's transaction: {without:.2f} ms, and {with_it:.2f} ms with the outbox")
    background.wake = lambda alias: None
    with transaction.atomic():
        for n in range(actions):
            outbox.submit("crm", {"action": f"backlog-{n}"}, key=f"backlog-{n}")
    started = time.perf_counter()
    call_command("onceward_relay", "--once")
    print(f"A backlog of {actions:,}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
