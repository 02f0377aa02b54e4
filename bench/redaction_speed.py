"""Shows that redaction is linear on hostile text, and what it costs on ordinary logs.

`python bench/redaction_speed.py [CHECKOUT]` also compares it, in the same run, with another checkout's.
"""

import gzip
import json
import os
import random
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from rootcall.gateway import RedactionSettings, Redactor
from rootcall.plugin import LogLine, Logs

RECORDINGS = Path(__file__).parents[1] / "tests" / "recordings"
LINES, CHARACTERS, ROUNDS = 10_000, 20_000, 3

# Each is repeated to fill the text. They open what is never closed, or come as near to a secret as they can.
HOSTILE = (
    *("password=", 'password="', "password: ", "token: a ", "token ", "token=1,", "key=aB1", "secret:\n ", "a_key "),
    *("password:\n", " password: |\n", "<password>", "<password> a", "token=['a',", "cookie: a=", "auth=a;", "pass"),
    *("\\", '\\"', "%25", "%2540", "\\\\u0022token", "://a:", "://a:b/@", "a:b@", "a@", "eyJ", "eyJaaaaaa-", "sk-"),
    *("Bearer ", "mysql ", "curl -u ", "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----\nA", "$2b$", "A"),
    *("(password) values (", "(a,", "kind: Secret\ndata:\n ", '"kind":"Secret","data":{"', '"value":"', " ", "\n"),
    *("--password\n", "name: token\n", "identified by ", "set password for ", "echo password-stdin ", "AUTH "),
    *(
        "\x1b[1m",
        "token:{",
        "token:{a",
        "- value: ",
        "- value: a\n",
        "a:@(",
        "a/a@//",
        "token=a1 -> ",
        ".auth('a",
        "setuser >",
    ),
)


def ordinary(chance):
    request, number = f"{chance.getrandbits(128):032x}", chance.randrange(10**6)
    fields = {"level": "info", "msg": "served", "path": f"/orders/{number}", "request_id": request, "took_ms": 31}
    access = f'10.0.0.{number % 255} - - "GET /cart?item={number}&q=red%20hat HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11)"'
    return {
        "plain text": f"INFO order {number} served in {number % 40}ms",
        "logfmt": " ".join(f"{name}={value}" for name, value in fields.items()),
        "JSON": json.dumps(fields),
        "access log": access,
        "near secrets": f"INFO auth: cache key=user:{number} status code=200, token refreshed for bob@shop.example",
    }


def recorded():
    """Return the lines of the real servers' logs that the lab recorded."""
    rows = []
    for path in sorted(RECORDINGS.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name in (name for name in archive.namelist() if name.endswith(".log.gz")):
                lines = gzip.decompress(archive.read(name)).decode(errors="replace").splitlines()
                rows += (LogLine(0.0, name, line) for line in lines)
    return Logs(rows)


def seconds_for(data):
    redactor, began = Redactor(b"key", RedactionSettings()), time.process_time()
    redactor.data(data)
    return time.process_time() - began


def microseconds_a_line():
    chance = random.Random(0)
    lines = [ordinary(chance) for _ in range(LINES)]
    logs = {name: Logs([LogLine(0.0, f"svc{n % 8}", line[name]) for n, line in enumerate(lines)]) for name in lines[0]}
    logs["the lab's recordings"] = recorded()
    return {name: min(seconds_for(log) for _ in range(ROUNDS)) / len(log) * 1e6 for name, log in logs.items()}


def of_checkout(folder):
    environment = os.environ | {"PYTHONPATH": str(Path(folder) / "src")}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--json"], env=environment))


def growth(piece):
    """Return the seconds for a text and for ten times as much, as one text and as records, whichever grows more."""
    texts = [piece * (size // len(piece)) for size in (CHARACTERS, 10 * CHARACTERS)]
    forms = [texts]
    if "\n" in piece:
        forms.append([Logs([LogLine(0.0, "svc", line) for line in text.split("\n")]) for text in texts])
    times = [[min(seconds_for(data) for _ in range(ROUNDS)) for data in form] for form in forms]
    return max(times, key=lambda pair: pair[1] / pair[0])


def main():
    if sys.argv[1:] == ["--json"]:
        print(json.dumps(microseconds_a_line()))
        return
    ours, theirs = microseconds_a_line(), sys.argv[1:] and of_checkout(sys.argv[1])
    for name, taken in ours.items():
        print(f"{name}: {taken:.1f} µs a line" + (f", {taken / theirs[name]:.2f} of the other's" if theirs else ""))
    times = {piece: growth(piece) for piece in HOSTILE}
    print(f"Of {len(times)} hostile texts, at {CHARACTERS:,} characters and at ten times that:")
    for heading, key in (("grow most", lambda pair: pair[1] / pair[0]), ("are slowest", lambda pair: pair[1])):
        for piece, (small, large) in sorted(times.items(), key=lambda item: -key(item[1]))[:3]:
            print(f"  {heading}: {piece!r} {small * 1e3:.1f} ms, {large * 1e3:.1f} ms, {large / small:.1f}x")


if __name__ == "__main__":
    main()
