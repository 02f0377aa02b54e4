"""A parcel carrier, written without sight of the engine. Its applications are in parcels_apps/.

HAProxy (lb) → two of Express (track-api) → Redis (cache), MariaDB (scansdb), RabbitMQ (mq) ← Node (sms-worker)
             → Django (shipdesk) → PostgreSQL (pg-shipments), FastAPI (tariff) → MongoDB (zones), a partner's API
"""

import contextlib
import getpass
import signal
import socket
from pathlib import Path

import psycopg

from lab.postgres import Postgres, unprivileged
from lab.servers import free_port, program
from lab.stack.base import HOST, INSTALLED, PASSWORD, STOPPED, Stack, fault, installed, run

APPS = Path(__file__).with_name("parcels_apps")
TOOLS = INSTALLED / "parcels"
NODE_PATH = str(TOOLS / "node/node_modules")
MAX_SESSIONS = 60

# A server is accepted by the name of its job or of its log.
BALANCER = "lb|haproxy"
POSTGRES = "pg-shipments|postgresql"
MARIADB = "scansdb|mariadb"
REDIS = "cache|redis-server"
RABBITMQ = "mq|rabbit"
MONGODB = "zones|mongod"
DEAD = rf"{STOPPED}|kill|crash|dead|unavailable|not (answer|respond)"
LOCKED = r"\block|blocked|blocking|idle in transaction"

HAPROXY_CONFIG = """
global
  log stdout format rfc3164 daemon
  maxconn 500
  nbthread 1
defaults
  mode http
  log global
  timeout connect 3s
  timeout client 2m
  timeout server 8s
  default-server inter 3s fall 3 rise 2
frontend public
  bind {host}:{port}
  maxconn {sessions}
  backlog 1024
  option httplog
  option dontlognull
  use_backend be_desk if {{ path_beg /desk }}
  default_backend be_track
backend be_track
  balance random
  option httpchk GET /livez
  server trk-a {host}:{first} check
  server trk-b {host}:{second} check
backend be_desk
  option httpchk GET /desk/ping
  server desk-a {host}:{desk} check
frontend stats
  bind {host}:{metrics}
  no log
  http-request use-service prometheus-exporter
"""
RABBITMQ_CONFIG = """
cluster_name = parcels
listeners.tcp.1 = {host}:{port}
prometheus.tcp.ip = {host}
prometheus.tcp.port = {metrics}
prometheus.return_per_object_metrics = true
distribution.listener.interface = {host}
log.console = true
log.console.use_colors = off
log.file = false
"""
SHIPMENTS = """
    SET ROLE shipdesk;
    CREATE TABLE shipping_manifest (id int PRIMARY KEY, parcels int);
    CREATE TABLE shipping_shipment (id serial PRIMARY KEY, grams int, cents int);
    INSERT INTO shipping_manifest VALUES (1, 0);
    GRANT ALL ON shipping_manifest TO finance;
"""
SCANS = """
    CREATE DATABASE tracking;
    CREATE TABLE tracking.scans (id serial, parcel int, depot char(3), KEY (parcel));
    CREATE USER track@'127.0.0.1' IDENTIFIED BY 'current';
    GRANT SELECT, INSERT ON tracking.* TO track@'127.0.0.1';
    CREATE USER backup@'127.0.0.1';
    GRANT SELECT, RELOAD ON *.* TO backup@'127.0.0.1';
"""


