# ruff: noqa: E501
"""Tickets for concerts: Koa, Mongoose, ioredis, Stripe and pino."""

from .scenario import Application, Commit, Scenario, add, edit, files

APP, ROUTES, SEATS, PRICES, PAYMENTS, TICKETS, AUTH, CONFIG = (
    f"src/{name}.js" for name in ("app", "routes", "seats", "prices", "payments", "tickets", "auth", "config")
)
VALUES, FLAGS = "helm/values-production.yaml", "config/features.json"
FILES = files("""
-- package.json --
{
  "name": "boxoffice",
  "main": "src/app.js",
  "dependencies": {
    "@koa/router": "12.0.1",
    "ioredis": "5.3.2",
    "jsonwebtoken": "8.5.1",
    "koa": "2.15.0",
    "koa-bodyparser": "4.4.1",
    "koa-pino-logger": "4.0.0",
    "mongoose": "8.1.3",
    "stripe": "14.17.0"
  },
  "devDependencies": {
    "eslint": "8.56.0",
    "nodemon": "3.0.1"
  }
}
-- helm/values-production.yaml --
replicaCount: 3
env:
  MONGO_URL: mongodb://tickets-mongo/boxoffice
  REDIS_URL: redis://holds-redis:6379
  HOLD_SECONDS: "300"
secretsFrom: boxoffice
readinessProbe:
  periodSeconds: 10
-- config/features.json --
{
  "accessibleSeating": false,
  "giftCards": false,
  "waitingList": true
}
-- src/config.js --
module.exports = {
  mongoUrl: process.env.MONGO_URL,
  redisUrl: process.env.REDIS_URL,
  holdSeconds: Number(process.env.HOLD_SECONDS ?? 300),
  features: require('../config/features.json'),
};
-- src/app.js --
const Koa = require('koa');
const mongoose = require('mongoose');
const config = require('./config');
const { requireUser } = require('./auth');
const { hooks, shop } = require('./routes');

const app = new Koa();
app.silent = true;
app.use(require('koa-pino-logger')());
app.use(require('koa-bodyparser')({ jsonLimit: '100kb' }));
app.use(hooks.routes());
app.use(requireUser);
app.use(shop.routes());

mongoose.connect(config.mongoUrl, { maxPoolSize: 20 }).then(() => app.listen(3000, () => console.log('listening on 3000')));
-- src/auth.js --
const jwt = require('jsonwebtoken');

function requireUser(ctx, next) {
  try {
    ctx.state.user = jwt.verify(ctx.cookies.get('session'), process.env.SESSION_SECRET, { algorithms: ['HS256'] });
  } catch {
    ctx.status = 401;
    return;
  }
  return next();
}

module.exports = { requireUser };
-- src/seats.js --
const Redis = require('ioredis');
const config = require('./config');

const redis = new Redis(config.redisUrl);

function onSale(show) {
  return show.seats.filter((seat) => !seat.sold);
}

function describe(seat) {
  const view = { id: seat.id, row: seat.row, pence: seat.pence };
  if (config.features.accessibleSeating) {
    view.stepFree = seat.access.includes('step-free');
  }
  return view;
}

async function hold(show, seat, user) {
  const taken = await redis.set(`hold:${show}:${seat}`, user, 'EX', config.holdSeconds, 'NX');
  return taken === 'OK';
}

module.exports = { onSale, describe, hold };
-- src/prices.js --
const BOOKING_FEE = 150;

function due(seat) {
  return seat.pence + BOOKING_FEE;
}

function cheapest(seats) {
  return Math.min(...seats.map((seat) => seat.pence));
}

module.exports = { due, cheapest };
-- src/payments.js --
const stripe = require('stripe')(process.env.STRIPE_KEY);

async function charge(amount, user) {
  const intent = await stripe.paymentIntents.create({ amount, currency: 'gbp', metadata: { user } });
  return intent.client_secret;
}

function verified(ctx) {
  return stripe.webhooks.constructEvent(ctx.request.rawBody, ctx.get('stripe-signature'), process.env.STRIPE_HOOK_SECRET);
}

module.exports = { charge, verified };
-- src/tickets.js --
const jwt = require('jsonwebtoken');

function barcode(order) {
  const claims = { show: order.show, seat: order.seat };
  return jwt.sign(claims, process.env.TURNSTILE_KEY, { algorithm: 'RS256', expiresIn: '2d' });
}

module.exports = { barcode };
-- src/routes.js --
const Router = require('@koa/router');
const { Order, Show } = require('./models');
const payments = require('./payments');
const prices = require('./prices');
const seats = require('./seats');
const tickets = require('./tickets');

async function summary(ctx) {
  const show = await Show.findById(ctx.params.show).lean();
  ctx.body = { title: show.title, from: prices.cheapest(seats.onSale(show)) };
}

async function seatMap(ctx) {
  const show = await Show.findById(ctx.params.show).lean();
  const free = seats.onSale(show);
  ctx.body = free.map(seats.describe);
}

async function checkout(ctx) {
  const show = await Show.findById(ctx.params.show).lean();
  const seat = show.seats.find(({ id }) => id === ctx.request.body.seat);
  const held = await seats.hold(show._id, seat.id, ctx.state.user.sub);
  if (!held) {
    ctx.status = 409;
    return;
  }
  ctx.body = { secret: await payments.charge(prices.due(seat), ctx.state.user.sub) };
}

async function ticket(ctx) {
  const order = await Order.findOne({ _id: ctx.params.order, user: ctx.state.user.sub }).orFail();
  ctx.body = { barcode: tickets.barcode(order) };
}

async function paid(ctx) {
  const event = payments.verified(ctx);
  await Order.updateOne({ intent: event.data.object.id }, { paid: true });
  ctx.status = 204;
}

const hooks = new Router().post('/hooks/stripe', paid);
const shop = new Router()
  .get('/shows/:show', summary)
  .get('/shows/:show/seats', seatMap)
  .post('/shows/:show/checkout', checkout)
  .get('/orders/:order/ticket', ticket);

module.exports = { hooks, shop };
""")
SECTION = edit("Show each seat's section", SEATS, "row: seat.row,", "section: seat.section, row: seat.row,")
DESCRIPTOR = edit("Put our name on card statements", PAYMENTS, "currency: 'gbp',", "currency: 'gbp', statement_descriptor_suffix: 'TICKETS',")  # fmt: skip
SOLD_OUT = edit("Fix the price shown for a sold-out show", PRICES, "  return Math.min(", "  if (seats.length === 0) return null;\n  return Math.min(")  # fmt: skip
EXPIRY = edit("Keep barcodes valid over a festival weekend", TICKETS, "'2d'", "'4d'")
HARMLESS = (
    edit("Bump mongoose to 8.2.0", "package.json", "8.1.3", "8.2.0"),
    edit("Bump stripe to 14.19.0", "package.json", "14.17.0", "14.19.0"),
    edit("Bump eslint to 8.57.0", "package.json", "8.56.0", "8.57.0"),
    edit("Hold seats for eight minutes", VALUES, '"300"', '"480"'),
    edit("Probe readiness more often", VALUES, "periodSeconds: 10", "periodSeconds: 5"),
    edit("Close the waiting list", FLAGS, '"waitingList": true', '"waitingList": false'),
    edit("Trust the ingress for client addresses", APP, "app.silent = true;\n", "app.silent = true;\napp.proxy = true;\n"),
    edit("Allow more Mongo connections", APP, "maxPoolSize: 20", "maxPoolSize: 30"),
    edit("Tolerate clock skew in sessions", AUTH, "['HS256'] }", "['HS256'], clockTolerance: 5 }"),
    edit("Say why a seat cannot be bought", ROUTES, "    ctx.status = 409;\n", "    ctx.status = 409;\n    ctx.body = { error: 'seat is held' };\n"),
    edit("Add the venue to a show's summary", ROUTES, "title: show.title,", "title: show.title, venue: show.venue,"),
    edit("Return the outcome of a hold more plainly", SEATS, "const taken =", "const reply =", "return taken ===", "return reply ==="),
    edit("Explain where settings come from", CONFIG, "module.exports", "// The chart sets these in production, and .env does locally.\nmodule.exports"),
    add("Test the cheapest price", "test/prices.test.js", "const assert = require('node:assert');\nconst { cheapest } = require('../src/prices');\n\nassert.equal(cheapest([{ pence: 900 }, { pence: 700 }]), 700);\n"),
)  # fmt: skip
MODULES, TICK = "/app/node_modules", "    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)"
PARSER = f"{TICK}\n    at async bodyParser ({MODULES}/koa-bodyparser/index.js:78:5)"
SUMMARY, MAP, CHECKOUT = "/shows/<id>", "/shows/<id>/seats", "/shows/<id>/checkout"
TICKET, HOOK = "/orders/<id>/ticket", "/hooks/stripe"


