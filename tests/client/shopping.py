"""One step in the life of the example shop, on the databases in SHOP_DATABASES: STEP [ARGUMENT]."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import django
import pymysql
from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from onceward_client import Client, outbox

sys.path.insert(0, str(Path(__file__).parents[2] / "client/examples/shop"))
pymysql.version_info = (2, 2, 1, "final", 0)
pymysql.install_as_MySQLdb()
from shop import settings as example  # noqa: E402

given = {name: value for name, value in vars(example).items() if name.isupper()}
given |= {"DATABASES": json.loads(os.environ["SHOP_DATABASES"]), "ALLOWED_HOSTS": ["testserver"]}
given["INSTALLED_APPS"] += [
    f"django.contrib.{n}" for n in ("admin", "auth", "contenttypes", "messages", "sessions")
]
given["MIDDLEWARE"] = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
given["TEMPLATES"] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
settings.configure(STATIC_URL="/static/", **given)
django.setup()
from django.contrib import admin  # noqa: E402
from django.test import Client as Browser  # noqa: E402
from django.urls import path  # noqa: E402
from onceward_client.outbox import background, health, writing  # noqa: E402
from onceward_client.outbox.models import Row  # noqa: E402
from orders.models import Order  # noqa: E402
from shop import urls  # noqa: E402

urls.urlpatterns.append(path("admin/", admin.site.urls))


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def then_die(function):
    return lambda *arguments, **more: die(function(*arguments, **more))


def migrate(first_order):
    for alias in settings.DATABASES:
        call_command("migrate", database=alias, verbosity=0)
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)
    Order.objects.create(id=first_order, cents=0)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [Order]):
            cursor.execute(statement)


def order(cents):
    form = {"email": "customer@example.com", "cents": cents}
    return Browser().post("/orders/", form).status_code


def die_before_the_commit(cents):
    writing.write = then_die(writing.write)
    order(cents)


def die_after_the_commit(cents):
    background.wake = die
    order(cents)


def die_after_the_hand_over(cents):
    Client.submit_batch = then_die(Client.submit_batch)
    order(cents)
    signal.pause()


def relay(*flags):
    call_command("onceward_relay", "--once", *filter(None, flags), stdout=sys.stderr)
    return sum(bool(row.submission) for a in settings.DATABASES for row in Row.objects.using(a))


def variety(tag):
    """Only what is marked `kept` may be sent."""

    def submit(what, channel="crm", **more):
        outbox.submit(channel, {"tag": tag, "what": what}, **more)

    async def view():
        await outbox.asubmit("crm", {"tag": tag, "what": "kept async"})
        submit("kept in a loop")

    background.wake = lambda alias: None
    with transaction.atomic():
        submit("refused", channel="no-such-channel")
        submit("kept outer \N{PACKAGE}")
        with suppress(KeyError), transaction.atomic():
            submit("lost with its savepoint")
            raise KeyError
    with suppress(KeyError), transaction.atomic(using="other"):
        submit("lost with the other database")
        raise KeyError
    with transaction.atomic(using="other"):
        submit("kept in the other database")
    asyncio.run(view())
    for n in range(40):
        submit(f"kept {n}")


def refusals(_):
    from django.contrib.auth.models import User

    (browser := Browser()).force_login(User.objects.create_superuser("admin1"))
    page = browser.get("/admin/onceward_outbox/row/?state__exact=refused").text
    return [[check.id for check in health.check_rows(["default"])], "not_found" in page]


def task(tag):
    from celery import Celery

    background.wake = lambda alias: None
    app = Celery(broker="memory://")

    @app.task
    def charge():
        outbox.submit("crm", {"tag": tag, "what": "task"})

    for _ in range(2):
        charge.apply(task_id=tag).get()
    from onceward_client.outbox.tasks import relay as relay_task

    return relay_task.apply().get()["handed_over"]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2] if sys.argv[2:] else "")))
