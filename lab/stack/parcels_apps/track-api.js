// Tracks parcels and takes couriers' scans: Express, over Redis, MariaDB and RabbitMQ.
const amqp = require("amqplib");
const express = require("express");
const Redis = require("ioredis");
const mysql = require("mysql2/promise");
const pino = require("pino");
const prom = require("prom-client");

const QUEUE = "parcel.scanned";
const DEADLINE_MS = 5000;
const env = process.env;
const log = pino({ base: { pid: process.pid, hostname: env.NODE_NAME } });

prom.collectDefaultMetrics({ eventLoopMonitoringPrecision: 100 });
const durations = new prom.Histogram({
  name: "trackapi_http_duration_seconds",
  help: "Time taken to answer a request",
  labelNames: ["route", "status_code"],
  buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8],
});
const lookups = new prom.Counter({ name: "trackapi_cache_lookups_total", help: "Cache lookups", labelNames: ["result"] });
const published = new prom.Counter({ name: "trackapi_scans_published_total", help: "Scans confirmed by the broker" });

const cache = new Redis(env.REDIS_URL, { commandTimeout: 3000 });
cache.on("error", (err) => log.error({ err }, "redis client error"));
const db = mysql.createPool({ uri: env.DATABASE_URL, connectionLimit: 8 });
const query = async (sql, values) => (await db.query({ sql, values, timeout: 3000 }))[0];
const anyParcel = () => 1 + Math.floor(Math.random() * 40);
let channel;

const app = express();
const route = (path, handler) =>
  app.get(path, (req, res) => {
    const stop = durations.startTimer({ route: path });
    const answer = (status, body) => {
      if (res.headersSent) return;
      clearTimeout(deadline);
      res.status(status).json(body);
      const responseTime = Math.round(1000 * stop({ status_code: status }));
      log.info({ req: { method: req.method, url: req.url }, res: { statusCode: status }, responseTime }, "request completed");
    };
    const deadline = setTimeout(() => {
      log.warn({ url: req.url }, "Response timeout");
      answer(503, { error: "timeout" });
    }, DEADLINE_MS);
    handler().then(
      (body) => answer(200, body),
      (err) => {
        log.error({ err, url: req.url }, "request errored");
        answer(500, { error: "internal" });
      },
    );
  });

route("/v1/track", async () => {
  const parcel = anyParcel();
  const cached = await cache.get(`track:${parcel}`);
  lookups.inc({ result: cached ? "hit" : "miss" });
  if (cached) return JSON.parse(cached);
  const scans = await query("SELECT depot FROM scans WHERE parcel = ? ORDER BY id DESC LIMIT 5", [parcel]);
  await cache.set(`track:${parcel}`, JSON.stringify(scans), "EX", 30);
  return scans;
});

route("/v1/scan", async () => {
  const scan = { parcel: anyParcel(), depot: "LEJ", recipient: { phone: "+15550100" } };
  await query("INSERT INTO scans (parcel, depot) VALUES (?, ?)", [scan.parcel, scan.depot]);
  await cache.set(`last-depot:${scan.parcel}`, scan.depot, "EX", 60);
  await new Promise((resolve, reject) =>
    channel.sendToQueue(QUEUE, Buffer.from(JSON.stringify(scan)), {}, (err) => (err ? reject(err) : resolve())),
  );
  published.inc();
  return scan;
});

app.get("/livez", (req, res) => res.send("ok"));
app.get("/metrics", async (req, res) => res.type(prom.register.contentType).send(await prom.register.metrics()));

amqp.connect(env.AMQP_URL).then(async (connection) => {
  connection.on("error", (err) => log.error({ err }, "amqp connection error"));
  channel = await connection.createConfirmChannel();
  await channel.assertQueue(QUEUE);
  app.listen(env.PORT, "127.0.0.1", () => log.info(`track-api listening on ${env.PORT}`));
});
