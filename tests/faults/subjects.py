"""Onceward as the subject of a fault run: its processes, providers, callers and people."""

import logging
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack

import trustme
from aiosmtpd.controller import Controller

from tests.faults import callers, judge, mix, providers, records
from tests.faults.desk import Desk
from tests.faults.people import OWNERS, SUPPORT
from tests.support.processes import ROOT, toml
from tests.support.server import free_port
from tests.support.waiting import eventually

KINDS = {"postmark": providers.MailApi, "smtp": providers.MailServer}


class Onceward(ExitStack):
    name = "Onceward"
    BROKERS = ("postgresql", "redis")
    PARTS = ("web", "worker 1", "worker 2", "schedule", "smtp", "caller")
    SINGLES, BATCHES = mix.SINGLES, mix.BATCHES
    UNFINISHED = """
        SELECT (SELECT count(*) FROM reconciliation_untold) + count(*) FROM ledger_channel h
        JOIN ledger_intent ON channel_id = h.id AND state IN ('queued', 'in_flight', 'unknown')
    """

    def __init__(self, installed, cluster, broker):
        super().__init__()
        self.installed, self.cluster, self.providers = installed, cluster, {}
        self.tokens = {name: f"ow_{name}" for name in ("quotes", "orders", *SUPPORT, *OWNERS)}
        installed.env |= {
            "MAIL_KEY": "the-mail-key",
            "EVENTS": providers.EVENT_PASSWORD,
            "CALLBACK_SECRET": callers.CALLBACK_SECRET,
            "CALLER_TOKEN": self.tokens["orders"],
        }

    def prepare(self, host, seed, on_first_try):
        url, smtp_port, once_ports = self.installed.url, free_port(), (free_port(), free_port())
        once_urls = [f"http://127.0.0.1:{port}" for port in once_ports]
        self.callers = self.enter_context(
            callers.Callers(seed, url, self.tokens, smtp_port=smtp_port, once_urls=once_urls)
        )
        self.call, self.stopping = self.callers.call, self.callers.stopping
        addresses = self._start_providers(host, seed, on_first_try)
        self._configure(addresses, host.serve(self.callers.hear))
        inboxes = {name: provider.inbox for name, provider in self.providers.items()}
        self.desk = self.enter_context(Desk(seed, self.cluster, url, self.tokens, inboxes))
        program, once = self.installed.program, [sys.executable, "-m", "tests.faults.once_caller"]
        return {
            "web": [*program, "web", "--port", str(self.installed.port)],
            "worker 1": [*program, "worker"],
            "worker 2": [*program, "worker"],
            "schedule": [*program, "schedule"],
            "smtp": [*program, "smtp", "--port", str(smtp_port)],
            "caller": [*once, str(once_ports[0]), url, addresses["own"]],
            "second caller": [*once, str(once_ports[1]), url, addresses["own"]],
        }

    def begin(self):
        eventually(self.installed.answers, 120)
        self.desk.open()
        mail_api, url = self.providers["mail-api"], f"{self.installed.url}/events/mail-api"
        threading.Thread(target=mail_api.send_events, args=[url], daemon=True).start()
        self.callback(mail_api.stop)

    def before(self, part):
        pass

    def unfinished(self, sql):
        reacting = sum(not (job.done() and job.result() is None) for job in self.callers.reactions)
        return self.desk.jobs_left + reacting + sql.execute(self.UNFINISHED).fetchone()[0]

    def account(self, sql, calls):
        witness = judge.Witness(OWNERS, self.desk.risked)
        return records.rows(
            sql, unowned=self.desk.unowned, store_key=self.installed.store_key
        ), witness

    def more(self, sql, log, lines):
        verified = self.installed.run("audit", "verify", check=False)
        return {
            "lines": {judge.UNVERIFIED: int(verified.returncode != 0)},
            "unknowns": records.unknowns(sql, log),
            "needed a person despite keys": [
                records.everything_about(sql, row)
                for row in records.needed_a_person_despite_keys(sql)[:10]
            ],
            "people": dict(sql.execute(records.DONE).fetchall()),
            "refusals": self.desk.refusals,
            "callers": self.callers.counts,
        }

    everything_about = staticmethod(records.everything_about)

    def _start_providers(self, host, seed, on_first_try):
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(self.installed.folder / "ca.pem")
        addresses = {}
        # A worker that dies in a handshake is no news.
        logging.getLogger("mail.log").setLevel(logging.CRITICAL)
        for name, channel in mix.CHANNELS.items():
            self.providers[name] = provider = KINDS.get(channel.kind, providers.Provider)(
                f"{seed} {name}",
                trouble=channel.trouble,
                has_keys=channel.has_keys,
                on_first_try=on_first_try,
            )
            if channel.kind == "smtp":
                addresses[name] = port = free_port()
                options = {"server_hostname": "fake", "tls_context": tls, "require_starttls": True}
                server = Controller(provider, "127.0.0.1", port, ready_timeout=60, **options)
                server.start()
                self.callback(server.stop)
            else:
                addresses[name] = host.serve(provider.answer, tls if channel.is_tls else None)
        return addresses

    def _configure(self, addresses, callback_url):
        folder, team = self.installed.folder, {"support": SUPPORT, "owners": OWNERS}
        callback = {"url": callback_url, "secret_env": "CALLBACK_SECRET"}
        signs_in = {"password_env": "TEST_PASSWORD"}
        tables = {
            "people": [
                {"username": name, **(signs_in if name.endswith("1") else {})}
                for name in (*SUPPORT, *OWNERS)
            ],
            "services": [
                {"name": "quotes", **team},
                {"name": "orders", **team, "callback": callback},
            ],
            "channels": [
                mix.configured(*each, str(folder / "ca.pem")) for each in addresses.items()
            ],
        }
        file = folder / "onceward.toml"
        file.write_text("".join(f"{k} = [{', '.join(map(toml, v))}]\n" for k, v in tables.items()))
        holders = map("=".join, self.tokens.items())
        command = [sys.executable, "-m", "tests.faults.prepare", file, *holders]
        done = subprocess.run(command, env=self.installed.env, cwd=ROOT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
