"""Runs `rootcall` in a process of its own.

The process is forked from one that has imported the heavy libraries already, which saves a second or two each time.
Tests of what starting imports, and of signals, start Python themselves.
"""

import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

PRELOADED = ["pytest", "rich.console", "rootcall.cli", "rootcall.app.api", "rootcall.agent.completions"]
PATIENCE = 120  # seconds

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(PRELOADED)


def _main(arguments, environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        with (folder / name).open("rb" if number == 0 else "wb") as file:
            os.dup2(file.fileno(), number)
        setattr(sys, name, open(number, "w" if number else "r", encoding="utf-8", closefd=False))  # noqa: SIM115
    sys.argv = ["rootcall", *arguments]
    from rootcall.cli import main

    main()


class Command:
    def __call__(self, *arguments, stdin="", code=0):
        with tempfile.TemporaryDirectory() as made:
            folder = Path(made)
            (folder / "stdin").write_text(stdin)
            process = _forks.Process(target=_main, args=(list(map(str, arguments)), dict(os.environ), folder))
            process.start()
            process.join(PATIENCE)
            process.kill()
            done = CompletedProcess(
                arguments, process.exitcode, *((folder / name).read_text() for name in ("stdout", "stderr"))
            )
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
