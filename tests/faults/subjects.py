"""Onceward as the subject of a fault run: its processes, providers, callers and people."""

import logging
import sqlite3
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import trustme
from aiosmtpd.controller import Controller

from tests.faults import callers, comparing, judge, mix, providers, records
from tests.faults.desk import Desk
from tests.faults.people import OWNERS, SUPPORT
from tests.support.processes import ROOT, toml
from tests.support.server import free_port
from tests.support.waiting import eventually

KINDS = {"postmark": providers.MailApi, "smtp": providers.MailServer}
ONCE_CALLERS = ("caller", "second caller", "forking caller")


class Onceward(ExitStack):
    name = "Onceward"
    BROKERS = ("postgresql", "redis")
    PARTS = ("web", "worker 1", "worker 2", "schedule", "smtp", "caller", "shop")
    SINGLES, BATCHES = mix.SINGLES, mix.BATCHES
    # A refusal that a killed web process was to hand over gets its case from the sweep.
    UNFINISHED = """
        SELECT (SELECT count(*) FROM reconciliation_untold) + (
            SELECT count(*) FROM ledger_owedanswer o JOIN ledger_intent i ON i.id = o.intent_id
            WHERE awaited_until IS NOT NULL AND state = 'failed' AND NOT refusal_was_handed
                AND NOT EXISTS (
                    SELECT FROM reconciliation_case WHERE intent_id = i.id AND kind = 'failed')
        ) + count(*) FROM ledger_channel h
        JOIN ledger_intent ON channel_id = h.id AND state IN ('queued', 'in_flight', 'unknown')
    """
    UNRELAYED = "SELECT count(*) FROM onceward_outbox_row WHERE state = 'waiting'"

    def __init__(self, installed, cluster, broker):
        super().__init__()
        self.installed, self.cluster, self.providers = installed, cluster, {}
        self.shop_database = installed.folder / "shop.db"
        self.tokens = {name: f"ow_{name}" for name in ("quotes", "orders", *SUPPORT, *OWNERS)}
        installed.env |= {
            "MAIL_KEY": "the-mail-key",
            "EVENTS": providers.EVENT_PASSWORD,
            "CALLBACK_SECRET": callers.CALLBACK_SECRET,
            "CALLER_TOKEN": self.tokens["orders"],
            "ONCEWARD_TOKEN": self.tokens["quotes"],
        }

    def prepare(self, host, seed, rounds):
        url, self.actions = self.installed.url, rounds.actions
        ports = {name: free_port() for name in ("smtp", "shop", *ONCE_CALLERS)}
        self.callers = self.enter_context(
            callers.Callers(seed, url, self.tokens, ports=ports, is_calm=rounds.is_calm)
        )
        self.call, self.stopping = self.callers.call, self.callers.stopping
        addresses = self._start_providers(host, seed, rounds)
        self._configure(addresses, host.serve(self.callers.hear))
        inboxes = {name: provider.inbox for name, provider in self.providers.items()}
        self.desk = self.enter_context(
            Desk(seed, self.cluster, self.installed, self.tokens, inboxes, self.callers.meanings)
        )
        program, once = self.installed.program, [sys.executable, "-m", "tests.faults.once_caller"]
        shop = [sys.executable, "-m", "tests.faults.outbox_caller", url, self.shop_database]
        return {
            "web": [*program, "web", "--port", str(self.installed.port)],
            "worker 1": [*program, "worker"],
            "worker 2": [*program, "worker"],
            "schedule": [*program, "schedule"],
            "smtp": [*program, "smtp", "--port", str(ports["smtp"])],
            "shop": [*shop, str(ports["shop"])],
            "relay": [*shop, "relay"],
            **{name: [*once, str(ports[name]), url, addresses["own"]] for name in ONCE_CALLERS},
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
        with closing(sqlite3.connect(self.shop_database)) as shop:
            [unrelayed] = shop.execute(self.UNRELAYED).fetchone()
        [open_rows] = sql.execute(self.UNFINISHED).fetchone()
        return self.desk.jobs_left + reacting + unrelayed + open_rows

    def account(self, sql, calls):
        meanings = self.callers.meanings
        witness = judge.Witness(meanings.counts(), OWNERS, self.desk.risked, meanings.refused_rows)
        key, budget = self.installed.store_key, mix.budget(self.actions)
        return records.rows(sql, unowned=self.desk.unowned, store_key=key, budget=budget), witness

    def more(self, sql, rows, log, lines):
        """Adds this subject's own lines, and returns the rest of its score."""
        lines[mix.DEFAULT][judge.UNVERIFIED] = int(
            self.installed.run("audit", "verify", check=False).returncode != 0
        )
        compared, disagreements = comparing.check(self.installed, self.providers, rows)
        for name, differences in disagreements.items():
            lines[mix.CHANNELS[name].policy][judge.DISAGREED] += len(differences)
        return {
            "compared": compared,
            "disagreements": {name: some for name, some in disagreements.items() if some},
            "cases": records.work(sql),
            "unknowns": records.unknowns(sql, log),
            "people": dict(sql.execute(records.DONE).fetchall()),
            "refusals": self.desk.refusals,
            "callers": self.callers.counts,
        }

    everything_about = staticmethod(records.everything_about)

    def _start_providers(self, host, seed, rounds):
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(self.installed.folder / "ca.pem")
        addresses = {}
        # A worker that dies in a handshake is no news.
        logging.getLogger("mail.log").setLevel(logging.CRITICAL)
        for name, channel in mix.CHANNELS.items():
            self.providers[name] = provider = KINDS.get(channel.kind, providers.Provider)(
                f"{seed} {name}",
                trouble=0 if rounds.is_calm else channel.trouble,
                has_keys=channel.has_keys,
                on_first_try=rounds.note_first_try,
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
                mix.configured(*each, str(folder / "ca.pem"), self.actions)
                for each in addresses.items()
            ],
        }
        file = folder / "onceward.toml"
        file.write_text("".join(f"{k} = [{', '.join(map(toml, v))}]\n" for k, v in tables.items()))
        holders = map("=".join, self.tokens.items())
        command = [sys.executable, "-m", "tests.faults.prepare", file, *holders]
        done = subprocess.run(command, env=self.installed.env, cwd=ROOT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
