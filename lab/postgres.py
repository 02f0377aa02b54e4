"""A real PostgreSQL on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from lab.servers import Process, free_port, program, wait_for

SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=32MB", "max_connections=200")


def binary(name):
    """Debian keeps the server's programs off PATH."""
    packaged = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(packaged[-1]) if packaged else str(Path(program("postgres")).resolve().with_name(name))


class Postgres:
    """A primary, or with `primary` its streaming replica. The superuser `postgres` needs no password."""

    def __init__(self, *settings, primary=None):
        self.port, self._settings = free_port(), (*SETTINGS, *settings)
        self.folder = Path(tempfile.mkdtemp(prefix="rootcall-postgres-"))
        self._identity = {"cwd": self.folder}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._identity |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        if primary:
            command = [binary("pg_basebackup"), "-d", primary.url(), "-R", "-c", "fast"]
        else:
            command = [binary("initdb"), "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale", "C"]
        subprocess.run([*command, "--no-sync", "-D", "data"], check=True, capture_output=True, **self._identity)
        self.start()

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.run(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = [part for setting in (*self._settings, "fsync=off") for part in ("-c", setting)]
        command = [binary("postgres"), "-D", "data", "-p", self.port, *options]
        self._process = Process(command, self.folder / "postgres.log", **self._identity)

        def up():
            if self._process.child.poll() is not None:
                raise RuntimeError(f"postgres exited: {self._process.log.read_text()[-2000:]}")
            try:
                return self.run("SELECT 1")
            except psycopg.OperationalError:
                return False

        wait_for(up, "PostgreSQL")

    def crash(self):
        """Stops at once, with no checkpoint, so that the next start must recover."""
        self._process.child.send_signal(signal.SIGQUIT)
        self._process.child.wait()

    def stop(self):
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)
