import subprocess
import sys
from pathlib import Path

from lab.servers import free_port


def test_a_port_that_one_process_was_given_and_has_not_bound_is_given_to_no_other():
    code = f"from lab.servers import free_port; print(free_port([{free_port()}] * 999 + [0]))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], text=True) == "0\n"
