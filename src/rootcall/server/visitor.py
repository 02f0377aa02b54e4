"""What the reader of a page may do and open, so that the page offers nothing that would be refused."""

from rootcall.app.health import Health
from rootcall.app.service import Service
from rootcall.core.access import Caller, RefusedError
from rootcall.core.remedy import Proposal
from rootcall.remedy import approval, decisions
from rootcall.server.views import ledger_of
from rootcall.store import CaseRecord


class Visitor:
    """Answers for one page. `opens` and `may_handle` read the store, and so block."""

    def __init__(self, service: Service, caller: Caller | None) -> None:
        self._service, self._caller = service, caller
        self._cases: dict[str, CaseRecord | None] = {}
        self._evidence: dict[str, set[str]] = {}

    @property
    def health(self) -> Health | None:
        """The server's connections, if the visitor may know of them."""
        return self._service.health if self.may("system.read") else None

    @property
    def most_bytes(self) -> int:
        """The largest upload that the server accepts."""
        return self._service.settings.max_body

    def may(self, action: str, namespace: str | None = None) -> bool:
        return self._caller is not None and not self._service.access_control.refusal(self._caller, action, namespace)

    def opens(self, case: str, evidence: str | None = None) -> bool:
        """Return whether a case, or a piece of its evidence, exists and may be read."""
        if self._caller is None or (record := self._readable(self._caller, case)) is None:
            return False
        if evidence is not None and case not in self._evidence:
            self._evidence[case] = {read.id for read in ledger_of(self._service, self._caller, record)}
        return evidence is None or evidence in self._evidence[case]

    def may_handle(self, proposal: Proposal, action: str, namespace: str | None) -> bool:
        """Return whether an action on a proposal is allowed. `namespace` is that of its case."""
        is_allowed = self.may(action) and self.may(action, namespace)
        if self._caller is None or not (is_allowed and approval.visible(proposal, self._caller)):
            return False
        if action == "proposal.decide":
            entry = decisions.find(self._service.store, proposal.token)
            try:
                approval.require_approver(entry, self._caller, self._service.runtime.remedies.settings)
            except RefusedError:
                return False
        return True

    def _readable(self, caller: Caller, case: str) -> CaseRecord | None:
        if case not in self._cases:
            record = self._service.store.find(case)
            seen = record and caller.sees(record.namespace) and self.may("case.read", record.namespace)
            self._cases[case] = record if seen else None
        return self._cases[case]
