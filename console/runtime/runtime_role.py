"""A database role that can do Onceward's work, and cannot go around its triggers."""

from django.conf import settings
from psycopg import sql

from console.postgresql import session
from ledger.errors import Invalid

_ROWS = "SELECT, INSERT, UPDATE, DELETE"
_GRANTS = f"""
    GRANT USAGE ON SCHEMA {{schema}} TO {{role}};
    GRANT {_ROWS} ON ALL TABLES IN SCHEMA {{schema}} TO {{role}};
    GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA {{schema}} TO {{role}};
    ALTER DEFAULT PRIVILEGES IN SCHEMA {{schema}} GRANT {_ROWS} ON TABLES TO {{role}};
    ALTER DEFAULT PRIVILEGES IN SCHEMA {{schema}} GRANT USAGE, SELECT ON SEQUENCES TO {{role}};
"""
_IS_TOO_STRONG = """
    SELECT rolcreaterole OR pg_has_role(r.oid, c.relowner, 'MEMBER')
           OR has_parameter_privilege(r.oid, 'session_replication_role', 'SET')
    FROM pg_roles r, pg_class c WHERE rolname = %s AND c.oid = 'ledger_intent'::regclass
"""


def prepare(name: str, password: str) -> None:
    role = sql.Identifier(name)
    with session.connect() as owner, owner.transaction():
        known = owner.execute(_IS_TOO_STRONG, [name]).fetchone()
        if known and known[0]:
            raise Invalid.about("--role", "can switch triggers off. Name a role with no powers.")
        if not known:
            if not password:
                raise Invalid.about("ONCEWARD_ROLE_PASSWORD", "is needed to make a new role")
            owner.execute(sql.SQL("CREATE ROLE {} LOGIN").format(role))
        if password:
            hashed = owner.pgconn.encrypt_password(password.encode(), name.encode()).decode()
            owner.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(role, hashed))
        # A temporary table could stand in for one that a trigger reads.
        database = sql.Identifier(owner.info.dbname)
        owner.execute(sql.SQL("REVOKE TEMP ON DATABASE {} FROM PUBLIC, {}").format(database, role))
        for schema in ("public", "pgmq") if settings.EMBEDDED_BROKER else ("public",):
            owner.execute(sql.SQL(_GRANTS).format(schema=sql.Identifier(schema), role=role))
