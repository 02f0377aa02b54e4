"""nginx (edge) → HAProxy (balancer) → two of storefront → PgBouncer (orders-pool) → PostgreSQL (orders-db)."""

import contextlib
import signal
import socket
from datetime import UTC, datetime, timedelta

import psycopg
import trustme

from lab.postgres import Postgres, unprivileged
from lab.servers import free_port
from lab.stack.base import HOST, PASSWORD, PYTHON, STOPPED, Stack, fault, installed

POOL_SIZE = 5
MAX_CLIENTS = 60
NGINX = """
daemon off; pid nginx.pid; error_log stderr notice;
events {{}}
http {{
  access_log logs/edge/access.log;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server {{
    listen {host}:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
    location / {{ proxy_pass http://{host}:{upstream}; }}
  }}
  server {{ listen {host}:{status}; access_log off; location / {{ stub_status; }} }}
}}
"""
HAPROXY = """
global
  log stdout format rfc3164 local0
  stats socket {host}:{admin} level admin
  maxconn 200
  nbthread 1
defaults
  mode http
  timeout connect 2s
  timeout client 10s
  timeout server 5s
frontend web
  bind {host}:{port}
  log global
  option httplog
  default_backend storefront
backend storefront
  log global
  balance roundrobin
  option httpchk GET /health
  server web1 {host}:{first} check
  server web2 {host}:{second} check
frontend metrics
  bind {host}:{metrics}
  http-request use-service prometheus-exporter
"""
PGBOUNCER = """
[databases]
orders = host={host} port={database}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users.txt
admin_users = admin
pool_mode = transaction
default_pool_size = {pool}
max_client_conn = {clients}
query_wait_timeout = 3
server_login_retry = 1
log_connections = 0
log_disconnections = 0
"""