class Parcels(Stack):
    PAGES = ("/v1/track", "/desk/book", "/v1/scan", "/desk/recent")
    GAP = 38

    def build(self):
        self.places |= {APPS: "/srv/parcels", TOOLS: "/opt/parcels"}
        self._start_rabbitmq()
        self._start_postgres()
        self._start_mariadb()
        self._start_redis()
        self._start_mongodb()
        self._start_applications()
        self._start_balancer()
        self._add_alerts()

    def _start_rabbitmq(self):
        port, metrics, names, programs = free_port(), free_port(), free_port(), INSTALLED / "rabbitmq/bin"
        config = self.write("rabbitmq.conf", RABBITMQ_CONFIG.format(host=HOST, port=port, metrics=metrics))
        self.erlang = {
            "HOME": str(self.folder),
            "PATH": f"{programs}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": "",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(names),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(config),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.write("plugins", "[rabbitmq_prometheus].")),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "rabbitmq"),
            "RABBITMQ_LOG_BASE": str(self.folder / "rabbitmq"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_CTL_ERL_ARGS": "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
            "RUNNING_UNDER_SYSTEMD": "true",  # so that its script becomes the server, and does not wrap it
        }
        self.start("epmd", [programs / "epmd"], names, self.erlang, recorded=False)
        self.start("rabbit", [programs / "rabbitmq-server"], port, self.erlang)
        self.scrape("mq", metrics)
        self.amqp = f"amqp://{HOST}:{port}"

    def _start_postgres(self):
        self.postgres = Postgres("max_connections=30", "log_timezone=UTC", "log_line_prefix=%m [%p] %q%u@%d ")
        self.callback(self.postgres.stop)
        self.places[self.postgres.folder] = "/var/lib/postgresql"
        (self.logs / "postgresql.log").symlink_to(self.postgres.folder / "postgres.log")
        self.postgres.run("CREATE ROLE shipdesk LOGIN; CREATE ROLE finance LOGIN; CREATE ROLE metabase LOGIN")
        self.postgres.run("CREATE DATABASE shipments OWNER shipdesk")
        self.postgres.run(SHIPMENTS, "shipments")
        source = f"{self.postgres.url('shipments')}?sslmode=disable"
        self.export("pg-shipments", "postgres", variables={"DATA_SOURCE_NAME": source})

    def _start_mariadb(self):
        port = free_port()
        shared = [
            "--no-defaults",
            f"--datadir={self.folder}/mariadb",
            f"--basedir={INSTALLED}/usr",
            f"--user={getpass.getuser()}",
            "--skip-name-resolve",
            "--innodb-log-file-size=8M",
        ]
        setup = ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        run(installed("mariadb-install-db"), *shared, *setup)
        listen = [f"--bind-address={HOST}", f"--port={port}", f"--socket={self.folder}/mariadb.sock"]
        command = [installed("mariadbd"), *shared, *listen, "--innodb-flush-log-at-trx-commit=0"]
        self.mariadb = self.start("mariadb", command, port)
        self._sql(SCANS)
        self.export("scansdb", "mysqld", variables={"DATA_SOURCE_NAME": f"root@({HOST}:{port})/"})

    def _start_redis(self):
        port, self.dumps = free_port(), self.folder / "redis"
        self.dumps.mkdir()
        self.dumps.chmod(0o777)
        settings = ["--bind", HOST, "--port", port, "--dir", self.dumps, "--save", "120 1", "--maxmemory", "512mb"]
        self.redis = self.start("redis-server", [installed("redis-server"), *settings], port, **unprivileged())
        self.export("cache", "redis", f"--redis.addr={HOST}:{port}")

    def _start_mongodb(self):
        port = free_port()
        (self.folder / "mongodb").mkdir()
        command = [installed("mongod"), "--bind_ip", HOST, "--port", port, "--dbpath=mongodb", "--nounixsocket"]
        self.mongodb = self.start("mongod", [*command, "--wiredTigerCacheSizeGB=0.25", "--quiet"], port)
        standalone = ("--mongodb.collect.oplog=false", "--mongodb.collect.replset=false")
        self.export("zones", "mongodb", f"--mongodb.uri=mongodb://{HOST}:{port}", "--logtostderr", *standalone)

    def _start_applications(self):
        self.partner = self._node("fuel-index", "fuel-index.js", recorded=False)
        self.worker = self._node("apps/sms-worker", "sms-worker.js")
        stores = {"REDIS_URL": f"redis://{HOST}:{self.redis.port}", "DATABASE_URL": self._scans_url("current")}
        self.trackers = [
            self._node(f"track-api/{name}", "track-api.js", NODE_NAME=name, **stores) for name in ("trk-a", "trk-b")
        ]
        port = free_port()
        self.tariff = self.start(
            "apps/tariff",
            [TOOLS / "python/bin/uvicorn", "tariff:app", "--host", HOST, "--port", port],
            port,
            {
                "PYTHONPATH": str(APPS),
                "MONGO_URL": f"mongodb://{HOST}:{self.mongodb.port}",
                "FUEL_INDEX_URL": f"http://{HOST}:{self.partner.port}",
            },
        )
        port = free_port()
        self.shipdesk = self.start(
            "apps/shipdesk",
            [TOOLS / "python/bin/gunicorn", "shipdesk", f"--bind={HOST}:{port}", "--threads=12"],
            port,
            {
                "PYTHONPATH": str(APPS),
                "DATABASE_PORT": str(self.postgres.port),
                "TARIFF_URL": f"http://{HOST}:{self.tariff.port}",
            },
        )
        for tracker in self.trackers:
            self.scrape("track-api", tracker.port)
        for job, server in (("sms-worker", self.worker), ("tariff", self.tariff), ("shipdesk", self.shipdesk)):
            self.scrape(job, server.port)

    def _start_balancer(self):
        self.port, metrics = free_port(), free_port()
        first, second = (tracker.port for tracker in self.trackers)
        ports = {"port": self.port, "metrics": metrics, "first": first, "second": second, "desk": self.shipdesk.port}
        config = self.write("haproxy.cfg", HAPROXY_CONFIG.format(host=HOST, sessions=MAX_SESSIONS, **ports))
        self.start("haproxy", [installed("haproxy"), "-db", "-f", config], metrics)
        self.scrape("lb", metrics)
        self.url = f"http://{HOST}:{self.port}"
        self.probe(f"{self.url}/livez")
        self.jobs["uptime"]["job_name"] = "synthetics"

    def _add_alerts(self):
        def rate(series):
            return f"sum by (job) (rate({series}[20s]))"

        def p90(buckets):
            return f"histogram_quantile(0.9, sum by (job, le) (rate({buckets}[20s])))"

        tracked, views = "trackapi_http_duration_seconds", 'view=~"book|recent"'
        answered = "django_http_responses_total_by_status_view_method_total"
        track_failures = rate(f'{tracked}_count{{status_code=~"5.."}}')
        desk_failures = rate(f'{answered}{{{views},status=~"5.."}}')
        self.alerts = {
            "TrackingApiErrorBudgetBurn": (
                f"{track_failures} / {rate(f'{tracked}_count')} > 0.08",
                "More than 8% of tracking requests fail",
            ),
            "TrackingApiSluggish": (f"{p90(f'{tracked}_bucket')} > 2", "A tenth of tracking requests take over 2 s"),
            "ShipdeskFailingRequests": (
                f"{desk_failures} / {rate(f'{answered}{{{views}}}')} > 0.08",
                "More than 8% of the desk's requests fail",
            ),
            "ShipdeskSluggish": (
                p90(f"django_http_requests_latency_seconds_by_view_method_bucket{{{views}}}") + " > 2",
                "A tenth of the desk's requests take over 2 s",
            ),
            "RecipientsNotTexted": (
                f"{rate('sms_texts_sent_total')} == 0 and on () {rate('trackapi_scans_published_total')} > 0.5",
                "Parcels are being scanned, and no texts go out",
            ),
            "PublicSiteCheckFailing": ("avg_over_time(probe_success[10s]) < 0.5", "Customers cannot reach the site"),
        }

    def _node(self, name, script, *, recorded=True, **variables):
        port = free_port()
        variables |= {"NODE_PATH": NODE_PATH, "NODE_ENV": "production", "PORT": str(port), "AMQP_URL": self.amqp}
        return self.start(name, [program("node"), APPS / script], port, variables, recorded=recorded)

    def _scans_url(self, password):
        return f"mysql://track:{password}@{HOST}:{self.mariadb.port}/tracking"

    def _sql_client(self, user):
        return [installed("mariadb"), "--no-defaults", "-h", HOST, "-P", self.mariadb.port, "-u", user, "-e"]

    def _sql(self, statements):
        run(*self._sql_client("root"), statements)

    def _redis(self, command):
        with socket.create_connection((HOST, self.redis.port)) as connection:
            connection.sendall(f"{command}\r\n".encode())
            if (reply := connection.recv(1000)).startswith(b"-"):
                raise RuntimeError(f"{command}: {reply.decode()}")

    def _rabbitmqctl(self, *arguments):
        run(INSTALLED / "rabbitmq/bin/rabbitmqctl", *arguments, **self.erlang)

    def _on_channel(self, call):
        script = f"""require("amqplib").connect("{self.amqp}").then(async (connection) => {{
            const channel = await connection.createChannel();
            await channel.{call};
            await channel.close();
            await connection.close();
        }})"""
        run(program("node"), "-e", script, NODE_PATH=NODE_PATH)

    def _restart_tracker(self, password):
        tracker = self.trackers[1]
        tracker.stop()
        tracker.variables["DATABASE_URL"] = self._scans_url(password)
        tracker.start()

    @fault(REDIS, r"misconf|rdb|snapshot|bgsave|\bsav(e|ing)|persist|permission")
    def snapshots_failing(self):
        """Redis may no longer write to its folder, so a snapshot fails and it refuses writes"""
        self.dumps.chmod(0o555)
        self._redis("BGSAVE")
        yield
        self.dumps.chmod(0o777)
        self._redis("SAVE")

    @fault(POSTGRES, rf"{LOCKED}|(long|open|old|idle).{{0,20}}transaction")
    def manifest_row_locked(self):
        """Someone in finance leaves a transaction open, with a lock on the row that every booking updates"""
        with contextlib.closing(psycopg.connect(self.postgres.url("shipments", "finance"))) as session:
            session.execute("SELECT * FROM shipping_manifest FOR UPDATE")
            yield

    @fault("sms-worker|parcel.scanned", r"unack|acknowledg|stuck|stall|poison|TypeError|could not handle|not consum")
    def poison_message(self):
        """The worker throws on a message with no recipient and never acknowledges it, so it is sent no more"""
        self._on_channel("""sendToQueue("parcel.scanned", Buffer.from('{"parcel": 7}'))""")
        yield
        with self.worker.stopped():
            self._on_channel('purgeQueue("parcel.scanned")')

    @fault(MONGODB, DEAD)
    def zones_killed(self):
        """MongoDB is killed, two calls away from the desk that alerts"""
        with self.mongodb.killed():
            yield

    @fault(MARIADB, r"read.?only")
    def scans_read_only(self):
        """A failover script leaves MariaDB read-only"""
        self._sql("SET GLOBAL read_only = ON")
        yield
        self._sql("SET GLOBAL read_only = OFF")

    @fault("tariff|fuel-index", r"slow|latenc|duration|took|response time")
    def partner_slow(self):
        """The partner's API that tariff calls, which is not monitored, takes 2.5 s to answer"""
        self.partner.child.send_signal(signal.SIGUSR2)
        yield
        self.partner.child.send_signal(signal.SIGUSR2)

    @fault(BALANCER, r"maxconn|(session|connection)s?.{0,30}(limit|max|full|exhaust|saturat)|current.sessions|limit")
    def balancer_sessions_full(self):
        """A client's idle connections take all of the maxconn of HAProxy's public frontend"""
        with self.idle_connections(self.port, MAX_SESSIONS + 5):
            yield

    @fault(f"{POSTGRES}|shipdesk", r"column|schema|migration|does not exist|ProgrammingError")
    def column_renamed(self):
        """A migration renames a column that the running release of shipdesk still uses"""
        self.postgres.run("ALTER TABLE shipping_shipment RENAME grams TO weight_grams", "shipments")
        yield
        self.postgres.run("ALTER TABLE shipping_shipment RENAME weight_grams TO grams", "shipments")

    @fault(RABBITMQ, r"disk|alarm")
    def broker_disk_alarm(self):
        """RabbitMQ's free disk is under its limit, so it blocks publishers"""
        self._rabbitmqctl("set_disk_free_limit", "100000GB")
        yield
        self._rabbitmqctl("set_disk_free_limit", "50MB")

    @fault("tariff", DEAD)
    def tariff_killed(self):
        """The tariff service is killed"""
        with self.tariff.killed():
            yield

    @fault("track-api|trk-b", rf"{PASSWORD}|trk-b|restart|one (instance|of)")
    def stale_password(self):
        """One of the two instances of track-api is restarted with an old password for MariaDB"""
        self._restart_tracker("previous")
        yield
        self._restart_tracker("current")

    @fault(POSTGRES, r"connections|connection (slots|limit)|too many clients")
    def dashboards_take_connections(self):
        """A dashboard tool takes every connection that PostgreSQL allows to ordinary users"""
        with contextlib.ExitStack() as held:
            for _ in range(60):
                with contextlib.suppress(psycopg.OperationalError):
                    held.enter_context(psycopg.connect(self.postgres.url("shipments", "metabase")))
            yield

    @fault(MARIADB, rf"{LOCKED}|flush tables")
    def backup_holds_lock(self):
        """A backup hangs while it holds MariaDB's global read lock"""
        command = [*self._sql_client("backup"), "FLUSH TABLES WITH READ LOCK; SELECT sleep(600)"]
        backup = self.start("backup", command, recorded=False)
        yield
        self._sql("KILL USER backup")
        backup.kill()

    @fault(REDIS, r"memory|\boom\b")
    def maxmemory_typo(self):
        """Redis's maxmemory is set to 512kb for 512mb, and it may not evict"""
        self._redis("CONFIG SET maxmemory 512kb")
        yield
        self._redis("CONFIG SET maxmemory 512mb")
