"""A PostgreSQL server of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "s3cr/et+@pw"


def programs():
    """The folder with `initdb`, or None. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running():
    """Yields the keywords with which psycopg connects."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "auditor", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k '' -F -c timezone=Asia/Tokyo"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield {
                "host": "127.0.0.1",
                "port": port,
                "user": "auditor",
                "password": PASSWORD,
                "dbname": "postgres",
            }
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def address_of(server, password=PASSWORD):
    """As people type it, with the password's marks unescaped."""
    return f"postgresql://auditor:{password}@127.0.0.1:{server['port']}/postgres"
