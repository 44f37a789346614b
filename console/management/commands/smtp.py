import signal
import threading
from argparse import ArgumentParser
from typing import Any

from console.doors import smtp, smtp_tls
from console.management import base
from console.runtime import database_checks, memory, parent_watch
from console.runtime.supervisor import require_free_port


class Command(base.Command):
    help = "Take mail over SMTP. The username is a channel, and the password a token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_address(parser)
        parser.set_defaults(port=smtp.DEFAULT_PORT)
        parser.add_argument(
            "--self-signed",
            metavar="NAME",
            help=f"unless {smtp_tls.CERTIFICATE} is set, use a certificate for this host name, "
            "which is made once and kept in the home as NAME.crt",
        )

    def handle(self, *, host: str, port: int, self_signed: str | None, **_: Any) -> None:
        tls = smtp_tls.context(self_signed)
        memory.freeze()
        parent_watch.wait_for_supervisor()
        host, stopping = require_free_port(host, port), threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
        with database_checks.watched(), smtp.running(host, port, tls):
            self.say(f"SMTP is at {host}, port {port}")
            while not stopping.wait(1):
                pass
