"""Runs `rootcall` in a process of its own."""

import json
import os
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from tests.support.forked import Forked

PATIENCE = 120  # seconds


class Command:
    def __call__(self, *arguments, stdin="", code=0):
        with tempfile.TemporaryDirectory() as made:
            given, *printed = (Path(made, name) for name in ("stdin", "stdout", "stderr"))
            given.write_text(stdin)
            process = Forked(arguments, os.environ, given, *printed)
            try:
                done = CompletedProcess(arguments, process.wait(PATIENCE), *(path.read_text() for path in printed))
            finally:
                process.kill()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, code=2):
        """The one line that a failure prints."""
        done = self(*arguments, code=code)
        (line,) = done.stderr.splitlines()
        assert not done.stdout
        return line
