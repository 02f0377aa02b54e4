"""Decides what a caller may do and see. Every entry point of the server checks here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeAlias

from rootcall.cases.runtime import Runtime
from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.errors import InputError
from rootcall.core.evidence import Evidence
from rootcall.core.units import shortened
from rootcall.remedy import decisions
from rootcall.store import CaseRecord

Authoriser: TypeAlias = Callable[[Caller, str, str | None], bool]
"""Is given the caller, the action and the namespace, if the action has one. Anything but True refuses."""

LEAST_ROLE = {
    "case.list": AccessRole.VIEWER,
    "case.read": AccessRole.VIEWER,
    "case.start": AccessRole.OPERATOR,
    "case.ask": AccessRole.OPERATOR,
    "case.cancel": AccessRole.OPERATOR,
    "case.judge": AccessRole.OPERATOR,
    "case.redeliver": AccessRole.OPERATOR,
    "change.list": AccessRole.VIEWER,
    "change.record": AccessRole.OPERATOR,
    "tool.call": AccessRole.OPERATOR,
    "external.respond": AccessRole.OPERATOR,
    "watch.read": AccessRole.VIEWER,
    "watch.run": AccessRole.OPERATOR,
    "system.read": AccessRole.VIEWER,
    "system.check": AccessRole.OPERATOR,
    "call.decide": AccessRole.APPROVER,
    "proposal.decide": AccessRole.APPROVER,
    "proposal.renew": AccessRole.OPERATOR,
    "proposal.preview": AccessRole.OPERATOR,
    "actions.halt": AccessRole.OPERATOR,
    "actions.allow": AccessRole.ADMIN,
    "audit.read": AccessRole.ADMIN,
    "token.manage": AccessRole.ADMIN,
}
# These reach across every namespace.
UNCONFINED = (
    "external.respond",
    "watch.read",
    "watch.run",
    "system.read",
    "system.check",
    "actions.halt",
    "actions.allow",
    "audit.read",
    "token.manage",
)

log = logging.getLogger(__name__)


class AbsentError(InputError):
    """There is no such thing, or none that this caller may know of."""


class UnknownTokenError(AbsentError, RefusedError):
    """A proposal's token is unknown. Sources treat this as a refusal, and the API as not found."""


class ForbiddenError(RefusedError):
    def __init__(self, reason: str, who: str, action: str) -> None:
        super().__init__(reason)
        self.who, self.action = who, action


@dataclass(frozen=True)
class AccessControl:
    runtime: Runtime
    authoriser: Authoriser | None = None

    def permit(self, caller: Caller, action: str, namespace: str | None = None, case: str | None = None) -> None:
        """Refuse what the caller may not do, and audit that. This blocks."""
        try:
            self.check(caller, action, namespace)
        except ForbiddenError as error:
            self.audit(error, case)
            raise

    async def require(self, caller: Caller, action: str, namespace: str | None = None) -> None:
        """Like `permit`, for async code."""
        if refusal := self.refusal(caller, action, namespace):
            async with self.auditing():
                raise ForbiddenError(refusal, caller.name, action)

    def check(self, caller: Caller, action: str, namespace: str | None = None) -> None:
        """Like `permit`, but whoever calls it audits the refusal."""
        if refusal := self.refusal(caller, action, namespace):
            raise ForbiddenError(refusal, caller.name, action)

    @asynccontextmanager
    async def auditing(self) -> AsyncIterator[None]:
        try:
            yield
        except ForbiddenError as error:
            await asyncio.to_thread(self.audit, error)
            raise

    def audit(self, error: ForbiddenError, case: str | None = None) -> None:
        self.runtime.store.audit.add(error.who, "access.refused", case, attempted=error.action, reason=str(error))

    def refusal(self, caller: Caller, action: str, namespace: str | None = None) -> str | None:
        if not caller.role.covers(LEAST_ROLE[action]):
            return f"{caller.name} has the role {caller.role}, and {action} takes {LEAST_ROLE[action]}"
        if caller.namespaces is not None and (action in UNCONFINED or (namespace and not caller.sees(namespace))):
            return f"{caller.name} is confined to {', '.join(caller.namespaces)}"
        try:
            allowed = self.authoriser is None or self.authoriser(caller, action, namespace) is True
        except Exception:
            log.exception("the authoriser raised, so %s is refused", action)
            allowed = False
        return None if allowed else f"the authoriser does not let {caller.name} do {action}"

    def case(self, caller: Caller, case: str, action: str = "case.read") -> CaseRecord:
        record = self.runtime.store.find(case)
        if record and not caller.sees(record.namespace):
            record = None
        self.permit(caller, action, record.namespace if record else None, record.id if record else None)
        if record is None:
            raise AbsentError(f"there is no case {shortened(case, 40)!r}")
        return record

    def proposal(self, caller: Caller, token: str, action: str) -> None:
        self.permit(caller, action)
        try:
            entry = decisions.find(self.runtime.store, token, caller)
        except RefusedError as error:
            self.runtime.store.audit.add(caller.name, "access.refused", attempted=action, reason=str(error))
            raise UnknownTokenError("the token is unknown: no proposal that you can see has it") from None
        self.permit(caller, action, self.runtime.store.case(entry.proposal.case).namespace, entry.proposal.case)

    def sees_all_of(self, caller: Caller, record: CaseRecord) -> bool:
        """Return whether a caller may see all of a case's evidence. An unconfined case may have read any namespace."""
        confinement = record.terms.confinement
        return caller.namespaces is None or (confinement is not None and all(map(caller.sees, confinement)))

    def require_all_of(self, caller: Caller, record: CaseRecord) -> None:
        if not self.sees_all_of(caller, record):
            raise RefusedError(f"case {record.id} may hold evidence from namespaces that {caller.name} cannot see")

    def sees(self, caller: Caller, record: CaseRecord, evidence: Evidence) -> bool:
        if self.sees_all_of(caller, record):
            return True
        # A case's built-in tools are not in this toolbox, so their results are hidden: they read its other evidence.
        tool = self.runtime.toolbox.tools.get(evidence.tool)
        try:
            bound = tool.bind(evidence.arguments, record.window) if tool else {}
        except InputError:
            return False
        return bool(tool and tool.confined and tool.confined(bound, caller.namespaces or ()))
