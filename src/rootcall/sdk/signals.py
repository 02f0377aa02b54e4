"""Making signals from alerts and words, and telling what a set of labels is about."""

from rootcall.core.alerts import signal_for, split_by_time
from rootcall.core.entities import same_entity
from rootcall.core.mentions import described
from rootcall.core.signal import (
    ALWAYS_FIRING,
    EXPORTER,
    PARTY_LABELS,
    POD_SUFFIX,
    alert_details,
    host_of,
    is_loopback,
    is_noise,
    is_own_alert,
    name_of,
    pinned_labels,
    subject_of,
    workload_of,
)

__all__ = [
    "ALWAYS_FIRING",
    "EXPORTER",
    "PARTY_LABELS",
    "POD_SUFFIX",
    "alert_details",
    "described",
    "host_of",
    "is_loopback",
    "is_noise",
    "is_own_alert",
    "name_of",
    "pinned_labels",
    "same_entity",
    "signal_for",
    "split_by_time",
    "subject_of",
    "workload_of",
]
