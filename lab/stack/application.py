"""The Flask application of every stack, its queue's consumer and its Celery tasks.

It runs in an environment of its own (requirements.txt). LAB_SETTINGS says where its dependencies are, and each page
uses one of them through the usual client library. Exceptions are left for Flask to log.
"""

import functools
import json
import logging
import os
import resource
import sys
import time
import uuid
from pathlib import Path

from flask import Flask, request
from prometheus_flask_exporter import PrometheusMetrics
from werkzeug.serving import make_server

SETTINGS = json.loads(os.environ["LAB_SETTINGS"])
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 2
OPEN_FILES = 256
LEAKED_PER_REQUEST = 6

app = Flask(SETTINGS["name"])
leaked = []


def has_bug(name):
    return Path(SETTINGS["bugs"], f"{SETTINGS['name']}.{name}").exists()


@app.before_request
def leak_files():
    if not has_bug("leak"):
        while leaked:
            os.close(leaked.pop())
    elif request.endpoint not in ("health", "prometheus_metrics"):
        for _ in range(LEAKED_PER_REQUEST):
            leaked.append(os.open(os.devnull, os.O_RDONLY))


@app.get("/health")
def health():
    return "ok"


@app.get("/")
def home():
    if has_bug("template"):
        return app.jinja_env.get_template("home.html").render()
    return "welcome"


@app.get("/orders")
def orders():
    import psycopg

    address = {"host": HOST, "port": SETTINGS["postgres"], "connect_timeout": TIMEOUT_SECONDS}
    with psycopg.connect(**address, dbname="orders", user="shop", password="first", prepare_threshold=None) as database:
        database.execute("INSERT INTO orders (note) VALUES ('new')")
        return {"orders": database.execute("SELECT count(*) FROM orders").fetchone()[0]}


@app.get("/posts")
def posts():
    import pymysql

    address = {"host": HOST, "port": SETTINGS["mysql"], "read_timeout": 2 * TIMEOUT_SECONDS, "ssl_disabled": True}
    with pymysql.connect(**address, database="forum", user="forum", password="first", autocommit=True) as database:
        cursor = database.cursor()
        cursor.execute("UPDATE topics SET views = views + 1 WHERE id = 1")
        cursor.execute("SELECT views FROM topics WHERE id = 1")
        return {"views": cursor.fetchone()[0]}


@app.get("/sidebar")
def sidebar():
    from pymemcache import Client

    cache = Client((HOST, SETTINGS["memcached"]), connect_timeout=TIMEOUT_SECONDS, timeout=TIMEOUT_SECONDS)
    try:
        cache.set(uuid.uuid4().hex, "x" * 1000, expire=60, noreply=False)
    finally:
        cache.close()
    return "sidebar"


@app.get("/upload")
def upload():
    path = Path(SETTINGS["uploads"], f"{uuid.uuid4().hex}.png")
    try:
        path.write_bytes(bytes(20_000))
    finally:
        path.unlink(missing_ok=True)
    return "stored"


@functools.cache
def sessions():
    import redis

    return redis.Redis(HOST, SETTINGS["redis"], socket_timeout=TIMEOUT_SECONDS, retry=None)


@app.get("/login")
def login():
    sessions().set(f"session:{uuid.uuid4().hex}", "x" * 200, ex=30)
    return "signed in"


def broker():
    import pika

    return pika.BlockingConnection(
        pika.ConnectionParameters(HOST, SETTINGS["rabbitmq"], blocked_connection_timeout=TIMEOUT_SECONDS)
    )


@app.get("/book")
def book():
    with broker() as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("", "confirmations", b"booked", mandatory=True)
    return "booked"


def consume():
    """Sends a confirmation for each message, and reconnects when the broker goes away."""
    import pika

    while True:
        try:
            channel = broker().channel()
            channel.queue_declare("confirmations", durable=True)
            channel.basic_qos(prefetch_count=5)
            app.logger.info("Waiting for messages on confirmations")
            for delivery, _, _ in channel.consume("confirmations"):
                app.logger.info("Sent confirmation %d", delivery.delivery_tag)
                channel.basic_ack(delivery.delivery_tag)
        except pika.exceptions.AMQPError:
            app.logger.exception("Lost the broker; trying again")
            time.sleep(TIMEOUT_SECONDS)


if "celery" in SETTINGS:
    from celery import Celery

    tasks = Celery("tasks", broker=f"redis://{HOST}:{SETTINGS['celery']}/0")

    @tasks.task(name="tasks.render_invoice")
    def render_invoice():
        time.sleep(0.02)

    @app.get("/invoice")
    def invoice():
        return {"task": render_invoice.delay().id}


@functools.cache
def catalog():
    import pymongo

    milliseconds = TIMEOUT_SECONDS * 1000
    timeouts = {"serverSelectionTimeoutMS": milliseconds, "socketTimeoutMS": milliseconds}
    return pymongo.MongoClient(HOST, SETTINGS["mongodb"], connectTimeoutMS=milliseconds, **timeouts).catalog


@app.get("/items")
def items():
    catalog().items.update_one({"_id": 1}, {"$inc": {"views": 1}}, upsert=True)
    return catalog().items.find_one({"_id": 1})


@app.get("/reserve")
def reserve():
    import etcd3gw

    etcd3gw.client(HOST, SETTINGS["etcd"], timeout=TIMEOUT_SECONDS, api_path="/v3/").put("reserved", uuid.uuid4().hex)
    return "reserved"


@app.get("/price")
def price():
    import dns.resolver
    import requests

    resolver = dns.resolver.Resolver(configure=False)
    resolver.port, resolver.nameservers = SETTINGS["dns"], [HOST]
    address = resolver.resolve("rates.fleet.test", lifetime=TIMEOUT_SECONDS)[0]
    reply = requests.get(f"http://{address}:{SETTINGS['rates']}/rate", timeout=TIMEOUT_SECONDS)
    reply.raise_for_status()
    return reply.json()


@app.get("/rate")
def rate():
    time.sleep(3 if has_bug("slow") else 0.01)
    return {"rate": {"EUR": 1.1}["eur" if SETTINGS["version"] == "3.2.0" else "EUR"]}


def serve(port):
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    PrometheusMetrics(app, group_by="endpoint").info("app_info", "Application info", version=SETTINGS["version"])
    app.logger.info("Starting %s %s on %s:%d", app.name, SETTINGS["version"], HOST, port)
    make_server(HOST, port, app, threaded=True).serve_forever()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s [%(name)s] %(message)s", level=logging.WARNING)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    app.logger.setLevel(logging.INFO)
    if sys.argv[1] == "consume":
        consume()
    else:
        serve(int(sys.argv[1]))
