# ruff: noqa: E501
"""Classes and door passes at a chain of gyms: Express 5 and pg on Node 20."""

from .scenario import Application, Commit, Scenario, add, edit, files

APP_JS, ROUTES, TIMETABLE, BOOKINGS, PASSES, MAIL, DB = (
    f"src/{name}.js" for name in ("app", "routes", "timetable", "bookings", "passes", "mail", "db")
)
FILES = files("""
-- package.json --
{
  "name": "gyms",
  "dependencies": {
    "express": "5.1.0",
    "jsonwebtoken": "8.5.1",
    "morgan": "1.10.0",
    "pg": "8.11.5"
  },
  "devDependencies": {
    "eslint": "8.57.0"
  }
}
-- migrations/001_start.sql --
CREATE TABLE members (id serial PRIMARY KEY, email text NOT NULL, plan text NOT NULL, paid_until timestamptz);
CREATE TABLE bookings (id serial PRIMARY KEY, member_id int NOT NULL, class_id int NOT NULL, created timestamptz DEFAULT now());
-- src/app.js --
const express = require('express');
const morgan = require('morgan');
const { listClasses, book, doorPass, membership } = require('./routes');

const app = express();
app.use(morgan('tiny'));
app.use(express.json());
app.get('/clubs/:club/classes', listClasses);
app.post('/bookings', book);
app.get('/members/:id/pass', doorPass);
app.get('/members/:id', membership);
app.listen(3000, () => console.log('listening on 3000'));
-- src/db.js --
const { Pool } = require('pg');

const pool = new Pool({ max: 10 });

async function query(sql, values) {
  const result = await pool.query(sql, values);
  return result.rows;
}

module.exports = { query };
-- src/routes.js --
const { classesAt } = require('./timetable');
const { reserve } = require('./bookings');
const { findMember } = require('./members');
const { issuePass } = require('./passes');
const { confirm } = require('./mail');

function listClasses(req, res) {
  const classes = classesAt(req.params.club);
  const open = classes.filter((item) => !item.cancelled);
  res.json(open.slice(0, 50));
}

async function book(req, res) {
  const booking = await reserve(req.body.member, req.body.class);
  await confirm(booking);
  res.status(201).json(booking);
}

async function doorPass(req, res) {
  const member = await findMember(req.params.id);
  const pass = issuePass(member);
  res.json({ pass });
}

async function membership(req, res) {
  const member = await findMember(req.params.id);
  const renews = new Date(member.paid_until).toISOString();
  res.json({ plan: member.plan, renews });
}

module.exports = { listClasses, book, doorPass, membership };
-- src/members.js --
const { query } = require('./db');

async function findMember(id) {
  const [member] = await query('SELECT id, plan, paid_until FROM members WHERE id = $1', [id]);
  return member;
}

module.exports = { findMember };
-- src/timetable.js --
const fs = require('fs');

const FILE = '/data/timetable.json';

function classesAt(club) {
  const timetable = JSON.parse(fs.readFileSync(FILE, 'utf8'));
  return timetable[club] || [];
}

module.exports = { classesAt };
-- src/bookings.js --
const { query } = require('./db');

async function reserve(member, session) {
  const rows = await query('INSERT INTO bookings (member_id, class_id) VALUES ($1, $2) RETURNING id, created', [member, session]);
  return { ...rows[0], member };
}

module.exports = { reserve };
-- src/passes.js --
const jwt = require('jsonwebtoken');

// The turnstiles only take 1024-bit keys.
const KEY = process.env.DOOR_KEY;
const LIFETIME = '5m';

function issuePass(member) {
  const claims = { sub: String(member.id) };
  return jwt.sign(claims, KEY, { algorithm: 'RS256', expiresIn: LIFETIME });
}

module.exports = { issuePass };
-- src/mail.js --
const ENDPOINT = 'https://api.postbird.example/send';

async function confirm(booking) {
  const body = JSON.stringify({ template: 'booked', member: booking.member });
  const response = await fetch(ENDPOINT, { method: 'POST', body });
  if (!response.ok) throw new Error(`mail provider answered ${response.status} ${response.statusText}`);
}

module.exports = { confirm };
""")

