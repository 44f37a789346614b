"""The embedded PostgreSQL: started by the first process that needs it, stopped by the last."""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from console.runtime import binaries
from console.runtime.errors import StartupError

NAME = "onceward"
START_SECONDS = 120
_LOCALES = ("C.UTF-8", "en_US.UTF-8", "C")
# Failed statements would carry payloads into the server's log.
_OPTIONS = (
    "listen_addresses=",
    "max_connections=200",
    "jit=off",
    "log_min_error_statement=panic",
    "log_error_verbosity=terse",
    "log_checkpoints=off",
)


class Server:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = home / "postgres"
        self.data = self.folder / "data"
        self._next_data = self.folder / "next"
        self._moved = self.folder / "moved"
        self.log = home / "postgres.log"
        self.sockets = home / "run"
        # A socket's path must be short, and within reach of the server's user.
        if os.geteuid() == 0 or len(os.fsencode(self.sockets)) > 80 or "," in str(home):
            digest = hashlib.sha256(os.fsencode(home)).hexdigest()[:16]
            self.sockets = Path(f"/tmp/onceward-{os.geteuid()}-{digest}")

    def connection_settings(self) -> dict[str, Any]:
        return {"NAME": NAME, "USER": NAME, "HOST": str(self.sockets), "PORT": 5432}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Users are counted by a shared lock, which the kernel drops even after `kill -9`."""
        if self._moved.exists():
            raise StartupError(
                "this home's ledger has moved to an outside database, so set DATABASE_URL. The old "
                f"copy would send its queued rows again. To use it anyway, delete {self._moved}"
            )
        with self._open("postgres.users") as users:
            with self._exclusively():
                fcntl.flock(users, fcntl.LOCK_SH)
                self._start_unless_running()
            try:
                yield
            finally:
                with self._exclusively(), suppress(BlockingIOError):
                    fcntl.flock(users, fcntl.LOCK_UN)
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self.stop()
                    fcntl.flock(users, fcntl.LOCK_UN)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Running, with no other user. One that starts meanwhile waits."""
        with self._exclusively(), self._open("postgres.users") as users:
            try:
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StartupError("the embedded database is in use: stop Onceward first") from None
            self._start_unless_running()
            try:
                yield
            finally:
                self.stop()

    def replace_data(self, new: Path) -> Path:
        """Only while `alone`. Returns where the old data is kept."""
        self.stop()
        kept = self.folder / f"data-{self.major()}-{int(time.time())}"
        shutil.rmtree(self._next_data, ignore_errors=True)
        new.rename(self._next_data)
        self.data.rename(kept)
        self._next_data.rename(self.data)
        # Otherwise a power cut could bring the old data back, without the rows sent since.
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
        return kept

    def mark_as_moved(self) -> None:
        if self.major():
            self._moved.touch()

    def major(self) -> int | None:
        """The version of PostgreSQL that the data belongs to, if there is any."""
        version = self.data / "PG_VERSION"
        return int(version.read_text()) if version.exists() else None

    def keep_running(self) -> None:
        if self.process() is None:
            with self._exclusively():
                self._start_unless_running()

    def process(self) -> psutil.Process | None:
        """The server, if it lives. After a crash its process id may name something else."""
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            process = psutil.Process(int(lines[0]))
            is_ours = f"unix_socket_directories={self._quoted_sockets}" in process.cmdline()
        except (OSError, ValueError, IndexError, psutil.Error):
            return None
        return process if is_ours else None

    def stop(self) -> None:
        if process := self.process():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGINT)
            give_up_at = time.monotonic() + START_SECONDS
            while self.process() and time.monotonic() < give_up_at:
                time.sleep(0.02)
        with suppress(OSError):
            self.sockets.rmdir()

    @property
    def _quoted_sockets(self) -> str:
        return f'"{self.sockets}"'

    def _open(self, name: str) -> Any:
        try:
            return (self.home / name).open("a")
        except OSError as error:
            raise StartupError(f"ONCEWARD_HOME: cannot write in {self.home}: {error}") from None

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        with self._open("postgres.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _start_unless_running(self) -> None:
        give_up_at, starts = time.monotonic() + START_SECONDS, 0
        child: subprocess.Popen[bytes] | None = None
        while not self._answers():
            if self.process() is None and (child is None or child.poll() is not None):
                # A killed server's children live on for a moment.
                if starts == 20:
                    break
                time.sleep(0.5 if starts else 0)
                child, starts = self._start(), starts + 1
            if time.monotonic() > give_up_at:
                break
            time.sleep(0.03)
        else:
            return
        raise StartupError(
            f"the embedded database did not start, or runs out of reach: see {self.log}"
        )

    def _answers(self) -> bool:
        # A socket with no server of ours behind it could be anyone's.
        if self.process() is None:
            return False
        try:
            with psycopg.connect(
                host=str(self.sockets), port=5432, user=NAME, dbname="postgres", autocommit=True
            ) as server:
                known = server.execute("SELECT FROM pg_database WHERE datname = %s", [NAME])
                if not known.rowcount:
                    server.execute(f"CREATE DATABASE {NAME}")
        except psycopg.OperationalError:
            return False
        return True

    def _start(self) -> subprocess.Popen[bytes] | None:
        """Starts nothing while any process of another server lives, even one that we cannot see."""
        with self._open("postgres.alive") as alive:
            try:
                fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            _make_private(self.folder)
            _make_private(self.sockets)
            # `replace_data` was interrupted between its renames.
            if self._next_data.exists() and not self.data.exists():
                self._next_data.rename(self.data)
            programs = binaries.find(self.major())
            if not self.data.exists():
                self._initialise(programs)
            for stale in (self.data / "postmaster.pid", *self.sockets.glob(".s.PGSQL.*")):
                stale.unlink(missing_ok=True)
            options = (*_OPTIONS, f"unix_socket_directories={self._quoted_sockets}")
            arguments = [word for option in options for word in ("-c", option)]
            return self._launch(programs / "postgres", "data", arguments, alive.fileno())

    def _initialise(self, programs: Path) -> None:
        # Made aside and then renamed, so that a crash leaves no half-made database.
        draft = self.folder / "new"
        for locale in _LOCALES:
            shutil.rmtree(draft, ignore_errors=True)
            arguments = ["-U", NAME, "-E", "UTF8", f"--locale={locale}", "--auth=trust", "-k"]
            if self._launch(programs / "initdb", draft.name, arguments).wait() == 0:
                draft.rename(self.data)
                return
        raise StartupError(f"the embedded database could not be made: see {self.log}")

    def _launch(
        self, program: Path, data: str, arguments: list[str], *held: int
    ) -> subprocess.Popen[bytes]:
        handle = os.open(self.folder, os.O_RDONLY)
        # Root hands the server's user this one folder, already open. So the data stays in the
        # home, and no folder above it has to be opened up.
        by_handle = binaries.account() is not None and sys.platform == "linux"
        folder = f"/proc/self/fd/{handle}" if by_handle else self.folder
        try:
            with self._open(self.log.name) as log:
                return subprocess.Popen(
                    [program, "-D", f"{folder}/{data}", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[handle, *held],
                    # Ctrl-C must not stop the database before open calls are written.
                    start_new_session=True,
                    **binaries.as_server_account(),
                )
        finally:
            os.close(handle)


def _make_private(folder: Path) -> None:
    user = binaries.account()
    owner = user.pw_uid if user else os.geteuid()
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid not in (owner, os.geteuid()):
        raise StartupError(f"{folder} belongs to another user")
    folder.chmod(0o700)
    if user:
        os.chown(folder, user.pw_uid, user.pw_gid)
