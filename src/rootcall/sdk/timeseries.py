"""The change detector's measures, for a pack that must choose among series or judge one."""

from rootcall.timeseries.episodes import FEWEST_HELD, GOING_ON, episodes, hold_samples
from rootcall.timeseries.movements import most_notable, movements

__all__ = ["FEWEST_HELD", "GOING_ON", "episodes", "hold_samples", "most_notable", "movements"]
