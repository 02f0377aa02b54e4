"""What an instance's serial console says of its present boot."""

import re
from typing import NamedTuple

RECENT_LINES = 40  # lines; a console has no dates, so only trouble near its end is taken to be current

_ESCAPE = re.compile(r"\x1b\[[0-9;?=]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
_BOOTING = re.compile(r"Linux version \d|SeaBIOS \(version|UEFI firmware|Booting from Hard Disk")
_BOOTED = re.compile(r" login: ?|Startup finished in|Finished running startup scripts|Reached target .*Multi-User")


class Symptom(NamedTuple):
    pattern: re.Pattern[str]
    cause: str
    fatal: bool
    """Whether the machine does nothing more."""


# The first that matches wins: a panic for want of a root disk comes back after every reset.
_SYMPTOMS = (
    Symptom(
        re.compile(r"Unable to mount root fs|You are in emergency mode|No bootable device|grub rescue>|\(initramfs\)"),
        "boot_failure",
        True,
    ),
    Symptom(re.compile(r"Kernel panic - not syncing"), "kernel_hang", True),
    Symptom(re.compile(r"soft lockup - CPU|rcu_\w+ (?:self-)?detected stall"), "kernel_hang", False),
    Symptom(re.compile(r"No space left on device|Remounting filesystem read-only"), "disk_pressure", False),
    Symptom(re.compile(r"[Oo]ut of memory: Kill"), "memory_pressure", False),
    Symptom(re.compile(r"startup-script.*(?:exit status [1-9]|failed with error)"), "boot_failure", False),
)


def lines_of(contents: str) -> list[str]:
    return [line for raw in contents.splitlines() if (line := _ESCAPE.sub("", raw).rstrip())]


def trouble(lines: list[str]) -> tuple[Symptom, str] | None:
    """Return the most serious symptom since the last boot began, and the line that shows it."""
    recent = _this_boot(lines)[-RECENT_LINES:]
    return next(
        ((symptom, line) for symptom in _SYMPTOMS for line in reversed(recent) if symptom.pattern.search(line)), None
    )


def booted(lines: list[str]) -> bool:
    """Whether these lines show a boot from its beginning to its end."""
    return any(map(_BOOTING.search, lines)) and any(map(_BOOTED.search, _this_boot(lines)))


def _this_boot(lines: list[str]) -> list[str]:
    return lines[max((place for place, line in enumerate(lines) if _BOOTING.search(line)), default=0) :]
