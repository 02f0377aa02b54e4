"""Everything that a pack is written against. Built-in packs use the same contracts as anyone's."""

from rootcall.core.diagnosis import Change, Citation, Fact, Finding, Severity
from rootcall.core.errors import BackendError, InputError
from rootcall.core.evidence import Evidence, Status
from rootcall.core.metrics import Kind
from rootcall.core.records import LogLine, Logs, Span, Spans
from rootcall.core.series import SeriesTable
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.telemetry import AlertSeries, Metric, Telemetry
from rootcall.core.times import Window
from rootcall.core.units import Unit
from rootcall.plugin.pack import ActionSchema, Feed, Pack, Reader, Scope
from rootcall.plugin.tool import Policy, Result, Tool, tool

__all__ = [
    "ActionSchema",
    "AlertSeries",
    "BackendError",
    "Change",
    "Citation",
    "Evidence",
    "Fact",
    "Feed",
    "Finding",
    "InputError",
    "Kind",
    "LogLine",
    "Logs",
    "Metric",
    "Pack",
    "Policy",
    "Reader",
    "Result",
    "Scope",
    "SeriesTable",
    "Severity",
    "Signal",
    "SignalKind",
    "Span",
    "Spans",
    "Status",
    "Subject",
    "Telemetry",
    "Tool",
    "Unit",
    "Window",
    "tool",
]
