"""The stacks by name, and where their recordings are kept."""

from pathlib import Path

from lab.stack.bookings import Bookings
from lab.stack.fleet import Fleet
from lab.stack.forum import Forum
from lab.stack.parcels import Parcels
from lab.stack.releases import ReleasesA, ReleasesB, ReleasesC, ReleasesD
from lab.stack.store import Store

STACKS = {kind.__name__.lower(): kind for kind in (Store, Forum, Bookings, Fleet, Parcels)}
RELEASES = {"releases/a": ReleasesA, "releases/b": ReleasesB, "releases/c": ReleasesC, "releases/d": ReleasesD}
RECORDABLE = STACKS | RELEASES
KEPT = Path(__file__).parents[2] / "tests/recordings"
