"""bookings → Redis (sessions); → RabbitMQ (events) ← mailer; → Redis (tasks) ← Celery (invoicer)."""

import contextlib
import socket

from lab.servers import free_port, wait_for
from lab.stack.base import APPLICATION, FROZEN, HOST, INSTALLED, PASSWORD, PYTHON, STOPPED, Stack, fault, installed, run

BACKLOG = 8  # messages; about six seconds of visitors
MAX_CLIENTS = 50
RABBITMQ = """
listeners.tcp.1 = {host}:{port}
prometheus.tcp.ip = {host}
prometheus.tcp.port = {metrics}
prometheus.return_per_object_metrics = true
collect_statistics_interval = 1000
distribution.listener.interface = {host}
log.console = true
log.console.use_colors = off
log.file = false
log.connection.level = warning
"""


class Bookings(Stack):
    PAGES = ("/login", "/book", "/invoice")

    def build(self):
        self._start_broker()
        self.sessions = self._start_redis("sessions")
        queue = self._start_redis("tasks", "--check-single-keys=celery")
        command = [PYTHON, APPLICATION, "consume", self.broker.port]
        self.mailer = self.start("mailer", command, variables=self.settings("mailer", rabbitmq=self.broker.port))
        worker = ["worker", "--concurrency=1", "--prefetch-multiplier=1", "--loglevel=INFO", "--without-mingle"]
        command = [PYTHON, "-m", "celery", "--quiet", "--app=application:tasks", *worker, f"-ninvoicer@{queue.port}"]
        variables = self.settings("invoicer", celery=queue.port) | {"PYTHONPATH": str(APPLICATION.parent)}
        self.invoicer = self.start("invoicer", command, variables=variables)
        self.watch_processes(mailer=f"consume {self.broker.port}$", invoicer=f"invoicer@{queue.port}$")
        site = self.application("bookings", redis=self.sessions.port, rabbitmq=self.broker.port, celery=queue.port)
        self.url = f"http://{HOST}:{site.port}"
        self.alert_on_requests("bookings")
        self.alerts["ConfirmationsDelayed"] = (f"rabbitmq_queue_messages > {BACKLOG}", "Confirmations are backing up")
        self.alerts["InvoicesDelayed"] = (f'redis_key_size{{key="celery"}} > {BACKLOG}', "Invoices are backing up")
        wait_for(lambda: "ready." in self.invoicer.log.read_text(), "the Celery worker")

    def _start_redis(self, name, *exporter_flags):
        port = free_port()
        settings = ["--bind", HOST, "--port", port, "--save", "", "--maxmemory", "16mb", "--maxclients", MAX_CLIENTS]
        server = self.start(name, [installed("redis-server"), *settings, "--enable-debug-command", "local"], port)
        self.export(name, "redis", f"--redis.addr={HOST}:{port}", "--connection-timeout=1s", *exporter_flags)
        return server

    def _start_broker(self):
        port, metrics, names, programs = free_port(), free_port(), free_port(), INSTALLED / "rabbitmq/bin"
        self.erlang = {
            "HOME": str(self.folder),
            "PATH": f"{programs}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": "",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(names),
            "RABBITMQ_NODENAME": "events@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(
                self.write("rabbitmq.conf", RABBITMQ.format(host=HOST, port=port, metrics=metrics))
            ),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.write("plugins", "[rabbitmq_prometheus].")),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "rabbitmq"),
            "RABBITMQ_LOG_BASE": str(self.folder / "rabbitmq"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_CTL_ERL_ARGS": "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
            "RUNNING_UNDER_SYSTEMD": "true",  # so that its script becomes the server, and does not wrap it
        }
        self.start("epmd", [programs / "epmd"], names, self.erlang, recorded=False)
        self.broker = self.start("events", [programs / "rabbitmq-server"], port, self.erlang)
        self.scrape("events", metrics)

    def _rabbitmqctl(self, *arguments):
        run(INSTALLED / "rabbitmq/bin/rabbitmqctl", *arguments, **self.erlang)

    @contextlib.contextmanager
    def _redis_console(self):
        """Yields a function that runs a command on one connection, which outlasts limits and new passwords."""
        with socket.create_connection((HOST, self.sessions.port)) as connection, connection.makefile("rb") as replies:

            def command(line):
                connection.sendall(f"{line}\r\n".encode())
                if (reply := replies.readline()).startswith(b"-"):
                    raise RuntimeError(f"{line}: {reply.decode()}")

            yield command

    @fault("sessions", r"memory")
    def redis_memory(self):
        """Keys that never expire fill Redis to maxmemory, and it may not evict"""
        with self._redis_console() as redis:
            redis("DEBUG POPULATE 17000 export 1000")
            yield
            redis("FLUSHALL")

    @fault("mailer", rf"{STOPPED}|no consumer|0 consumers")
    def rabbitmq_consumer_stopped(self):
        """The queue's only consumer is stopped"""
        with self.mailer.stopped():
            yield

    @fault("invoicer", STOPPED)
    def celery_stopped(self):
        """The Celery worker is stopped"""
        with self.invoicer.stopped():
            yield

    @fault("sessions", STOPPED)
    def redis_stopped(self):
        """Redis is shut down"""
        with self.sessions.stopped():
            yield

    @fault("events", r"memory")
    def rabbitmq_memory_alarm(self):
        """RabbitMQ's memory alarm blocks publishers"""
        self._rabbitmqctl("set_vm_memory_high_watermark", "absolute", "30MB")
        yield
        self._rabbitmqctl("set_vm_memory_high_watermark", "0.6")

    @fault("sessions", r"read.?only|replica")
    def redis_read_only(self):
        """Redis is made the replica of a primary that is not there"""
        with self._redis_console() as redis:
            redis(f"REPLICAOF {HOST} {free_port()}")
            yield
            redis("REPLICAOF NO ONE")

    @fault("invoicer", FROZEN)
    def celery_frozen(self):
        """The Celery worker is frozen"""
        with self.invoicer.frozen():
            yield

    @fault("events", r"disk")
    def rabbitmq_disk_alarm(self):
        """RabbitMQ's disk alarm blocks publishers"""
        self._rabbitmqctl("set_disk_free_limit", "100000GB")
        yield
        self._rabbitmqctl("set_disk_free_limit", "50MB")

    @fault("sessions", r"clients|connection limit|connections")
    def redis_clients(self):
        """Idle clients take all of maxclients while the application reconnects"""
        with self._redis_console() as redis:
            redis("CLIENT KILL TYPE normal")
            with self.idle_connections(self.sessions.port, MAX_CLIENTS + 5):
                yield

    @fault("mailer", rf"{FROZEN}|unack|stuck")
    def rabbitmq_consumer_frozen(self):
        """The queue's only consumer is frozen, and stays connected"""
        with self.mailer.frozen():
            yield

    @fault("sessions", rf"{FROZEN}|slow|block")
    def redis_frozen(self):
        """Redis is frozen"""
        with self.sessions.frozen():
            yield

    @fault("events", STOPPED)
    def rabbitmq_stopped(self):
        """RabbitMQ is shut down"""
        with self.broker.stopped():
            yield

    @fault("bookings|sessions", PASSWORD)
    def redis_password(self):
        """Redis is given a password that its clients do not have"""
        with self._redis_console() as redis:
            redis("CONFIG SET requirepass second")
            redis("CLIENT KILL TYPE normal")
            yield
            redis('CONFIG SET requirepass ""')
