"""Finding the connections of other versions of Onceward, which a migration must not run under."""

import time
from collections import Counter

from console.postgresql import session, version
from ledger.errors import Conflict

# A process that has just been stopped, or a short command, is gone within this.
TIMEOUT_SECONDS = 3.0

# Releases up to 0.2.0 take no lock and give no name, so they are known by their last statement:
# one that names their tables, or one of the few others that they make.
_STATEMENTS = r"""(?x)
    onceward | pgmq | \m(ledger|reconciliation|console|django|auth|auditlog|axes|guardian|otp)_
    | ^(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|SET|DEALLOCATE|DISCARD\ PLANS|FETCH|CLOSE)\M
    | ^SELECT\ (set_config|pg_notify|pg_advisory|statement_timestamp)
"""
# PostgreSQL cuts a long statement short, and hides another role's. Either could be a release's.
# A pooler's spare connection has last said DISCARD ALL, which also drops its locks.
_CONNECTED = """
    SELECT a.pid, concat('as ', a.usename, ' from ' || host(a.client_addr),
                         ' named ' || nullif(a.application_name, ''))
    FROM pg_stat_activity a
    JOIN pg_roles r ON r.oid = a.usesysid
    LEFT JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'advisory'
                        AND l.classid = %(connected)s AND l.objsubid = 2
    WHERE a.datname = current_database() AND CASE
        WHEN l.pid IS NOT NULL THEN l.objid <> %(ours)s
        WHEN a.application_name ~* '^(psql|pg_|pgadmin|dbeaver|datagrip)' THEN false
        WHEN has_table_privilege(r.oid, to_regclass('ledger_intent'), 'INSERT') IS NOT TRUE
            THEN false
        WHEN a.backend_type IS NULL THEN NOT r.rolsuper
        ELSE a.backend_type = 'client backend' AND (
            a.query ~ %(statements)s OR a.state = 'disabled' OR octet_length(a.query) > 1000)
    END
    ORDER BY a.pid
"""


def require_none(own: session.Connection) -> None:
    give_up_at = time.monotonic() + TIMEOUT_SECONDS
    while found := connections(own):
        if time.monotonic() >= give_up_at:
            places = "; ".join(f"{n} {place}" for place, n in Counter(found.values()).items())
            raise Conflict(
                "the database needs migrating, but another version of Onceward seems to be "
                "connected. Nothing was changed. Stop its processes on every machine, then run "
                f"this again. Connections: {places}. In pg_stat_activity, see pid "
                f"{', '.join(map(str, list(found)[:10]))}."
            )
        time.sleep(0.1)


def connections(own: session.Connection) -> dict[int, str]:
    """Who and where each is, by its server process's id."""
    params = {"connected": version.CONNECTED, "ours": version.number(), "statements": _STATEMENTS}
    return dict(own.execute(_CONNECTED, params).fetchall())
