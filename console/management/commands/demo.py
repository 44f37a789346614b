from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from console.demo import logins, past, provider, samples
from console.demo.outage import stage
from console.doors import smtp
from console.management import base
from console.runtime import schema
from console.runtime.errors import StartupError
from console.runtime.supervisor import Supervisor, require_free_port
from ledger import db


class Command(base.Command):
    help = "Run everything on sample data. Its home is new each time, and is removed at the end."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=base.DEFAULT_PORT)
        parser.add_argument("--smtp-port", type=int, help="default: any that is free")
        parser.add_argument(
            "--outage",
            type=int,
            nargs="?",
            const=5000,
            default=0,
            metavar="ROWS",
            help="also stage an outage that leaves this many unknowns (5,000 if not said)",
        )

    def handle(self, *, port: int, outage: int, smtp_port: int | None = None, **_: Any) -> None:
        if not settings.DEMO:
            raise StartupError("the demo runs only as `onceward demo`, in a home of its own")
        if not 0 <= outage <= 50_000:
            raise StartupError("--outage must be at most 50,000")
        require_free_port(provider.LOOPBACK, port)
        if smtp_port is not None:
            if smtp_port == port:
                raise StartupError("--smtp-port must differ from --port")
            require_free_port(provider.LOOPBACK, smtp_port, "--smtp-port")
        self.say("Starting the demo and sending its samples...")
        # The provider closes first, which ends the call that it keeps hanging.
        with (
            # The rest load while the samples wait for their timeouts.
            Supervisor(provider.LOOPBACK, port, worker_first=True) as supervisor,
            # In this process, since another would slow the start.
            smtp.running(provider.LOOPBACK, smtp_port or 0) as smtp_port,
            provider.running(port + 1) as local,
        ):
            schema.migrate()
            samples.configure(local)
            past.stage()
            supervisor.begin_work()
            samples.let_people_in()
            samples.populate(local)
            if outage:
                self.say(f"Staging an outage of {outage:,} rows...")
                stage(local, outage)
            db.release()
            address = supervisor.begin_web()
            self.say(f"\nConsole            {address}/\nProvider's inbox   {local.url}/\n")
            for username, role in logins.PEOPLE.items():
                self.say(f"Sign in as {username:<9} password {logins.PASSWORD}   ({role})")
            self.say(f"\nAPI token for the quotes service: {logins.TOKEN}")
            self.say(
                f"SMTP for any application: {provider.LOOPBACK}, port {smtp_port}, no TLS, "
                f"username quote-mail, password {logins.TOKEN}\nCtrl-C stops it."
            )
            supervisor.watch()
