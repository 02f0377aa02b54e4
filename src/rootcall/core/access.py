"""Who is asking, and how much they may do."""

from enum import StrEnum

from rootcall.core.errors import RootcallError
from rootcall.core.values import Frozen


class RefusedError(RootcallError):
    """The request was understood and is not allowed. The message says why."""


class AccessRole(StrEnum):
    """Each role may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"
    ADMIN = "admin"

    def covers(self, other: "AccessRole") -> bool:
        return _RANKS[self] >= _RANKS[other]


_RANKS = {role: rank for rank, role in enumerate(AccessRole)}


class Caller(Frozen):
    name: str
    role: AccessRole
    namespaces: tuple[str, ...] | None = None
    """The only namespaces that the caller may see or touch; None for all."""
    groups: tuple[str, ...] = ()

    def sees(self, namespace: str | None) -> bool:
        """Return whether the caller may see a namespace. A confined caller cannot see what has no namespace."""
        return self.namespaces is None or namespace in self.namespaces

    def require(self, role: AccessRole, to: str) -> None:
        if not self.role.covers(role):
            raise RefusedError(f"{self.name} has the role {self.role}, and it takes {role} to {to}")
