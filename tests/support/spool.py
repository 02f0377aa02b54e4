"""A real fault for tests of the whole path: the example plugin's spool is paused, and its action resumes it."""

from tests.support.plugins import EXAMPLES

QUICK = {"wait": 0, "interval": 0.05, "samples": 2}
AUTO = {"spool.resume": {"mode": "auto", "names": "*", "cooldown": 0}}
WATCHER = """
from pathlib import Path

from rootcall.plugin import Gauge, Pack, Reading, Skill, Subject


def load(settings):
    async def snapshot():
        return [Reading("paused", float((Path(settings["path"]) / "paused").exists()))]

    gauges = [Gauge("paused", critical=0.5, cause="queue_paused")]
    skill = Skill(name="pauses", subject=Subject(kind="Queue", name="spool"), snapshot=snapshot, gauges=gauges)
    return Pack(name="pauses", skills=[skill])
"""


class Spool:
    def __init__(self, folder):
        self.folder, self._plugin = folder / "spool", folder / "pauses.py"
        self.folder.mkdir()
        self._plugin.write_text(WATCHER)
        (self.folder / "a.job").touch()
        self.pause()

    def pause(self):
        (self.folder / "paused").touch()

    @property
    def is_paused(self):
        return (self.folder / "paused").exists()

    def config(self, remedy=None, **more):
        path = {"path": str(self.folder)}
        return {
            "plugins": [str(EXAMPLES / "spool.py"), str(self._plugin)],
            "packs": {"spool": path, "pauses": path},
            "remedy": {"verify": QUICK} | (remedy or {}),
            "watch": {"interval": 0.2, "gather": 0.2, "streak": 1},
            "knowledge": {"memory": False},
            **more,
        }
