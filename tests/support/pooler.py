"""PgBouncer on a loopback port, in front of a `Cluster`."""

import subprocess
from contextlib import contextmanager

from console.runtime import binaries
from tests.support.cluster import PASSWORD
from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually, program


@contextmanager
def pgbouncer(cluster, mode, port=None, **options):
    """Gives its address."""
    port, users = port or free_port(), cluster.folder / "users.txt"
    users.write_text(f'"owner" "{PASSWORD}"\n')
    options = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": users,
        "pool_mode": mode,
        "default_pool_size": 90,
        **options,
    }
    (file := cluster.folder / f"pgbouncer-{port}.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\n"
        + "".join(f"{name} = {value}\n" for name, value in options.items())
    )
    command = [program("pgbouncer"), "--quiet", file]
    with subprocess.Popen(command, **binaries.as_server_account()) as process:
        try:
            eventually(lambda: is_listening(port))
            yield cluster.url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            process.kill()
