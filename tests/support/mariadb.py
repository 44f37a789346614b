"""A MariaDB of the tests' own, on a socket."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pymysql

from tests.support.waiting import eventually, program


@contextmanager
def running(*databases):
    """Gives the path of its socket."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([program("mariadb-install-db"), *options], check=True, **quiet)
        options += [f"--socket={socket}", "--skip-networking", "--skip-grant-tables"]
        with subprocess.Popen([program("mariadbd"), *options], **quiet) as server:
            try:
                eventually(socket.exists)
                with pymysql.connect(unix_socket=str(socket)) as sql:
                    for name in databases:
                        sql.query(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
                yield str(socket)
            finally:
                server.kill()