MORE = edit("List up to eighty classes", ROUTES, "slice(0, 50)", "slice(0, 80)")
HIDDEN = edit("Filter out staff-only classes", ROUTES, "!item.cancelled", "!item.cancelled && !item.staffOnly")
ID = edit("Return the id with a membership", ROUTES, "{ plan: member.plan", "{ id: member.id, plan: member.plan")
CLAIM = edit("Put the plan in the door pass", PASSES, "String(member.id) }", "String(member.id), plan: member.plan }")
SESSION = edit("Call a class id a class id", BOOKINGS, "session", "classId")
POOL = edit("Keep idle database connections longer", DB, "max: 10", "max: 10, idleTimeoutMillis: 30000")
PG = edit("Bump pg to 8.12.0", "package.json", "8.11.5", "8.12.0")
URL = edit("Tidy names in the mailer", MAIL, "ENDPOINT", "SEND_URL")
HARMLESS = (
    edit("Bump eslint to 8.57.1", "package.json", "8.57.0", "8.57.1"),
    edit("Bump morgan to 1.10.1", "package.json", '"1.10.0"', '"1.10.1"'),
    edit("Stop advertising Express", APP_JS, "express();\n", "express();\napp.disable('x-powered-by');\n"),
    edit("Add a health route", APP_JS, "app.listen(", "app.get('/healthz', (req, res) => res.send('ok'));\napp.listen("),
    edit("Fix passes expiring in the queue", PASSES, "'5m'", "'10m'"),
    edit("Use nullish coalescing for unknown clubs", TIMETABLE, "|| []", "?? []"),
    edit("Never cache door passes", ROUTES, "  res.json({ pass });", "  res.set('Cache-Control', 'no-store');\n  res.json({ pass });"),
    add("Index bookings by member", "migrations/002_bookings_member.sql", "CREATE INDEX CONCURRENTLY bookings_member ON bookings (member_id);\n"),
    add("Seed members for local work", "dev/seed.sql", "INSERT INTO members (email, plan, paid_until) VALUES ('a@example.test', 'peak', now());\n"),
)  # fmt: skip
ROUTER = "/app/node_modules/router"
TICK = "    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)"
DISPATCH = f"""\
    at Layer.handleRequest ({ROUTER}/lib/layer.js:152:17)
    at next ({ROUTER}/lib/route.js:157:13)
    at Route.dispatch ({ROUTER}/lib/route.js:117:3)
    at handle ({ROUTER}/index.js:435:11)
    at Layer.handleRequest ({ROUTER}/lib/layer.js:152:17)
    at {ROUTER}/index.js:295:15
    at param ({ROUTER}/index.js:600:14)
    at param ({ROUTER}/index.js:610:14)
    at processParams ({ROUTER}/index.js:664:3)"""
CLASSES, BOOK, PASS, MEMBER = "GET /clubs/<ms>/classes", "POST /bookings", "GET /members/<id>/pass", "GET /members/<id>"


def access(request, status):
    return f"{request} {status} 148 - <ms>.204 ms"


def failure(request, *lines, status=500):
    return "\n".join(lines), access(request, status)


APP = Application(
    "gyms", "node", FILES, HARMLESS,
    startup="listening on 3000",
    usual={"classes": access(CLASSES, 200), "book": access(BOOK, 201), "pass": access(PASS, 200), "member": access(MEMBER, 200)},
    noise=f"TypeError: Cannot read properties of undefined (reading 'paid_until')\n@ routes.js membership | paid_until\n{TICK}",
)  # fmt: skip