def completed(method, url, status, took="<#ms>"):
    return {"level": 30, "time": "<#epochms>", "pid": 1, "req": {"method": method, "url": url}, "res": {"statusCode": status}, "responseTime": took, "msg": "request completed"}  # fmt: skip


def errored(method, url, kind, message, frames, name=None, **fields):
    error = {"type": kind, "message": message, "stack": f"{name or kind}: {message}\n{frames}", **fields}
    return {"level": 50, "time": "<#epochms>", "pid": 1, "req": {"method": method, "url": url}, "err": error, "msg": "request errored"}  # fmt: skip


BOXOFFICE = Application(
    "boxoffice", "node", FILES, HARMLESS,
    startup="listening on 3000",
    usual={"summary": completed("GET", SUMMARY, 200), "map": completed("GET", MAP, 200), "checkout": completed("POST", CHECKOUT, 200), "ticket": completed("GET", TICKET, 200), "hook": completed("POST", HOOK, 204)},
    noise=errored("GET", SUMMARY, "TypeError", "Cannot read properties of null (reading 'title')", f"@ routes.js summary | title, \n{PARSER}"),
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "node-caller-not-awaiting-b", BOXOFFICE, "A function became async, and one of its two callers does not await it.", 20,
        Commit("Leave held seats off the map", {
            SEATS: ("function onSale(show) {\n  return show.seats.filter((seat) => !seat.sold);", "async function onSale(show) {\n  const holds = await redis.mget(show.seats.map((seat) => `hold:${show._id}:${seat.id}`));\n  return show.seats.filter((seat, at) => !seat.sold && !holds[at]);"),
            ROUTES: ("const free = seats", "const free = await seats"),
        }),
        (errored("GET", SUMMARY, "TypeError", "seats.map is not a function", f"@ prices.js Object.cheapest | map(\n@ routes.js summary | cheapest(\n{PARSER}"), completed("GET", SUMMARY, 500)),
        decoys=(SOLD_OUT,), stops=("summary",),
    ),
    Scenario(
        "node-stricter-signing-b", BOXOFFICE, "The new major version of jsonwebtoken refuses the short key that signs barcodes.", 15,
        edit("Resolve npm audit warnings", "package.json", '"8.5.1"', '"9.0.2"', '"2.15.0"', '"2.15.4"', '"3.0.1"', '"3.1.0"'),
        (
            errored("GET", TICKET, "Error", "secretOrPrivateKey has a minimum key size of 2048 bits for RS256", f"    at module.exports [as sign] ({MODULES}/jsonwebtoken/sign.js:130:22)\n@ tickets.js Object.barcode | sign(\n@ routes.js ticket | barcode(order)\n{PARSER}"),
            completed("GET", TICKET, 500),
        ),
        decoys=(EXPIRY,), stops=("ticket",),
    ),
    Scenario(
        "node-renamed-variable-b", BOXOFFICE, "The chart renames a variable that the code still reads, so the client falls back to localhost.", 11,
        edit("Follow the platform's naming in the chart", VALUES, "  REDIS_URL:", "  CACHE_URL:", "replicaCount: 3\n", "nameOverride: boxoffice\nreplicaCount: 3\n"),
        (
            "[ioredis] Unhandled error event: Error: connect ECONNREFUSED 127.0.0.1:6379\n    at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1555:16)",
            errored("POST", CHECKOUT, "MaxRetriesPerRequestError", 'Reached the max retries per request limit (which is 20). Refer to "maxRetriesPerRequest" option for details.', f"    at Socket.<anonymous> ({MODULES}/ioredis/built/redis/event_handler.js:182:37)\n    at Object.onceWrapper (node:events:632:26)\n    at Socket.emit (node:events:517:28)\n    at TCP.<anonymous> (node:net:350:12)"),
            completed("POST", CHECKOUT, 500, "<#slow>"),
        ),
        decoys=(SECTION,), stops=("checkout",), delay=0,
    ),
    Scenario(
        "node-middleware-order-b", BOXOFFICE, "The payment provider's webhook now comes after the check for a session, which it does not have.", 24,
        edit("Mount the routers in one place", APP, "app.use(hooks.routes());\n", "", "app.use(shop.routes());", "for (const router of [hooks, shop]) {\n  app.use(router.routes()).use(router.allowedMethods());\n}"),
        (completed("POST", HOOK, 401), completed("POST", HOOK, 401)),
        decoys=(DESCRIPTOR,), stops=("hook",),
    ),
    Scenario(
        "node-flag-wakes-old-code-b", BOXOFFICE, "A flag turns on code from an earlier release, which needs a field that many seats lack.", 8,
        edit("Launch the March features", FLAGS, '"accessibleSeating": false', '"accessibleSeating": true', '"giftCards": false', '"giftCards": true'),
        (errored("GET", MAP, "TypeError", "Cannot read properties of undefined (reading 'includes')", f"@ seats.js describe | includes(\n    at Array.map (<anonymous>)\n@ routes.js seatMap | map(seats\n{PARSER}"), completed("GET", MAP, 500)),
        decoys=(SECTION,),
    ),
    Scenario(
        "node-fractional-amount-b", BOXOFFICE, "A fee in percent is not rounded, and the provider takes only whole pence.", 17,
        edit("Charge the booking fee in proportion to the seat", PRICES, "const BOOKING_FEE = 150;", "const FEE_PERCENT = 5;", "seat.pence + BOOKING_FEE", "seat.pence + (seat.pence * FEE_PERCENT) / 100"),
        (
            errored("POST", CHECKOUT, "StripeInvalidRequestError", "Invalid integer: 4777.5", f"""    at StripeError.generate ({MODULES}/stripe/cjs/Error.js:10:20)
    at res.toJSON.then.Error_js_1.StripeAPIError.message ({MODULES}/stripe/cjs/RequestSender.js:105:54)
{TICK}""", "Error", statusCode=400, code="parameter_invalid_integer", param="amount"),
            completed("POST", CHECKOUT, 400),
        ),
        decoys=(DESCRIPTOR,), delay=30,
    ),
    Scenario(
        "node-rolled-webhook-secret-b", BOXOFFICE, "The webhook's secret was rolled at the provider, after the release had worked for a while.", 19, None,
        (
            errored("POST", HOOK, "StripeSignatureVerificationError", "No signatures found matching the expected signature for payload. Are you passing the raw request body you received from Stripe?", f"""    at validateComputedSignature ({MODULES}/stripe/cjs/Webhooks.js:152:19)
    at Object.verifyHeader ({MODULES}/stripe/cjs/Webhooks.js:64:13)
    at Object.constructEvent ({MODULES}/stripe/cjs/Webhooks.js:12:32)
@ payments.js Object.verified | constructEvent(
@ routes.js paid | verified(
    at dispatch ({MODULES}/koa-compose/index.js:42:32)""", "Error"),
            completed("POST", HOOK, 500),
        ),
        decoys=(DESCRIPTOR, edit("Explain how webhooks are verified", PAYMENTS, "function verified(", "// The signature covers the raw body, so the parsed one will not do.\nfunction verified(")),
        stops=("hook",), delay=210,
    ),
)  # fmt: skip
