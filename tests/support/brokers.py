"""Redis and RabbitMQ on loopback. Each starts empty, and is killed when its block ends."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually, missing, program

# Not the script on the path, which as root hands over to the system's own broker and its data.
RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"


@contextmanager
def _running(command, port, folder, **environment):
    log, options = Path(folder) / "broker.log", {"cwd": folder, "env": os.environ | environment}
    with log.open("a") as output:
        options |= {"stdout": output, "stderr": output, "start_new_session": True}
        server = subprocess.Popen(command, **options)
    with server:
        try:
            eventually(lambda: server.poll() is not None or is_listening(port), 120)
            assert server.poll() is None, log.read_text()
            yield
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def redis(port, folder):
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return _running(command, port, folder)


@contextmanager
def rabbitmq(port, folder):
    if not os.path.exists(RABBITMQ):
        missing("rabbitmq-server")
    home, names = tempfile.mkdtemp(dir=folder), free_port()
    Path(home, "rabbitmq.conf").write_text(f"listeners.tcp.own = 127.0.0.1:{port}\n")
    environment = {
        "HOME": home,
        "ERL_EPMD_PORT": str(names),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODENAME": "test@localhost",
        "RABBITMQ_CONFIG_FILE": f"{home}/rabbitmq.conf",
        "RABBITMQ_CONF_ENV_FILE": os.devnull,
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_MNESIA_BASE": home,
        "RABBITMQ_LOG_BASE": home,
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{home}/plugins",
    }
    # Erlang's name server would otherwise detach itself, and outlive the test.
    with (
        _running([program("epmd")], names, home, **environment),
        _running([RABBITMQ], port, home, **environment),
    ):
        yield
