"""A small Django project with a Celery task or allauth. As a script, it prints what it saw."""

import json
import runpy
import sys
import time
from email.message import MIMEPart
from email.mime.image import MIMEImage

import django
from celery import Celery
from django.conf import settings
from django.core import mail
from onceward_client import Unreachable

BACKEND = "onceward_client.django.EmailBackend"
if sys.argv[1] == "accounts":
    settings.configure(
        SECRET_KEY="only for this test",
        ALLOWED_HOSTS=["testserver"],
        ROOT_URLCONF="allauth.urls",
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": f"{sys.argv[2]}.db",
                "ATOMIC_REQUESTS": True,
            }
        },
        INSTALLED_APPS=[
            *(
                f"django.contrib.{name}"
                for name in ("auth", "contenttypes", "sessions", "messages")
            ),
            "allauth",
            "allauth.account",
        ],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "allauth.account.middleware.AccountMiddleware",
        ],
        TEMPLATES=[
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
        ],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        ACCOUNT_EMAIL_VERIFICATION="mandatory",
        ACCOUNT_LOGIN_METHODS={"email"},
        ACCOUNT_SIGNUP_FIELDS=["email*", "password1*"],
        ACCOUNT_RATE_LIMITS=False,
    )
    manual = runpy.run_path(sys.argv[2], {"INSTALLED_APPS": settings.INSTALLED_APPS})
    for name in filter(str.isupper, manual):
        setattr(settings, name, manual[name])
elif django.VERSION >= (6, 1):
    settings.configure(
        MAILERS={
            "default": {
                "BACKEND": BACKEND,
                "OPTIONS": {"channel": "quote-mail", "timeout": 1, "retry_for": 0},
            }
        }
    )
else:
    settings.configure(
        EMAIL_BACKEND=BACKEND, ONCEWARD={"CHANNEL": "quote-mail", "TIMEOUT": 1, "RETRY_FOR": 0}
    )
django.setup()
app = Celery(broker="memory://", backend="cache+memory://")
tries = []


@app.task(autoretry_for=[Unreachable], retry_kwargs={"countdown": 0.2, "max_retries": 50})
def notify(subject):
    tries.append(subject)
    return mail.send_mail(subject, "Thank you.", "quotes@example.com", ["customer@example.com"])


def task(subject):
    from celery.contrib.testing.worker import start_worker

    with start_worker(app, perform_ping_check=False):
        notify.delay(subject).get(60)
    return len(tries)


def patiently(send):
    while True:
        try:
            return send()
        except Unreachable:
            continue


def rich(subject):
    message = mail.EmailMultiAlternatives(
        subject,
        "Grüße",
        "Quotes <quotes@example.com>",
        ["a@example.com"],
        cc=["b@example.com"],
        bcc=["c@example.com"],
        reply_to=["help@example.com"],
        headers={"X-Quote": "1042", "Onceward-Reference": subject},
    )
    message.attach_alternative('<img src="cid:logo">', "text/html")
    message.attach("quote.txt", "Für Sie", "text/plain")
    if django.VERSION >= (6, 0):
        (logo := MIMEPart()).set_content(b"png", "image", "png", cid="<logo>")
    else:
        (logo := MIMEImage(b"png", "png"))["Content-ID"] = "<logo>"
    message.attach(logo)
    return [patiently(message.send) for _ in range(2)]


def twice(subject):
    plain = (subject, "Thank you.", "quotes@example.com", ["customer@example.com"])
    patiently(lambda: mail.send_mail(*plain))
    again = patiently(lambda: mail.send_mail(*plain))
    return [again, patiently(mail.EmailMessage(*plain, headers={"Onceward-Key": subject}).send)]


def forwarded(subject):
    def send():
        people = ("quotes@example.com", ["customer@example.com"])
        inner = mail.EmailMultiAlternatives("Earlier", "Text", *people)
        inner.attach_alternative("<p>Text</p>", "text/html")
        message = mail.EmailMessage(subject, "See below.", *people)
        message.attach("earlier.eml", inner.message(), "message/rfc822")
        return message.send()

    patiently(send)
    return patiently(send)


def accounts(_):
    """Posts allauth's form at each path that it reads, and prints the status."""
    from django.core.management import call_command
    from django.test import Client
    from onceward_client.outbox import health

    call_command("migrate", verbosity=0)
    form = {"email": "reader@example.com", "password1": "correct horse battery"}
    for path in sys.stdin:
        status = Client().post(path.strip(), form).status_code
        while health.status().waiting:
            time.sleep(0.02)
        print(status, flush=True)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
