"""What every connection is set to, whatever the server's, database's or role's defaults."""

from contextlib import contextmanager

import pytest
from django.db import connection

from console.postgresql import session
from ledger import db


@contextmanager
def default_of(whose, setting):
    with session.connect() as admin:
        admin.execute(f"ALTER {whose} onceward SET {setting}")
        connection.close()
        connection.close_pool()
        try:
            yield
        finally:
            admin.execute(f"ALTER {whose} onceward RESET ALL")
            connection.close()
            connection.close_pool()


def shown(name):
    with session.connect() as own:
        [outside_the_pool] = own.execute(f"SHOW {name}").fetchone()
    return {outside_the_pool, db.query(f"SHOW {name}")[0][name]}


@pytest.mark.parametrize(
    ("whose", "default", "used"),
    [
        ("DATABASE", "off", "on"),
        ("ROLE", "off", "on"),
        ("ROLE", "local", "on"),
        ("ROLE", "remote_write", "on"),
        ("DATABASE", "remote_apply", "remote_apply"),
    ],
)
def test_commits_are_durable_and_never_less_so_than_the_default(ledger, whose, default, used):
    with default_of(whose, f"synchronous_commit = {default}"):
        assert shown("synchronous_commit") == {used}


def test_a_check_after_a_lock_sees_what_was_committed_meanwhile(ledger):
    with default_of("DATABASE", "default_transaction_isolation = 'repeatable read'"):
        assert shown("transaction_isolation") == {"read committed"}


def test_a_session_that_is_no_longer_ours_is_not_used(ledger):
    with session.connect() as own:
        own.execute("DISCARD ALL")
        with pytest.raises(db.Unusable, match="pooler"):
            session.check(own)
        assert own.closed
