# ruff: noqa: E501
"""A product search: Fastify and pino."""

from .scenario import Application, Scenario, edit, files

SERVER, SEARCH, FORMAT, SETTINGS = "server.js", "lib/search.js", "lib/format.js", "config/production.json"
FILES = files("""
-- package.json --
{
  "name": "search",
  "dependencies": {
    "csv-stringify": "6.4.5",
    "fastify": "4.26.1"
  },
  "devDependencies": {
    "eslint": "8.56.0"
  }
}
-- Dockerfile --
FROM node:20.11.0-slim
WORKDIR /app
COPY . .
RUN npm install --omit=dev
CMD ["node", "server.js"]
-- config/production.json --
{
  "index": "http://opensearch:9200/products",
  "pageSize": 20,
  "features": {
    "boostInStock": false,
    "typoTolerance": false
  }
}
-- lib/search.js --
const config = require("../config/production.json");

function queryFor(text) {
  const match = { name: { query: text } };
  if (config.features.typoTolerance) match.name.fuzziness = "AUTO";
  return { size: config.pageSize, query: { match } };
}

function rank(products) {
  if (!config.features.boostInStock) return products;
  return products.toSorted((a, b) => b.stock.units - a.stock.units);
}

async function find(text) {
  const headers = { "content-type": "application/json" };
  const body = JSON.stringify(queryFor(text));
  const response = await fetch(`${config.index}/_search`, { method: "POST", headers, body });
  const { hits } = await response.json();
  return rank(hits.hits.map((hit) => hit._source));
}

module.exports = { find };
-- lib/format.js --
function highlight(name, text) {
  return name.replaceAll(text, "<em>$&</em>");
}

function asResults(products, text) {
  const results = [];
  for (const product of products) {
    results.push({ id: product.id, label: highlight(product.name, text) });
  }
  return results;
}

function asCsv(products) {
  const { stringify } = require("csv-stringify/sync");
  return stringify(products, { columns: ["id", "name"] });
}

module.exports = { asResults, asCsv };
-- server.js --
const fastify = require("fastify")({ logger: true });
const { asCsv, asResults } = require("./lib/format");
const { find } = require("./lib/search");

async function search(request) {
  const products = await find(request.query.q);
  return { results: asResults(products, request.query.q) };
}

async function download(request, reply) {
  const found = await find(request.query.q);
  reply.type("text/csv");
  return asCsv(found);
}

fastify.get("/search", search);
fastify.get("/search.csv", download);
fastify.listen({ port: 3000, host: "0.0.0.0" });
""")
HARMLESS = (
    edit("Return the price with each result", FORMAT, "{ id: product.id, ", "{ id: product.id, price: product.price, "),
    edit("Fix the missing header row in CSV exports", FORMAT, "{ columns:", "{ header: true, columns:"),
    edit(
        "Do not highlight an empty query",
        FORMAT,
        "function highlight(name, text) {\n",
        "function highlight(name, text) {\n  if (!text) return name;\n",
    ),
    edit("Match all words of a query", SEARCH, "{ query: text }", '{ query: text, operator: "and" }'),
    edit(
        "Explain the ranking", SEARCH, "function rank(", "// Products with the most stock come first.\nfunction rank("
    ),
    edit(
        "Unpack the index's answer separately",
        SEARCH,
        "return rank(hits.hits.map((hit) => hit._source));",
        "const products = hits.hits.map((hit) => hit._source);\n  return rank(products);",
    ),
    edit(
        "Name the downloaded file",
        SERVER,
        'reply.type("text/csv");',
        'reply.type("text/csv").header("content-disposition", "attachment; filename=products.csv");',
    ),
    edit(
        "Fix 502s on redeploy by closing cleanly",
        SERVER,
        "fastify.listen(",
        'process.once("SIGTERM", () => fastify.close());\nfastify.listen(',
    ),
    edit("Show 24 products on a page", SETTINGS, '"pageSize": 20', '"pageSize": 24'),
    edit("Bump fastify to 4.26.2", "package.json", "4.26.1", "4.26.2"),
    edit("Take Node's February security release", "Dockerfile", "20.11.0", "20.11.1"),
)
TICK = "    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)"


def logged(level, message, **fields):
    return {"level": level, "time": "<#epochms>", "pid": 1, "hostname": "search-0", **fields, "msg": message}


def completed(status):
    return logged(30, "request completed", reqId="req-<id>", res={"statusCode": status}, responseTime="<#ms>")


def failed(url, kind, message, frames):
    error = {"type": kind, "message": message, "stack": f"{kind}: {message}\n{frames}"}
    request = {"method": "GET", "url": url}
    return logged(50, message, reqId="req-<id>", req=request, res={"statusCode": 500}, err=error), completed(500)


PRODUCT_SEARCH = Application(
    "search", "node", FILES, HARMLESS,
    startup=logged(30, "Server listening at http://0.0.0.0:3000"),
    usual=dict.fromkeys(("search", "another search", "download"), completed(200)),
    noise=failed("/search?q=lamp", "TypeError", "fetch failed", f"    at node:internal/deps/undici/undici:12345:11\n{TICK}\n@ search.js async find | await fetch(\n@ server.js async Object.search | await find(")[0],
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "node-unescaped-pattern", PRODUCT_SEARCH, "What a user typed is compiled as a regular expression.", 14,
        edit("Highlight matches whatever their case", FORMAT, "name.replaceAll(text,", 'name.replace(new RegExp(text, "gi"),'),
        failed("/search?q=c%2B%2B", "SyntaxError", "Invalid regular expression: /c++/gi: Nothing to repeat", f"""    at new RegExp (<anonymous>)
@ format.js highlight | new RegExp(
@ format.js asResults | highlight(
@ server.js Object.search | asResults(
{TICK}"""),
        later=(edit("Mark matches with <mark>", FORMAT, "<em>$&</em>", "<mark>$&</mark>"),), delay=40,
    ),
    Scenario(
        "node-development-dependency", PRODUCT_SEARCH, "A package that is loaded late is no longer installed in production.", 25,
        edit("Apply depcheck's suggestions", "package.json", '    "csv-stringify": "6.4.5",\n', "", '    "eslint"', '    "csv-stringify": "6.4.5",\n    "eslint"'),
        failed("/search.csv?q=desk", "Error", "Cannot find module 'csv-stringify/sync'\nRequire stack:\n- /app/lib/format.js\n- /app/server.js", f"""    at Module._resolveFilename (node:internal/modules/cjs/loader:1144:15)
    at Module._load (node:internal/modules/cjs/loader:985:27)
    at Module.require (node:internal/modules/cjs/loader:1235:19)
    at require (node:internal/modules/helpers:176:18)
@ format.js asCsv | require(
@ server.js Object.download | asCsv(
{TICK}"""),
        stops=("download",), delay=30,
    ),
    Scenario(
        "node-dormant-flag", PRODUCT_SEARCH, "A flag wakes old code that expects every product to have stock.", 11,
        edit("Match production's features to staging", SETTINGS, '"boostInStock": false', '"boostInStock": true', '"typoTolerance": false', '"typoTolerance": true'),
        failed("/search?q=gift+card", "TypeError", "Cannot read properties of undefined (reading 'units')", f"""@ search.js (rank) | units - a
    at Array.toSorted (<anonymous>)
@ search.js rank | toSorted(
@ search.js find | rank(
{TICK}
@ server.js async Object.search | await find("""),
        stops=("another search",), delay=10,
    ),
)  # fmt: skip
