// Texts the recipient of each scanned parcel. Its bug: a message that it cannot handle is never acknowledged.
const http = require("node:http");
const amqp = require("amqplib");
const prom = require("prom-client");

const QUEUE = "parcel.scanned";
const log = (level, ...parts) => console.log(new Date().toISOString(), `[${level}]`, ...parts);

prom.collectDefaultMetrics({ eventLoopMonitoringPrecision: 100 });
const sent = new prom.Counter({ name: "sms_texts_sent_total", help: "Texts sent to recipients" });

amqp.connect(process.env.AMQP_URL).then(async (connection) => {
  const channel = await connection.createChannel();
  await channel.assertQueue(QUEUE);
  await channel.prefetch(1);
  await channel.consume(QUEUE, (message) => {
    try {
      const scan = JSON.parse(message.content);
      log("info", `texted ${scan.recipient.phone} about parcel ${scan.parcel}`);
      sent.inc();
      channel.ack(message);
    } catch (err) {
      log("error", "could not handle message", err);
    }
  });
  http
    .createServer(async (req, res) => {
      res.setHeader("Content-Type", prom.register.contentType);
      res.end(await prom.register.metrics());
    })
    .listen(process.env.PORT, "127.0.0.1", () => log("info", `consuming ${QUEUE}`));
});
