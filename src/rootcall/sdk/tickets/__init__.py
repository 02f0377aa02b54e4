"""What every ticket tracker shares. A pack fills in a `Tracker`, and `pack_of` makes the rest."""

from rootcall.sdk.tickets.pack import pack_of
from rootcall.sdk.tickets.tracker import MOST_PAGES, Happening, Notice, Ticket, Tracker, TrackerSettings, path_at

__all__ = ["MOST_PAGES", "Happening", "Notice", "Ticket", "Tracker", "TrackerSettings", "pack_of", "path_at"]
