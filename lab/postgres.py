"""A real PostgreSQL on loopback."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from lab.servers import ROOT, MissingServerError, Process, free_port, program, wait_for

NEWEST = 18
SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=32MB", "max_connections=200")


def binary(name, version=None):
    """Of this major version or, with none, the system's. Debian keeps the server's programs off PATH."""
    wanted = version or "*"
    packaged = sorted(Path("/usr/lib/postgresql").glob(f"{wanted}/bin/{name}"))
    if found := packaged or sorted(ROOT.glob(f"postgresql-{wanted}/bin/{name}")):
        return str(found[-1])
    if version:
        raise MissingServerError(f"PostgreSQL {version} is not installed; scripts/install-servers installs {NEWEST}")
    return str(Path(program("postgres")).resolve().with_name(name))


def unprivileged():
    """Popen's options for a program that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """A primary, or with `primary` its streaming replica. The superuser `postgres` needs no password."""

    def __init__(self, *settings, primary=None, version=None):
        self.version = primary.version if primary else version
        self.port, self._settings = free_port(), (*SETTINGS, *settings)
        self.folder = Path(tempfile.mkdtemp(prefix="rootcall-postgres-"))
        self._identity = {"cwd": self.folder, **unprivileged()}
        if "user" in self._identity:
            os.chown(self.folder, self._identity["user"], self._identity["group"])
        if primary:
            command = [binary("pg_basebackup", self.version), "-d", primary.url(), "-R", "-c", "fast"]
        else:
            command = [binary("initdb", self.version), "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale", "C"]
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
        command = [binary("postgres", self.version), "-D", "data", "-p", self.port, *options]
        self._process = Process(command, self.folder / "postgres.log", **self._identity)

        def up():
            if self._process.child.poll() is not None:
                raise RuntimeError(f"postgres exited: {self._process.log.read_text()[-2000:]}")
            try:
                return self.run("SELECT 1")
            except psycopg.OperationalError:
                return False

        wait_for(up, "PostgreSQL")

    def shut_down(self):
        self._process.child.send_signal(signal.SIGINT)
        self._process.child.wait()

    def crash(self):
        """Stops at once, with no checkpoint, so that the next start must recover."""
        self._process.child.send_signal(signal.SIGQUIT)
        self._process.child.wait()

    @contextlib.contextmanager
    def frozen(self):
        """Stops every process of the server, whose connections stay open."""
        parent = psutil.Process(self._process.child.pid)
        parent.suspend()
        # Until it has stopped it may still fork a backend, which would go on answering.
        wait_for(lambda: parent.status() == psutil.STATUS_STOPPED, "PostgreSQL to stop")
        children = parent.children()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.suspend()
        try:
            yield
        finally:
            for process in (*children, parent):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def stop(self):
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)


class Pair:
    """A primary and its replica, with the two roles that docs/postgres.md sets up, and ways to make them ill."""

    SETUP = """
        CREATE EXTENSION pg_stat_statements;
        CREATE ROLE rootcall LOGIN IN ROLE pg_monitor;
        CREATE ROLE rootcall_actions LOGIN IN ROLE pg_monitor, pg_signal_backend;
        GRANT EXECUTE ON FUNCTION pg_wal_replay_resume() TO rootcall_actions;
        CREATE ROLE shop LOGIN;
        CREATE TABLE orders (id serial PRIMARY KEY, note text);
        ALTER TABLE orders OWNER TO shop;
        INSERT INTO orders (note) VALUES ('first'), ('second');
    """

    def __init__(self, version=None):
        settings = ("shared_preload_libraries=pg_stat_statements", "max_connections=23", "max_prepared_transactions=2")
        self.primary = Postgres(*settings, "autovacuum=off", version=version)
        self.primary.run(self.SETUP)
        eager = ("wal_receiver_status_interval=1s", "wal_retrieve_retry_interval=200ms")
        self.replica = Postgres(*settings, *eager, primary=self.primary)
        self._sessions = []
        wait_for(lambda: self.replica.run("SELECT 1 FROM pg_stat_wal_receiver"), "the replica to stream")

    @property
    def settings(self):
        """For `packs.postgres`."""
        servers = {
            name: {"url": server.url(user="rootcall"), "actions": {"url": server.url(user="rootcall_actions")}}
            for name, server in (("orders-db", self.primary), ("orders-replica", self.replica))
        }
        return {"servers": servers, "lock_wait": 0.3}

    def session(self, *statements, user="shop", application="checkout"):
        """A connection that runs the statements and stays open. It does not wait for the last to finish."""
        connection = psycopg.connect(self.primary.url(user=user), autocommit=True, application_name=application)
        self._sessions.append(connection)
        for statement in statements[:-1]:
            connection.execute(statement)
        for statement in statements[-1:]:
            connection.pgconn.send_query(statement.encode())
        return connection.info.backend_pid

    def carry_on(self, pid, statement):
        (connection,) = [one for one in self._sessions if one.info.backend_pid == pid]
        while connection.pgconn.get_result():
            pass
        connection.execute(statement)

    def await_waits(self, count, seconds=0.4):
        waited = f"SELECT count(*) FROM pg_locks WHERE now() - waitstart > interval '{seconds} s'"
        wait_for(lambda: self.primary.run(waited)[0][0] == count, "sessions to queue")

    def chain_locks(self, then="SELECT 1", **who):
        """A transaction holds a row, and three sessions queue behind it. Returns its pid."""
        head = self.session("BEGIN", "UPDATE orders SET note = 'held' WHERE id = 1", then, **who)
        for _ in range(3):
            self.session("UPDATE orders SET note = 'card 4111111111111111' WHERE id = 1")
        self.await_waits(3)
        return head

    def pause_replay(self):
        self.replica.run("SELECT pg_wal_replay_pause()")
        wait_for(lambda: self.replica.run("SELECT pg_get_wal_replay_pause_state()") == [("paused",)], "the pause")
        self.primary.run("INSERT INTO orders (note) SELECT 'late' FROM generate_series(1, 1000)")
        self.await_receipt()

    def await_receipt(self, stage="receive"):
        ((written,),) = self.primary.run("SELECT pg_current_wal_flush_lsn()")
        wait_for(lambda: self.replica.run(f"SELECT pg_last_wal_{stage}_lsn() >= '{written}'")[0][0], "the replica")

    def heal(self):
        while self._sessions:
            self._sessions.pop().close()
        others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        wait_for(lambda: not self.primary.run(f"SELECT pg_terminate_backend(pid) {others}"), "sessions to end")
        self.replica.run("SELECT pg_wal_replay_resume()")
        self.await_receipt("replay")

    def close(self):
        for connection in self._sessions:
            connection.close()
        self.replica.stop()
        self.primary.stop()
