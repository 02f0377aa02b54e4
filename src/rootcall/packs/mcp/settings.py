from fnmatch import fnmatchcase
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from rootcall.sdk.http import Connection
from rootcall.sdk.process import secrets_among
from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.times import Duration


class Trust(Strict):
    read_only: bool | tuple[str, ...] = False
    """The server's tools that may run without approval: `true` for all, or patterns of their names on the server. Every
    other tool needs approval for each call."""
    needs_approval: Names = ()
    """Patterns for tools that need approval even though `read_only` matches them."""
    guidance: str = ""
    """Text that the model is given along with this server's tools, such as when to use them."""

    def only_reads(self, name: str) -> bool:
        """Whether a tool may run without approval. The server's own read-only hints are not trusted."""
        patterns = (("*",) if self.read_only else ()) if isinstance(self.read_only, bool) else self.read_only
        return any(fnmatchcase(name, pattern) for pattern in patterns) and not any(
            fnmatchcase(name, pattern) for pattern in self.needs_approval
        )


class Local(Trust):
    command: str
    """The program to start, for a server that speaks MCP on standard input and output."""
    args: tuple[str, ...] = ()
    """The arguments to start the program with."""
    env: dict[str, str] = Field(default_factory=dict)
    """Environment variables for the program. It inherits only basic ones, such as `PATH` and `HOME`."""
    timeout: Duration = Field(20.0, gt=0)
    """How long one call to the server may take."""
    max_bytes: int = Field(8 * 2**20, gt=0)
    """The largest result to accept, in bytes. A larger one fails the call."""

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
    """The MCP transport. By default `sse` if the URL ends in `/sse`, and otherwise `streamable-http`."""
    max_bytes: int = Field(8 * 2**20, gt=0)
    """The largest result to accept, in bytes. A larger one fails the call."""

    @field_validator("sigv4")
    @classmethod
    def _unsigned(cls, _: object) -> None:
        raise ValueError("must be left out, since MCP requests are not signed")

    @property
    def by_sse(self) -> bool:
        return self.transport == "sse" if self.transport else self.address.endswith("/sse")
