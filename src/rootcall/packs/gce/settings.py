"""`packs.gce` in the configuration."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rootcall.sdk.http import Connection
from rootcall.sdk.settings import Strict

_WAYS = "'token', 'token_file', 'credentials_file' or 'default_credentials: true'"


def _named(name: str) -> str:
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,62}", name):
        raise ValueError("must be a name of a-z, 0-9 and hyphens")
    return name


Name = Annotated[str, AfterValidator(_named)]
"""Of an instance, a group, a zone or a region. It goes into paths and filters as it is."""


class SignIn(Strict):
    token: str | None = Field(None, repr=False)
    """An access token, as from `gcloud auth print-access-token`."""
    token_file: Path | None = None
    """A file that holds an access token. It is read for each request."""
    credentials_file: Path | None = None
    """A service account's key, or another of Google's credentials files."""
    default_credentials: bool = False
    """Whether to use Google's Application Default Credentials, which may contact the metadata server."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.credentials_file, self.default_credentials))) != 1:
            raise ValueError(f"must have one of {_WAYS}")
        return self


class Settings(Connection):
    credentials_cure: ClassVar[str] = "check the credentials; reads need roles/compute.viewer on the project"
    path_cure: ClassVar[str] = "check the name, the zone and 'project'"

    url: str = "https://compute.googleapis.com/compute/v1"
    """The address of the Compute Engine API, ending in `/compute/v1`."""
    project: str
    """The id of the Google Cloud project to read."""
    credentials_file: Path | None = None
    """A service account's key, or another of Google's credentials files. It needs the `gce` extra."""
    default_credentials: bool = False
    """Whether to use Google's Application Default Credentials, which may contact the metadata server. It needs the
    `gce` extra."""
    actions: SignIn | None = None
    """Other credentials, used only to apply approved fixes; give exactly one of its keys. Without it, fixes use the
    same credentials as reads."""

    @field_validator("project")
    @classmethod
    def _an_id(cls, project: str) -> str:
        if not re.fullmatch(r"(?:[a-z0-9][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]*", project := project.strip()):
            raise ValueError("must be a project's id, like shop-prod")
        return project

    @model_validator(mode="after")
    def _signed_in(self) -> Self:
        ways = (self.token, self.token_file, self.auth_header, self.credentials_file, self.default_credentials)
        if not any(ways) and self.url == Settings.model_fields["url"].default:
            raise ValueError(f"must have one of {_WAYS}")
        return self

    @property
    def for_actions(self) -> "Settings":
        return self.model_copy(update={"auth_header": None, **dict(self.actions)}) if self.actions else self
