"""A small Django project with a Celery task. Run as a script, it prints what it saw."""

import json
import sys
from email.message import MIMEPart
from email.mime.image import MIMEImage

import django
from celery import Celery
from django.conf import settings
from django.core import mail
from onceward_client import Unreachable

BACKEND = "onceward_client.django.EmailBackend"
if django.VERSION >= (6, 1):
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


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
