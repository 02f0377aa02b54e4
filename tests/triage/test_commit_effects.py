"""What an edit does to a program, and which way it moves a number."""

import random
from difflib import unified_diff

import pytest

from rootcall.core.diffs import FileDiff, Revision, parse_hunks
from rootcall.triage.commits.amounts import amounts_in, seconds_in
from rootcall.triage.commits.edits import Effect, blocks_of
from rootcall.triage.commits.effects import judged
from tests.triage.commit_apps import GO, JAVA, NODE, PYTHON


def edits_of(path, old, new):
    diff = unified_diff(old.split("\n"), new.split("\n"), lineterm="")
    file = FileDiff(path=path, old_path=path, hunks=parse_hunks(diff))
    return judged(blocks_of(Revision(id="1"), file))


CASES = {
    Effect.KEEPS: [
        ("A.java", "  Instant at = Instant.parse(text);", "  var at = Instant.parse(text);"),
        ("A.java", "  int n = size(a);", "  final int n = size(a);"),
        ("A.java", "  save(round(net));", "  long gross = round(net);\n  save(gross);"),
        ("a.go", "\thits[key]++", "\thits[key] += 1"),
        ("a.go", '\tsend("POST", 404)', "\tsend(http.MethodPost, http.StatusNotFound)"),
        ("a.js", "  let rows = load(id);", "  const rows = load(id);"),
        ("a.js", "x\n  get(`c:${id}`);", "const key = (id) => `c:${id}`;\nx\n  get(key(id));"),
        ("a.py", "x\n  if total >= 50:", "FREE_FROM = 50\nx\n  if total >= FREE_FROM:"),
        ("a.py", "  rows = load(a)\n  return rows", "  return load(a)"),
        ("a.py", "  r = load(a)\n  show(r.id)", "  row = load(a)\n  show(row.id)"),
        ("a.py", "  rows = load(a)", "  rows: list[Row] = load(a)"),
    ],
    Effect.OBSERVES: [
        ("a.py", "  x", '  log.info("loaded %s", cart)\n  x'),
        ("a.py", '  raise Gone("it has expired")', '  raise Gone("this upload expired")'),
        ("a.go", "\tx", '\tw.Header().Set("Retry-After", "5")\n\tx'),
    ],
    Effect.TUNES: [
        ("A.java", "  poll(Duration.ofMillis(500));", "  poll(Duration.ofSeconds(1));"),
        ("Dockerfile", "FROM node:20.11.0-slim", "FROM node:20.11.1-slim"),
        ("a.py", "SIZE = (320, 320)", "SIZE = (480, 480)"),
    ],
    Effect.GUARDS: [
        ("a.js", "  use(cart.items);", "  use(cart?.items);"),
        ("a.js", "  get(`/p/${sku}`);", "  get(`/p/${encodeURIComponent(sku)}`);"),
        ("a.py", "  x", "  if not items:\n    return []\n  x"),
        ("migrations/2.sql", "", "ALTER TABLE orders ADD COLUMN note text;"),
    ],
    Effect.REWRITES: [
        ("a.py", "  n = 0\n  for a in b:\n    n += a.cents\n  return n", "  return sum(a.cents for a in b)"),
        ("a.js", "  for (const a of b) {\n    out.push(f(a));\n  }", "  out = b.map((a) => f(a));"),
    ],
    Effect.EXTENDS: [
        ("a.py", "  image.save(out)", "  image.save(out, progressive=True)"),
        ("a.js", "  res.json({ id });", "  res.json({ id, price });"),
    ],
    Effect.CHANGES: [
        ("A.java", "  Integer n = size(a);", "  int n = size(a);"),
        ("A.java", "x\n  new Format(P).parse(a);", "static final Format F = new Format(P);\nx\n  F.parse(a);"),
        ("Dockerfile", "FROM node:20.11.0-slim", "FROM node:22.1.0-slim"),
        ("a.go", "\tif len(parts) < 3 {", "\tif len(parts) < 2 {"),
        ("a.go", "\tdefer cancel()", "\tcancel()"),
        ("a.js", "  const a = await load();", "  const a = load();"),
        ("a.js", "  f(parseInt(a));\n  g(parseInt(b));", "  f(Number(a));\n  g(Number(b));"),
        ("a.py", "x\n  if total >= 50:", "FREE_FROM = 5\nx\n  if total >= FREE_FROM:"),
        ("a.py", "  f(a, b)", "  f(b, a)"),
        ("a.py", "  return path", "  return str(path)"),
        ("a.py", "BATCH = 50", "BATCH = 0"),
        ("a.py", "  x", "  if not code:\n    return None\n  x"),
        ("migrations/2.sql", "", "ALTER TABLE orders ADD COLUMN currency text NOT NULL;"),
    ],
}


@pytest.mark.parametrize(
    ("effect", "path", "old", "new"), [(effect, *case) for effect, cases in CASES.items() for case in cases]
)
def test_an_edit_is_judged_by_what_it_does(effect, path, old, new):
    assert max((edit.effect for edit in edits_of(path, old, new)), key=lambda one: one.value) is effect


@pytest.mark.parametrize(
    ("path", "code", "seconds"),
    [
        ("a.go", "Timeout = 2 * time.Second", 2),
        ("a.go", "Timeout: 10,", 1e-8),
        ("a.go", 'Timeout = time.Duration(number("TIMEOUT_MS", 2000))', 2e-6),
        ("a.go", 'Timeout = time.Duration(number("TIMEOUT_MS", 2000)) * time.Millisecond', 2),
        ("A.java", "timeout(Duration.ofMillis(5))", 0.005),
        ("a.js", "timeout: 5 * 1000", 5),
        ("a.js", "timeout: 5", 0.005),
        ("a.py", "timeout=5", 5),
        ("a.yaml", "timeout: 2m", 120),
        ("a.env", "TIMEOUT_MS=30", 0.03),
    ],
)
def test_a_duration_has_its_unit(path, code, seconds):
    assert seconds_in(code, path) == [pytest.approx(seconds)]


@pytest.mark.parametrize(
    ("code", "amount"), [("-Xmx2g", 2**31), ("memory: 512Mi", 2**29), ("max = 1 << 20", 2**20), ("cpu: 250m", 0.25)]
)
def test_a_size_has_its_unit(code, amount):
    assert amounts_in(code) == [amount]


def test_any_damage_to_a_file_is_judged_and_only_its_own_lines_are_edits():
    chance, files = random.Random(1), list((PYTHON | JAVA | GO | NODE).items())
    for _ in range(300):
        path, old = chance.choice(files)
        at, scrap = chance.randrange(len(old)), "".join(chance.choices("\\({[\"'`=$*<1_ a.,\n", k=6))
        new = old[:at] + scrap + old[at + chance.randrange(40) :]
        assert all(edit.code in (new if edit.added else old) for edit in edits_of(path, old, new))
