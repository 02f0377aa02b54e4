"""`packs.beam` in the configuration."""

import os
import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from rootcall.plugin import InputError
from rootcall.sdk.files import read_file
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import decoded
from rootcall.sdk.times import Duration

EPMD_PORT = 4369
_NODE = re.compile(r"[\w.-]{1,128}@[\w.:-]{1,126}")


class Settings(Strict):
    node: str
    """The node's full name, such as `app@127.0.0.1`. Its host must resolve from where rootcall runs."""
    cookie: str | None = Field(None, repr=False)
    """The node's Erlang cookie. Give either this or `cookie_file`."""
    cookie_file: Path | None = None
    """A file that holds the cookie, such as `~/.erlang.cookie` or a release's `releases/COOKIE`."""
    port: int | None = Field(None, gt=0, lt=2**16)
    """The node's distribution port, for one without epmd or behind a forwarded port. By default epmd is asked."""
    timeout: Duration = Field(20.0, gt=0)
    """How long one read of the node may take, connecting included."""
    max_processes: int = Field(100_000, ge=100)
    """The most processes to inspect. With more, an even sample and every registered process are inspected."""

    @field_validator("node")
    @classmethod
    def _named(cls, node: str) -> str:
        node = node.strip().removeprefix(":").strip("'\"")  # as Erlang and Elixir print it
        if not _NODE.fullmatch(node):
            raise ValueError("must be a node's full name, like app@127.0.0.1")
        return node

    @model_validator(mode="after")
    def _one_cookie(self) -> Self:
        if bool(self.cookie) == bool(self.cookie_file):
            raise ValueError("must have either 'cookie' or 'cookie_file', such as ~/.erlang.cookie")
        return self

    @property
    def host(self) -> str:
        return self.node.partition("@")[2]

    def secret(self) -> str:
        cookie = (decoded(read_file(self.cookie_file.expanduser(), 4096)) if self.cookie_file else self.cookie) or ""
        if not re.fullmatch(r"[\x20-\xff]{1,255}", cookie := cookie.strip()):
            raise InputError("packs.beam: the cookie must be one line of at most 255 Latin-1 characters")
        return cookie


def epmd_port() -> int:
    given = os.environ.get("ERL_EPMD_PORT", "").strip() or str(EPMD_PORT)
    if not re.fullmatch(r"[0-9]{1,5}", given) or not 0 < int(given) < 2**16:
        raise InputError("ERL_EPMD_PORT must be a port number, like 4369")
    return int(given)
