"""Caddy (gateway) → forum → MariaDB (posts-db), memcached (fragments), and a small filesystem for uploads (host)."""

import contextlib
import getpass
import itertools
import socket
from pathlib import Path

from lab.servers import fetch, free_port, wait_for
from lab.stack.base import FROZEN, HOST, INSTALLED, PASSWORD, STOPPED, Stack, fault, installed, run

UPLOADS = "/srv/uploads"
MAX_CONNECTIONS = 30
MOUNT = f"mount -t tmpfs srv /srv && mkdir {UPLOADS} && mount -t tmpfs -o size=16m,nr_inodes=500 uploads {UPLOADS}"
SETUP = """
    CREATE DATABASE forum;
    CREATE TABLE forum.topics (id int PRIMARY KEY, views int);
    INSERT INTO forum.topics VALUES (1, 0);
    CREATE USER forum@'127.0.0.1' IDENTIFIED BY 'first';
    GRANT SELECT, UPDATE ON forum.* TO forum@'127.0.0.1';
    CREATE USER reports@'127.0.0.1';
    GRANT SELECT, UPDATE ON forum.* TO reports@'127.0.0.1';
"""


class Forum(Stack):
    PAGES = ("/posts", "/sidebar", "/upload")

    def build(self):
        self._start_database()
        port = free_port()
        command = [installed("memcached"), "-l", HOST, "-p", port, "-u", getpass.getuser(), "-m", 8, "-M", "-t", 1]
        self.cache = self.start("fragments", command, port)
        within = self._mount_uploads()
        collectors = ("--collector.disable-defaults", "--collector.filesystem", "--collector.filefd")
        only_uploads = "--collector.filesystem.mount-points-exclude=^/($|[^s]|s[^r]|srv$)"
        # The exporter lists the mounts of process 1, which is outside the namespace, so it is shown itself instead.
        (proc := self.folder / "proc").mkdir()
        (proc / "1").symlink_to("/proc/self")
        (proc / "sys").symlink_to("/proc/sys")
        self.export("host", "node", *collectors, only_uploads, f"--path.procfs={proc}", within=within)
        dependencies = {"mysql": self.database.port, "memcached": port, "uploads": UPLOADS}
        self.forum = self.application("forum", within=within, **dependencies)
        self.watch_processes(fragments=f"memcached .*-p {port} ", forum=f"application.py {self.forum.port}$")
        self._start_gateway()
        self.alert_on_requests("forum")

    def _start_database(self):
        port, common = free_port(), ["--no-defaults", f"--datadir={self.folder}/mariadb", f"--user={getpass.getuser()}"]
        setup = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve", "--force"]
        run(installed("mariadb-install-db"), *common, f"--basedir={INSTALLED}/usr", *setup, "--innodb-log-file-size=8M")
        settings = [
            f"--basedir={INSTALLED}/usr",
            f"--bind-address={HOST}",
            f"--port={port}",
            f"--socket={self.folder}/mariadb.sock",
            f"--max-connections={MAX_CONNECTIONS}",
            "--skip-name-resolve",
            "--innodb-lock-wait-timeout=2",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        self.database = self.start("posts-db", [installed("mariadbd"), *common, *settings], port)
        self._sql(SETUP)
        self.export("posts-db", "mysqld", variables={"DATA_SOURCE_NAME": f"root@({HOST}:{port})/"})

    def _mount_uploads(self):
        """Mounts the filesystem in a namespace, which needs no root. Returns the command that enters it."""
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", f"{MOUNT} && echo mounted && exec sleep inf"]
        holder = self.start("mount", command, recorded=False)
        wait_for(lambda: "mounted" in holder.log.read_text(), f"the mount; see {holder.log}", seconds=10)
        self.uploads = Path(f"/proc/{holder.child.pid}/root{UPLOADS}")
        return ["nsenter", f"--target={holder.child.pid}", "--user", "--mount", "--preserve-credentials"]

    def _start_gateway(self):
        self.port, self.admin = free_port(), free_port()
        command = [installed("caddy"), "run", "--config", self._write_gateway(self.forum.port)]
        self.gateway = self.start("gateway", command, self.port)
        self.scrape("gateway", self.admin)
        self.url = f"http://{HOST}:{self.port}"
        self.probe(f"{self.url}/health")

    def _write_gateway(self, upstream):
        proxy = {"handler": "reverse_proxy", "upstreams": [{"dial": f"{HOST}:{upstream}"}]}
        site = {"listen": [f"{HOST}:{self.port}"], "routes": [{"handle": [proxy]}], "logs": {}, "metrics": {}}
        logging = {"logs": {"default": {"exclude": ["admin.api"]}}}
        apps = {"http": {"servers": {"site": site | {"automatic_https": {"disable": True}}}}}
        return self.write("caddy.json", {"admin": {"listen": f"{HOST}:{self.admin}"}, "logging": logging, "apps": apps})

    def _reload_gateway(self, upstream):
        config = self._write_gateway(upstream).read_bytes()
        fetch(f"http://{HOST}:{self.admin}/load", config, {"Content-Type": "application/json"})

    def _client(self, user, statements):
        return [
            installed("mariadb"),
            "--no-defaults",
            "-h",
            HOST,
            "-P",
            self.database.port,
            "-u",
            user,
            "-e",
            statements,
        ]

    def _sql(self, statements):
        run(*self._client("root", statements))

    @contextlib.contextmanager
    def _reports(self, statements, sessions=1):
        command = self._client("reports", f"{statements}; SELECT sleep(600)")
        clients = [self.start("reports", command, recorded=False) for _ in range(sessions)]
        yield
        for client in clients:
            client.kill()
        self._sql("KILL USER reports")

    @contextlib.contextmanager
    def _uploads_filled(self, file_size):
        with contextlib.suppress(OSError):
            for number in itertools.count():
                (self.uploads / f"export-{number}").write_bytes(bytes(file_size))
        yield
        for path in self.uploads.glob("export-*"):
            path.unlink()

    @fault("posts-db", r"\block")
    def mariadb_lock(self):
        """A report's open transaction holds the lock on a row that every page updates"""
        with self._reports("BEGIN; UPDATE forum.topics SET views = 0 WHERE id = 1"):
            yield

    @fault("fragments|memcached", STOPPED)
    def memcached_stopped(self):
        """memcached is stopped"""
        with self.cache.stopped():
            yield

    @fault(f"host|{UPLOADS}", r"space|full")
    def node_disk_full(self):
        """Exports fill the filesystem for uploads"""
        with self._uploads_filled(1_000_000):
            yield

    @fault("posts-db", r"connections")
    def mariadb_connections(self):
        """A reporting job takes all of max_connections"""
        with self._reports("SELECT 1", sessions=MAX_CONNECTIONS + 5):
            yield

    @fault("gateway", r"reload|config|upstream|refused")
    def caddy_upstream(self):
        """Caddy is reloaded with a wrong upstream port"""
        self._reload_gateway(free_port())
        yield
        self._reload_gateway(self.forum.port)

    @fault("fragments|memcached", FROZEN)
    def memcached_frozen(self):
        """memcached is frozen"""
        with self.cache.frozen():
            yield

    @fault("posts-db", r"read.?only")
    def mariadb_read_only(self):
        """MariaDB is left with read_only on"""
        self._sql("SET GLOBAL read_only = ON")
        yield
        self._sql("SET GLOBAL read_only = OFF")

    @fault("forum", r"descriptor|open files|\bfds\b")
    def flask_descriptors(self):
        """The application leaks file descriptors up to its limit"""
        with self.bug("forum", "leak"):
            yield

    @fault("posts-db", STOPPED)
    def mariadb_stopped(self):
        """MariaDB is shut down"""
        with self.database.stopped():
            yield

    @fault(f"host|{UPLOADS}", r"inode")
    def node_inodes(self):
        """Empty files take every inode of the filesystem for uploads"""
        with self._uploads_filled(0):
            yield

    @fault("fragments|memcached", r"memory")
    def memcached_memory(self):
        """memcached, which is told not to evict, is filled"""
        with socket.create_connection((HOST, self.cache.port)) as connection:
            connection.sendall(b"flush_all\r\n")  # or the application's keys would make room as they expire
            for number in range(20_000):
                connection.sendall(b"set %032d 0 0 1000 noreply\r\n%s\r\n" % (number, b"x" * 1000))
            yield
            connection.sendall(b"flush_all\r\n")

    @fault("gateway", STOPPED)
    def caddy_stopped(self):
        """Caddy is stopped"""
        with self.gateway.stopped():
            yield

    @fault("forum|posts-db", PASSWORD)
    def mariadb_password(self):
        """The application's password is changed in MariaDB, and not in the application"""
        self._sql("ALTER USER forum@'127.0.0.1' IDENTIFIED BY 'second'")
        yield
        self._sql("ALTER USER forum@'127.0.0.1' IDENTIFIED BY 'first'")