class Store(Stack):
    PAGES = ("/", "/orders", "/orders")

    def build(self):
        self._start_database()
        self._start_pool()
        webs = [self.application("storefront", name, postgres=self.pool.port) for name in ("web1", "web2")]
        self.admin, self.upstream, metrics = free_port(), free_port(), free_port()
        ports = {
            "admin": self.admin,
            "port": self.upstream,
            "metrics": metrics,
            "first": webs[0].port,
            "second": webs[1].port,
        }
        config = self.write("haproxy.cfg", HAPROXY.format(host=HOST, **ports))
        self.balancer = self.start("balancer", [installed("haproxy"), "-db", "-f", config], metrics)
        self.scrape("balancer", metrics)
        self._start_edge()
        self.alert_on_requests("storefront")

    def _start_database(self):
        self.database = Postgres("max_connections=25", "log_lock_waits=on", "log_timezone=UTC")
        self.callback(self.database.stop)
        self.places[self.database.folder] = "/var/lib/postgresql"
        (self.logs / "orders-db.log").symlink_to(self.database.folder / "postgres.log")
        self.database.run("CREATE ROLE shop LOGIN; CREATE ROLE reports LOGIN; ALTER ROLE shop SET lock_timeout = '2s'")
        self.database.run("CREATE DATABASE orders OWNER shop")
        self.database.run("SET ROLE shop; CREATE TABLE orders (id serial PRIMARY KEY, note text)", "orders")
        source = f"{self.database.url('orders')}?sslmode=disable"
        self.export("orders-db", "postgres", variables={"DATA_SOURCE_NAME": source})

    def _start_pool(self):
        port, metrics = free_port(), free_port()
        limits = {"pool": POOL_SIZE, "clients": MAX_CLIENTS}
        config = self.write(
            "pgbouncer.ini", PGBOUNCER.format(host=HOST, port=port, database=self.database.port, **limits)
        )
        self._write_users("first")
        self.pool = self.start("orders-pool", [installed("pgbouncer"), config.name], port, **unprivileged())
        self.console = f"postgresql://admin:admin@{HOST}:{port}/pgbouncer"
        exporter = {"exporter_host": HOST, "exporter_port": metrics, "pgbouncers": [{"dsn": self.console}]}
        command = [PYTHON.with_name("pgbouncer-exporter"), "--config", self.write("pool.yml", exporter)]
        self.start("orders-pool-exporter", command, metrics, recorded=False)
        self.scrape("orders-pool", metrics)

    def _start_edge(self):
        self.authority, self.ports = trustme.CA(), {"port": free_port(), "status": free_port()}
        self.authority.cert_pem.write_to_path(self.folder / "authority.pem")
        self._write_edge()
        command = [installed("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.edge = self.start("edge/error", command, self.ports["status"])
        self.export("edge", "nginx", f"--nginx.scrape-uri=http://{HOST}:{self.ports['status']}/")
        self.url = f"https://{HOST}:{self.ports['port']}"
        self.probe(f"{self.url}/health", tls_config={"ca_file": str(self.folder / "authority.pem")})

    def _write_users(self, password):
        self.write("users.txt", f'"shop" "{password}"\n"admin" "admin"\n')

    def _write_edge(self, upstream=None, valid_for=timedelta(days=90)):
        certificate = self.authority.issue_cert(HOST, not_after=datetime.now(UTC) + valid_for)
        certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "site.pem")
        self.write("nginx.conf", NGINX.format(host=HOST, upstream=upstream or self.upstream, **self.ports))

    @contextlib.contextmanager
    def _edge_reloaded(self, **change):
        self._write_edge(**change)
        self.edge.child.send_signal(signal.SIGHUP)
        yield
        self._write_edge()
        self.edge.child.send_signal(signal.SIGHUP)

    def _through_pool(self):
        return contextlib.closing(psycopg.connect(f"postgresql://shop:first@{HOST}:{self.pool.port}/orders"))

    def _set_backends(self, state):
        for server in ("web1", "web2"):
            with socket.create_connection((HOST, self.admin)) as console:
                console.sendall(f"set server storefront/{server} state {state}\n".encode())
                console.recv(100)

    @fault("orders-db", STOPPED)
    def postgres_stopped(self):
        """PostgreSQL is shut down"""
        self.database.shut_down()
        yield
        self.database.start()

    @fault("edge", r"certif|expired")
    def nginx_certificate(self):
        """nginx is reloaded with an expired certificate"""
        with self._edge_reloaded(valid_for=timedelta(days=-1)):
            yield

    @fault("orders-pool", r"wait|pool (is )?(full|exhausted)")
    def pgbouncer_exhausted(self):
        """A batch job holds every pooled connection in an open transaction"""
        with contextlib.ExitStack() as held:
            for _ in range(POOL_SIZE):
                held.enter_context(self._through_pool()).execute("SELECT 1")
            yield

    @fault("orders-db", r"\block")
    def postgres_lock(self):
        """A migration is left open with an exclusive lock on orders"""
        with contextlib.closing(psycopg.connect(self.database.url("orders"))) as migration:
            migration.execute("ALTER TABLE orders ADD COLUMN coupon text")
            yield

    @fault("storefront|web2", r"web2|template|home\.html")
    def flask_one_backend(self):
        """One of two backends has lost a template"""
        with self.bug("web2", "template"):
            yield

    @fault("orders-pool", STOPPED)
    def pgbouncer_stopped(self):
        """PgBouncer is stopped"""
        with self.pool.stopped():
            yield

    @fault("balancer", r"maint|no (server|backend)|disabled")
    def haproxy_maintenance(self):
        """Both of HAProxy's servers are left in maintenance"""
        self._set_backends("maint")
        yield
        self._set_backends("ready")

    @fault("orders-db", r"read.?only")
    def postgres_read_only(self):
        """PostgreSQL is reloaded with default_transaction_read_only"""
        self.database.run("ALTER SYSTEM SET default_transaction_read_only = on")
        self.database.run("SELECT pg_reload_conf()")
        yield
        self.database.run("ALTER SYSTEM RESET default_transaction_read_only")
        self.database.run("SELECT pg_reload_conf()")

    @fault("edge", r"reload|reconfigur|upstream|refused")
    def nginx_upstream(self):
        """nginx is reloaded with a wrong upstream port"""
        with self._edge_reloaded(upstream=free_port()):
            yield

    @fault("orders-pool", r"max_client_conn|client connections|connection limit")
    def pgbouncer_clients(self):
        """Idle clients take all of PgBouncer's max_client_conn"""
        with contextlib.ExitStack() as held:
            for _ in range(2 * MAX_CLIENTS):
                with contextlib.suppress(psycopg.OperationalError):
                    held.enter_context(self._through_pool())
            held.enter_context(self.idle_connections(self.pool.port, 3))
            yield

    @fault("balancer", STOPPED)
    def haproxy_stopped(self):
        """HAProxy is stopped"""
        with self.balancer.stopped():
            yield

    @fault("orders-db", r"connections|connection slots|too many clients")
    def postgres_connections(self):
        """A reporting job takes every connection to PostgreSQL as the pool renews its own"""
        with contextlib.ExitStack() as held:
            console = held.enter_context(psycopg.connect(self.console, autocommit=True))
            console.execute("PAUSE")
            with contextlib.suppress(psycopg.OperationalError):
                while True:
                    held.enter_context(psycopg.connect(self.database.url("orders", "reports")))
            console.execute("RESUME")
            yield

    @fault("storefront|orders-pool", PASSWORD)
    def pgbouncer_password(self):
        """The application's password is changed in PgBouncer, and not in the application"""
        self._write_users("second")
        self.pool.child.send_signal(signal.SIGHUP)
        yield
        self._write_users("first")
        self.pool.child.send_signal(signal.SIGHUP)
