"""The one way to read: every tool call is checked, bounded, redacted, digested and recorded here."""

from rootcall.gateway.gateway import Approver, Gateway, GatewaySettings, Toolbox
from rootcall.gateway.ledger import Ledger, Listener
from rootcall.gateway.redaction import RedactionSettings, Redactor

__all__ = ["Approver", "Gateway", "GatewaySettings", "Ledger", "Listener", "RedactionSettings", "Redactor", "Toolbox"]
