"""Starts `rootcall` in a process that is forked from one which has done the imports, to save seconds each time.

Tests of what starting imports, and of a command's signals, start Python themselves.
"""

import atexit
import multiprocessing
import os
import sys
import threading
from subprocess import TimeoutExpired

PRELOADED = [
    *("pytest", "yaml", "rootcall.agent.completions", "rootcall.app.api", "rootcall.server.running"),
    *(f"rootcall.cli.{name}" for name in ("investigate", "serving", "terminal")),
    *(f"rootcall.packs.{name}" for name in ("alertmanager", "bundle", "kubernetes", "prometheus")),
]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(PRELOADED)


def _main(arguments, environment, streams):
    os.environ.clear()
    os.environ.update(environment)
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        with open(path, "ab" if number else "rb") as file:  # noqa: PTH123
            os.dup2(file.fileno(), number)
        stream = open(number, "w" if number else "r", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.argv = ["rootcall", *arguments]
    from rootcall.cli import main

    main()


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)


class Forked:
    """Has the methods of `subprocess.Popen` that tests use. The three streams are paths."""

    def __init__(self, arguments, environment, stdin, stdout, stderr):
        self.args = ["rootcall", *map(str, arguments)]
        self._process = _forks.Process(target=_main, args=(self.args[1:], dict(environment), (stdin, stdout, stderr)))
        self._process.start()
        self.pid = self._process.pid
        atexit.register(self.kill)  # or the exit would wait for one that a failed test left

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()
