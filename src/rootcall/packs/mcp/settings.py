from fnmatch import fnmatchcase
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from rootcall.core.times import Duration
from rootcall.core.values import Names, Strict
from rootcall.plugin.http import Connection
from rootcall.plugin.process import secrets_among


class Trust(Strict):
    read_only: bool | tuple[str, ...] = False
    """True for every tool, or patterns of the server's own names for them."""
    needs_approval: Names = ()
    """Exceptions to `read_only`."""
    guidance: str = ""

    def only_reads(self, name: str) -> bool:
        """What a server says of its own tools counts for nothing here."""
        patterns = ("*",) * self.read_only if isinstance(self.read_only, bool) else self.read_only
        return any(fnmatchcase(name, one) for one in patterns) and not any(
            fnmatchcase(name, one) for one in self.needs_approval
        )


class Local(Trust):
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    timeout: Duration = Field(20.0, gt=0)
    max_bytes: int = Field(8 * 2**20, gt=0)

    @property
    def secrets(self) -> list[str]:
        return secrets_among(self.env)

    @property
    def address(self) -> str:
        return self.command


class Remote(Trust, Connection):
    credentials_cure: ClassVar[str] = "check the credentials"
    path_cure: ClassVar[str] = "check the URL's path, such as /mcp or /sse, and 'transport'"

    transport: Literal["streamable-http", "sse"] | None = None
    """By default SSE if the URL ends in /sse."""
    max_bytes: int = Field(8 * 2**20, gt=0)

    @field_validator("sigv4")
    @classmethod
    def _unsigned(cls, _: object) -> None:
        raise ValueError("must be left out, since MCP requests are not signed")

    @property
    def by_sse(self) -> bool:
        return self.transport == "sse" if self.transport else self.address.endswith("/sse")
