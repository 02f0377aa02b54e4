"""The one way to read: every tool call is checked, bounded, redacted, digested and recorded here."""

from rootcall.core.redaction.redactor import RedactionSettings, Redactor
from rootcall.gateway.gateway import Approver, Gateway, PausedError
from rootcall.gateway.ledger import Ledger, Listener, StoredLedger
from rootcall.gateway.toolbox import GatewaySettings, Toolbox

__all__ = [
    "Approver",
    "Gateway",
    "GatewaySettings",
    "Ledger",
    "Listener",
    "PausedError",
    "RedactionSettings",
    "Redactor",
    "StoredLedger",
    "Toolbox",
]
