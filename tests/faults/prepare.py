"""Sets up a run's ledger in one process: python -m tests.faults.prepare FILE HOLDER=TOKEN..."""

import os
import sys

import django


def main(file, *holders):
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    from django.contrib.auth.models import User
    from django.core.management import call_command

    from console import tokens
    from ledger.models import Channel, Service

    call_command("apply", file)
    for name, secret in (holder.split("=") for holder in holders):
        holder = Service.objects.filter(name=name).first() or User.objects.get(username=name)
        tokens.create(holder, secret=secret)
    # A callback's channel has no settings for these, and its defaults would keep a run waiting.
    times = Channel.objects.values("timeout", "lease", "retry_delay")
    Channel.objects.filter(is_reserved=True).update(**times.get(name="orders"))


if __name__ == "__main__":
    main(*sys.argv[1:])