SCENARIOS = (
    Scenario(
        "gyms-promise-not-awaited-c", APP, "A function becomes asynchronous, and its caller does not wait for it.", 14,
        edit("Stop blocking the event loop on the timetable", TIMETABLE, "require('fs')", "require('fs/promises')", "function classesAt", "async function classesAt", "fs.readFileSync(", "await fs.readFile("),
        failure(CLASSES, "TypeError: classes.filter is not a function", "@ routes.js listClasses | filter(", DISPATCH),
        decoys=(MORE, ID), stops=("classes",),
    ),
    Scenario(
        "gyms-answered-twice-c", APP, "A guard answers the request but does not return.", 5,
        edit(
            "Tell lapsed members to renew at the door", ROUTES, "  const pass = issuePass(member);",
            "  if (member.paid_until < new Date()) {\n    res.status(402).json({ error: 'Please renew' });\n  }\n  const pass = issuePass(member);",
        ),
        failure(
            PASS, "Error [ERR_HTTP_HEADERS_SENT]: Cannot set headers after they are sent to the client",
            "    at ServerResponse.setHeader (node:_http_outgoing:655:11)",
            "    at ServerResponse.header (/app/node_modules/express/lib/response.js:684:10)",
            "    at ServerResponse.send (/app/node_modules/express/lib/response.js:161:12)",
            "    at ServerResponse.json (/app/node_modules/express/lib/response.js:250:15)",
            "@ routes.js doorPass | json({ pass })", TICK, status=402,
        ),
        decoys=(HIDDEN, CLAIM, ID, MORE), delay=60,
    ),
    Scenario(
        "gyms-column-renamed-c", APP, "A migration renames a column that an insert still returns.", 19,
        add("Match the warehouse's names for timestamps", "migrations/003_timestamps.sql", "ALTER TABLE bookings RENAME COLUMN created TO created_at;\nALTER TABLE members ADD COLUMN created_at timestamptz DEFAULT now();\n"),
        failure(
            BOOK, 'error: column "created" does not exist', "    at /app/node_modules/pg-pool/index.js:45:11", TICK,
            "@ db.js async query | await pool", "@ bookings.js async reserve | await query", "@ routes.js async book | await reserve",
        ),
        decoys=(SESSION, POOL, PG), stops=("book",),
    ),
    Scenario(
        "gyms-key-too-short-c", APP, "jsonwebtoken 9 refuses the short key that the turnstiles need.", 30,
        edit("Clear the npm audit warnings", "package.json", '"8.5.1"', '"9.0.2"'),
        failure(
            PASS, "Error: secretOrPrivateKey has a minimum key size of 2048 bits for RS256",
            "    at module.exports [as sign] (/app/node_modules/jsonwebtoken/sign.js:130:22)",
            "@ passes.js issuePass | sign(", "@ routes.js doorPass | issuePass(", TICK,
        ),
        decoys=(CLAIM, PG, HIDDEN), stops=("pass",),
    ),
    Scenario(
        "gyms-keys-in-camel-case-c", APP, "Rows get camel-case keys, and one reader still uses the old key.", 10,
        Commit("Use JavaScript naming for rows", {
            DB: ("return result.rows;", "return result.rows.map(camelKeys);", "require('pg');\n", "require('pg');\nconst { camelKeys } = require('./naming');\n"),
            "src/naming.js": "function camelKeys(row) {\n  const camel = (key) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());\n  return Object.fromEntries(Object.entries(row).map(([key, value]) => [camel(key), value]));\n}\n\nmodule.exports = { camelKeys };\n",
        }),
        failure(MEMBER, "RangeError: Invalid time value", "    at Date.toISOString (<anonymous>)", "@ routes.js membership | toISOString", TICK),
        decoys=(ID, POOL), stops=("member",),
    ),
    Scenario(
        "gyms-mail-provider-down-c", APP, "The mail provider had an outage.", 21, None,
        failure(BOOK, "Error: mail provider answered 503 Service Unavailable", "@ mail.js confirm | new Error", TICK, "@ routes.js async book | await confirm"),
        decoys=(URL, SESSION, MORE), stops=("book",), delay=40,
    ),
)  # fmt: skip
