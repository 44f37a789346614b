"""The folder that holds the embedded database and the generated keys."""

import fcntl
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from console.runtime import postgres
from console.runtime.errors import StartupError


def path() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    home = Path(os.environ.get("ONCEWARD_HOME") or f"{data}/onceward").expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartupError(f"ONCEWARD_HOME: cannot make {home}: {error.strerror}") from None
    return home


def key(name: str, first: str = "") -> str:
    """A secret that is made on first use. Processes that start together get the same one."""
    file = path() / name
    try:
        write_once(file, first or secrets.token_urlsafe(48))
        return file.read_text().strip()
    except OSError as error:
        raise StartupError(f"ONCEWARD_HOME: cannot use {file}: {error.strerror}") from None


def write_once(file: Path, secret: str) -> None:
    """The file appears whole and for its owner alone, and outlasts a crash."""
    if file.exists():
        return
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
        draft.write(secret)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def for_demo() -> Iterator[None]:
    """Point this process and its children at a new home, so that no sample meets real data."""
    demos = path() / "demos"
    demos.mkdir(mode=0o700, exist_ok=True)
    for leftover in demos.glob("*/in-use"):
        with leftover.open() as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _discard(leftover.parent)
    own = Path(tempfile.mkdtemp(prefix="", dir=demos))
    kept = ("ONCEWARD_TIME_ZONE", "ONCEWARD_POSTGRES_BIN")
    for name in set(os.environ).difference(kept):
        if name.startswith("ONCEWARD_") or name in ("DATABASE_URL", "CELERY_BROKER_URL"):
            del os.environ[name]
    os.environ.update(ONCEWARD_HOME=str(own), ONCEWARD_DEMO_HOME=str(own))
    with (own / "starting").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (own / "starting").rename(own / "in-use")
        try:
            yield
        finally:
            _discard(own)


def is_demo() -> bool:
    return os.environ.get("ONCEWARD_DEMO_HOME") == str(path())


def _discard(home: Path) -> None:
    postgres.Server(home).stop()
    shutil.rmtree(home, ignore_errors=True)
