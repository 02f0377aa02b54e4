"""What every ticket tracker shares. A pack fills in a `Tracker`, and `pack_of` makes the rest."""

from rootcall.plugin.tickets.intake import signal_of, signals_of, sweep, tracker_named
from rootcall.plugin.tickets.pack import pack_of
from rootcall.plugin.tickets.tracker import (
    LONGEST_TITLE,
    MOST_PAGES,
    Happening,
    Notice,
    Ticket,
    Tracker,
    TrackerSettings,
    path_at,
)

__all__ = [
    "LONGEST_TITLE",
    "MOST_PAGES",
    "Happening",
    "Notice",
    "Ticket",
    "Tracker",
    "TrackerSettings",
    "pack_of",
    "path_at",
    "signal_of",
    "signals_of",
    "sweep",
    "tracker_named",
]
