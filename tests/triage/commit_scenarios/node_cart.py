# ruff: noqa: E501
"""A shopping cart: Express, ioredis and morgan."""

from .scenario import Application, Commit, Scenario, edit, files

APP, ROUTES, CARTS, PRICES = (f"src/{name}.js" for name in ("app", "routes", "carts", "prices"))
FILES = files("""
-- package.json --
{
  "name": "cart",
  "dependencies": {
    "express": "5.0.1",
    "ioredis": "5.3.2",
    "morgan": "1.10.0"
  }
}
-- src/app.js --
const express = require("express");
const morgan = require("morgan");
const routes = require("./routes");

const app = express();
app.use(morgan("tiny"));
app.use(express.json());

app.get("/carts/:id", routes.showCart);
app.post("/carts/:id/items", routes.addItem);

app.listen(3000, () => console.log("cart listening on 3000"));
-- src/carts.js --
const Redis = require("ioredis");

const redis = new Redis(process.env.REDIS_URL);
const TTL = 7 * 24 * 3600;

async function load(id) {
  const saved = await redis.get(`cart:${id}`);
  return saved ? JSON.parse(saved) : { items: [] };
}

async function save(id, cart) {
  await redis.set(`cart:${id}`, JSON.stringify(cart), "EX", TTL);
}

module.exports = { load, save };
-- src/prices.js --
const BASE = "http://pricing:8080";

function priceOf(item) {
  return fetch(`${BASE}/prices/${item.sku}`);
}

async function totalOf(cart) {
  let cents = 0;
  for (const item of cart.items) {
    const response = await priceOf(item);
    if (!response.ok) throw new Error(`pricing answered ${response.status}`);
    const price = await response.json();
    cents += price.amount.cents * item.quantity;
  }
  return cents;
}

module.exports = { totalOf };
-- src/routes.js --
const carts = require("./carts");
const prices = require("./prices");

async function showCart(req, res) {
  const cart = await carts.load(req.params.id);
  const total = await prices.totalOf(cart);
  res.json({ items: cart.items, total });
}

async function addItem(req, res) {
  const { sku, quantity } = req.body;
  const stored = await carts.load(req.params.id);
  stored.items.push({ sku, quantity });
  await carts.save(req.params.id, stored);
  res.sendStatus(204);
}

module.exports = { showCart, addItem };
""")
HARMLESS = (
    edit("Default the quantity to one", ROUTES, "{ sku, quantity } = req", "{ sku, quantity = 1 } = req"),
    edit(
        "Fix carts corrupted by items with no SKU",
        ROUTES,
        "  const stored",
        '  if (!sku) return res.status(400).json({ error: "sku is required" });\n  const stored',
    ),
    edit(
        "Stop proxies from caching carts",
        ROUTES,
        "  res.json({ items",
        '  res.set("Cache-Control", "no-store");\n  res.json({ items',
    ),
    edit("Keep carts for two weeks", CARTS, "7 * 24", "14 * 24"),
    edit(
        "Build Redis keys in one place",
        CARTS,
        "`cart:${id}`",
        "key(id)",
        "async function load",
        "const key = (id) => `cart:${id}`;\n\nasync function load",
    ),
    edit("Escape SKUs in pricing URLs", PRICES, "${item.sku}", "${encodeURIComponent(item.sku)}"),
    edit(
        "Rename the running total", PRICES, "let cents", "let sum", "cents +=", "sum +=", "return cents", "return sum"
    ),
    edit(
        "Put braces on the pricing check",
        PRICES,
        "if (!response.ok) throw new Error(`pricing answered ${response.status}`);",
        "if (!response.ok) {\n      throw new Error(`pricing answered ${response.status}`);\n    }",
    ),
    edit("SECURITY: hide the X-Powered-By header", APP, "express();\n", 'express();\napp.disable("x-powered-by");\n'),
    edit(
        "Add a health route",
        APP,
        'app.get("/carts/:id"',
        'app.get("/health", (req, res) => res.send("ok"));\napp.get("/carts/:id"',
    ),
    edit("Bump ioredis to 5.4.1", "package.json", "5.3.2", "5.4.1"),
)
TICK = "    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)"
SHOWING = f"{TICK}\n@ routes.js async showCart | await prices"
SHOW_FAILED, ADD_FAILED = "GET /carts/<id> 500 148 - <ms>.204 ms", "POST /carts/<id>/items 500 148 - 1.<ms>7 ms"
CART = Application(
    "cart", "node", FILES, HARMLESS,
    startup="cart listening on 3000",
    usual={"show": "GET /carts/<id> 200 212 - <ms>.311 ms", "show empty": "GET /carts/<id> 200 22 - 1.<ms>4 ms", "add": "POST /carts/<id>/items 204 - - 3.<ms>2 ms"},
    noise="BadRequestError: request aborted\n    at IncomingMessage.onAborted (/app/node_modules/raw-body/index.js:245:10)\n    at IncomingMessage.emit (node:events:518:28)",
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "node-missing-await", CART, "A cart is passed on while it is still a promise.", 12,
        edit("Load a cart and its total together", ROUTES, "  const cart = await carts.load(req.params.id);\n  const total = await prices.totalOf(cart);\n", "  const loading = carts.load(req.params.id);\n  const [cart, total] = await Promise.all([loading, prices.totalOf(loading)]);\n"),
        ("""TypeError: cart.items is not iterable
@ prices.js Object.totalOf | items)
@ routes.js showCart | totalOf(
    at Layer.handleRequest (/app/node_modules/router/lib/layer.js:152:17)
    at next (/app/node_modules/router/lib/route.js:157:13)""", SHOW_FAILED),
        stops=("show", "show empty"), delay=10,
    ),
    Scenario(
        "node-middleware-order", CART, "The body parser now comes after the routes.", 20,
        edit("Group the middleware", APP, "app.use(express.json());\n", "", "app.listen(", 'app.use(express.json({ limit: "200kb" }));\napp.use((req, res) => res.sendStatus(404));\n\napp.listen('),
        ("""TypeError: Cannot destructure property 'sku' of 'req.body' as it is undefined.
@ routes.js addItem | sku, quantity = 1 }
    at Layer.handleRequest (/app/node_modules/router/lib/layer.js:152:17)
    at next (/app/node_modules/router/lib/route.js:157:13)
    at Route.dispatch (/app/node_modules/router/lib/route.js:117:3)""", ADD_FAILED),
        stops=("add",), delay=10,
    ),
    Scenario(
        "node-old-stored-format", CART, "Carts that the previous release stored are not compressed.", 6,
        Commit("Use less memory in Redis", {CARTS: (
            'const Redis = require("ioredis");\n', 'const zlib = require("node:zlib");\nconst Redis = require("ioredis");\n',
            "redis.get(", "redis.getBuffer(", "JSON.parse(saved)", "JSON.parse(zlib.gunzipSync(saved))", "JSON.stringify(cart)", "zlib.gzipSync(JSON.stringify(cart))",
        )}),
        (f"""Error: incorrect header check
    at Zlib.zlibOnError [as onerror] (node:zlib:189:17)
    at processChunkSync (node:zlib:457:12)
    at zlibBufferSync (node:zlib:178:12)
    at Object.syncBufferWrapper [as gunzipSync] (node:zlib:792:14)
@ carts.js Object.load | gunzipSync(
{TICK}
@ routes.js async showCart | await carts.load(""", SHOW_FAILED),
        stops=("show",), delay=10,
    ),
    Scenario(
        "node-pricing-outage", CART, "The pricing service is failing.", 18, None,
        (f"Error: pricing answered 503\n@ prices.js Object.totalOf | new Error(\n{SHOWING}", SHOW_FAILED),
        stops=("show",), delay=50,
    ),
)  # fmt: skip
