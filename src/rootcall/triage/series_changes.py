"""The changes that a series shows by stepping, such as a Deployment's generation or the time of the last reload."""

from collections.abc import Iterator

import numpy as np

from rootcall.core.diagnosis import Change, ChangeKind, Citation, Fact
from rootcall.core.series import Floats
from rootcall.core.signal import Subject

MOST_STEPS = 5  # of one series, the latest


def series_changes(subject: Subject, name: str, times: Floats, values: Floats, citation: Citation) -> Iterator[Change]:
    present = np.flatnonzero(np.isfinite(values))
    for step in np.flatnonzero(np.diff(values[present]))[-MOST_STEPS:]:
        old, new = (f"{value:.12g}" for value in values[present[step : step + 2]])
        text = f"{subject.name} went from {name} {old} to {new}."
        known: dict[str, str] = {}
        if "reload" in name.lower():
            text, known = f"{subject.name} reloaded its configuration.", {"kind": ChangeKind.CONFIG}
        elif name.lower().endswith(("version", "revision")):
            known = {"kind": ChangeKind.DEPLOY, "version": new, "previous_version": old}
        fact = Fact(text=text, citations=(citation,))
        time = float(times[present[step + 1]])
        yield Change.model_validate({"subject": subject, "time": time, "observation": fact, "inferred": True} | known)
