import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.served import TOKEN


def fuzzed(served, shop, examples):
    server = served(shop | {"server": {"rate": 10_000, "backlog": 20}}, "--no-worker")
    # With no worker nothing ends, so waits are left out, and the stream, which is all wait.
    Path("hooks.py").write_text(
        "import schemathesis\n@schemathesis.hook\ndef before_call(context, case, kwargs):\n"
        "    for part in (case.query, case.body):\n"
        "        if isinstance(part, dict):\n            part.pop('wait', None)\n"
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    Path("schemathesis.toml").write_text(
        'hooks = "hooks.py"\n[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", "503"]\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["-H", f"Authorization: Bearer {TOKEN}", "--seed", "1", "-n", str(examples), "--no-shrink"]
    command += ["--exclude-path-regex", "/events$|/investigate$|/api/chat$", "--suppress-health-check", "all"]
    done = subprocess.run([*command, *["--phases", "fuzzing"] * (examples < 50)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "generated" in done.stdout


def test_schemathesis_finds_no_server_error_and_nothing_undocumented(served, shop, database_url):
    fuzzed(served, shop, 10)


@pytest.mark.soak
def test_nor_does_it_at_length(served, shop, database_url):
    fuzzed(served, shop, 150)
