"""`packs.gce` in the configuration."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rootcall.core.values import Strict
from rootcall.plugin.http import Connection

_WAYS = "'token', 'token_file', 'credentials_file' or 'default_credentials: true'"


def _named(name: str) -> str:
    if not re.fullmatch(r"[a-z][-a-z0-9]{0,62}", name):
        raise ValueError("must be a name of a-z, 0-9 and hyphens")
    return name


Name = Annotated[str, AfterValidator(_named)]
"""Of an instance, a group, a zone or a region. It goes into paths and filters as it is."""


class SignIn(Strict):
    token: str | None = Field(None, repr=False)
    token_file: Path | None = None
    credentials_file: Path | None = None
    default_credentials: bool = False
    """Google's own search, which ends at the metadata server. So it is made only if asked for."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.credentials_file, self.default_credentials))) != 1:
            raise ValueError(f"must have one of {_WAYS}")
        return self


class Settings(Connection):
    credentials_cure: ClassVar[str] = "check the credentials; reads need roles/compute.viewer on the project"
    path_cure: ClassVar[str] = "check the name, the zone and 'project'"

    url: str = "https://compute.googleapis.com/compute/v1"
    project: str
    credentials_file: Path | None = None
    default_credentials: bool = False
    actions: SignIn | None = None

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
