"""The contracts that a pack fills, and the types that cross them.

The names in `__all__` are public, and the submodules are not. What packs share beyond the contracts is in
`rootcall.sdk`. Built-in packs import only from these two, as anyone's does.
"""

from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.alerts import Alert, AlertGroup
from rootcall.core.diagnosis import ActionCall, Change, ChangeKind, Citation, Fact, Figures, Finding, Role, Severity
from rootcall.core.entities import Edge, Entity, Relation
from rootcall.core.errors import BackendError, InputError
from rootcall.core.evidence import Evidence, Status
from rootcall.core.metrics import Kind
from rootcall.core.records import LogLine, Logs, Span, Spans
from rootcall.core.redaction import redacted
from rootcall.core.remedy import FileEdit, Plan, Progress, Stage
from rootcall.core.report import Answer, Report
from rootcall.core.series import SeriesTable
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.telemetry import AlertSeries, Metric, Need, Telemetry, Want
from rootcall.core.times import Window
from rootcall.core.units import Unit
from rootcall.plugin.action import (
    Action,
    ActionSchema,
    DeferredAction,
    FieldChange,
    GitSource,
    Handover,
    ManagedError,
    Order,
    Sample,
)
from rootcall.plugin.check import Check
from rootcall.plugin.destination import Delivery, DeliveryError, Destination, News
from rootcall.plugin.feed import Feed, FollowUp, Reader, Scope
from rootcall.plugin.library import Library, Page
from rootcall.plugin.pack import Pack
from rootcall.plugin.skill import Gauge, Reading, Skill
from rootcall.plugin.source import Inbox, Response, Source, Webhook
from rootcall.plugin.tool import Policy, Result, Tool, tool

__all__ = [
    "AccessRole",
    "Action",
    "ActionCall",
    "ActionSchema",
    "Alert",
    "AlertGroup",
    "AlertSeries",
    "Answer",
    "BackendError",
    "Caller",
    "Change",
    "ChangeKind",
    "Check",
    "Citation",
    "DeferredAction",
    "Delivery",
    "DeliveryError",
    "Destination",
    "Edge",
    "Entity",
    "Evidence",
    "Fact",
    "Feed",
    "FieldChange",
    "Figures",
    "FileEdit",
    "Finding",
    "FollowUp",
    "Gauge",
    "GitSource",
    "Handover",
    "Inbox",
    "InputError",
    "Kind",
    "Library",
    "LogLine",
    "Logs",
    "ManagedError",
    "Metric",
    "Need",
    "News",
    "Order",
    "Pack",
    "Page",
    "Plan",
    "Policy",
    "Progress",
    "Reader",
    "Reading",
    "RefusedError",
    "Relation",
    "Report",
    "Response",
    "Result",
    "Role",
    "Sample",
    "Scope",
    "SeriesTable",
    "Severity",
    "Signal",
    "SignalKind",
    "Skill",
    "Source",
    "Span",
    "Spans",
    "Stage",
    "Status",
    "Subject",
    "Telemetry",
    "Tool",
    "Unit",
    "Want",
    "Webhook",
    "Window",
    "redacted",
    "tool",
]
