"""What PostgreSQL alone can do: pgbench runs Onceward's own three statements, gate and all."""

import re
import subprocess

from benchmark import report
from benchmark.rig import Rig
from benchmark.subjects import Onceward
from ledger.db.statements import text_of
from ledger.workers import semaphores

_BODY = "'siv:1:260:' || repeat('x', 120)"
_NEW = f"""(
    SELECT json_agg(s) FROM (
        SELECT lpad(to_hex((extract(epoch FROM now()) * 1000)::bigint), 12, '0')
               || left(md5(key), 20) AS id,
               n AS position, 1 AS service_id, :client_id + 1 AS channel_id, key, {_BODY} AS body,
               substr(sha256(key::bytea), 1, 15) AS fingerprint,
               substr(sha256(key::bytea), 1, 15) AS twin_hash,
               sha256(key::bytea) AS payload_sha256,
               left(key, 8) AS reference, 'quote' AS purpose, right(key, 12) AS recipient,
               '' AS run_id, false AS is_sensitive, '' AS summary, '' AS currency,
               false AS gist_is_content, false AS may_state_an_amount, '' AS traceparent,
               string_to_array(key, '-') || key AS search_terms
        FROM (SELECT n, gen_random_uuid()::text AS key FROM generate_series(1, :size) n) keys) s)"""
_OPEN = "FROM ledger_attempt WHERE channel_id = :client_id + 1 AND ended_at IS NULL"
_ANSWERS = f"""(
    SELECT json_agg(a) FROM (
        SELECT intent_id, number, 'accepted' AS outcome, 'answered' AS stage, 200 AS status,
               intent_id AS provider_id, '' AS message_id, '{{}}' AS reply, '' AS error,
               jsonb_build_object('status', 200) AS result, false AS temporary,
               false AS is_uncounted {_OPEN}) a)"""
_COMMON = {
    **dict.fromkeys(("caller", "worker", "account", "address"), "'pgbench'"),
    "actor": "'system:worker'",
    "channel_id": ":client_id + 1",
    "idle_timeout": "'15s'",
    "now": "statement_timestamp()",
    "lease_until": "statement_timestamp() + interval '1 minute'",
    "most": ":size",
    "small_bytes": str(semaphores.SMALL_PAYLOAD_BYTES),
    "most_bytes": str(semaphores.MIB),
    "permitted": "'{}'",
    "guarantee": "'{}'",
    "detail": "'{}'",
    "claim_sha256": "''",
    "answered": "true",
    "routine_only": "true",
    "is_routine": "true",
    "is_alone": "false",
    "ids": f"ARRAY(SELECT intent_id {_OPEN})",
}
# Each has a channel of its own.
CLIENTS = 2


def run(rig: Rig, *, rounds: int, actions: int) -> None:
    script = rig.folder / "pgbench.sql"
    steps = [_statement("record", rows=_NEW)]
    claim = _statement("claim", ids=f"ARRAY(SELECT id FROM ({_statement('queue_head')}) due)")
    steps += ["BEGIN", _statement("lock_flow"), claim, "COMMIT"]
    steps += [_statement("answer", rows=_ANSWERS)]
    script.write_text("".join(f"{step};\n" for step in steps))
    lines = []
    for size, count in ((1, actions // 10), (32, actions)):
        rates = [_rate(rig, str(script), size, count) for _ in range(rounds)]
        lines.append([size, report.spread(rates)])
    report.table(["pgbench, rows in a statement", "Actions a second"], lines)


def _statement(name: str, **values: str) -> str:
    text = re.sub(r"--.*", "", text_of(name)) % (_COMMON | values)
    # pgbench reads a colon before a word as a variable, even in a string.
    return text.replace("'system:worker'", "('system:' || 'worker')")


def _rate(rig: Rig, script: str, size: int, actions: int) -> float:
    subject, each = Onceward(rig), max(1, actions // size // CLIENTS)
    subject.installed.apply({"name": "second", "settings": {"url": rig.provider_url}})
    command = [rig.cluster.programs / "pgbench", "-n", "-M", "prepared", "-f", script]
    command += [f"-c{CLIENTS}", f"-t{each}", f"-Dsize={size}", subject.database_url]
    # pgbench cannot renew plans as tables grow, so it must not make those that suit empty ones.
    scans = "-c enable_seqscan=off -c enable_bitmapscan=off"
    session = "-c onceward.session=pgbench -c plan_cache_mode=force_generic_plan"
    env = {"PGOPTIONS": f"-c jit=off {session} {scans}"}
    printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    with subject.sql() as sql:
        done = sql.execute("SELECT FROM ledger_intent WHERE state = 'accepted'").rowcount
    if done != each * size * CLIENTS:
        raise RuntimeError(f"pgbench left {done} rows accepted.")
    subject.drop()
    return float(re.findall(r"tps = ([\d.]+)", printed)[0]) * size
