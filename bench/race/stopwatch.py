"""Runs a command and writes what it cost to a file: `stopwatch.py FILE COMMAND...`.

This is a small process of its own because a child's peak memory starts at its parent's.
"""

import json
import os
import sys
import time

record, *command = sys.argv[1:]
began = time.time()
_, status, used = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(record, "w") as file:  # noqa: PTH123
    json.dump({"began": began, "wall": time.time() - began, "cpu": used.ru_utime + used.ru_stime, "peak": peak}, file)
sys.exit(os.waitstatus_to_exitcode(status))
