"""The Slack pack's settings."""

import re
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from rootcall.plugin import AccessRole
from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.times import Duration, ZoneName

USER_ID = re.compile(r"[UW][A-Z0-9]{2,20}")


class User(Strict):
    role: AccessRole
    """What they may do: `operator` starts cases and asks questions, and `approver` also approves fixes."""
    name: str | None = None
    """Their name in the audit log and in `remedy.approvers`. By default, `slack:` and their member ID."""
    namespaces: Names | None = None
    """The only namespaces whose cases they may start or act on. By default, all."""
    groups: Names = ()
    """The groups that they belong to, for `remedy.approvers`, `remedy.access_review` and `server.authoriser`."""


class Settings(Strict):
    token: str | None = None
    """The Slack app's bot token. Give either this or `webhook_url`."""
    channel: str | None = None
    """The channel, by name or ID, to which cases are posted. Without it, only mentions and routed cases are posted."""
    escalation_channel: str | None = None
    """A channel to which a case is also posted when it needs a person."""
    channels: dict[str, str] = Field(default_factory=dict)
    """More channels, each under a name of yours. A route sends to one as `slack-NAME`."""
    signing_secret: str | None = None
    """The app's signing secret, for receiving clicks and mentions at `/api/v1/webhooks/slack`."""
    app_token: str | None = None
    """An app-level token, for receiving clicks and mentions over Socket Mode. With neither this nor `signing_secret`,
    messages have no buttons and mentions go unanswered."""
    users: dict[str, User] = Field(default_factory=dict)
    """Each person's access, by Slack member ID, such as `U024BE7LH`. A bare role will do as the value."""
    default_role: AccessRole = AccessRole.VIEWER
    """The role of anyone in your workspace who is not in `users`. People from other workspaces are viewers."""
    webhook_url: str | None = None
    """An incoming webhook to post to, in place of a bot. It allows no threads, buttons or questions."""
    escalation_webhook_url: str | None = None
    """A second incoming webhook, for cases that need a person. It goes with `webhook_url`."""
    timezone: ZoneName = "UTC"
    """The time zone of times in a mention that name none."""
    url: str = "https://slack.com/api"
    """The address of Slack's Web API."""
    timeout: Duration = Field(10.0, ge=1)
    """How long one request to Slack may take."""

    @field_validator("token", "signing_secret", "app_token")
    @classmethod
    def _one_word(cls, secret: str | None) -> str | None:
        if secret is not None and not re.fullmatch(r"[!-~]+", secret.strip()):
            raise ValueError("must be one word, and not empty")
        return secret and secret.strip()

    @field_validator("webhook_url", "escalation_webhook_url", "url")
    @classmethod
    def _address(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[!-~]*)?", url.strip(), re.ASCII):
            raise ValueError("must be an address that starts with https://")
        return url and url.strip()

    @field_validator("users", mode="before")
    @classmethod
    def _by_id(cls, users: Any) -> Any:
        if not isinstance(users, dict):
            return users
        if wrong := [name for name in users if not USER_ID.fullmatch(str(name))]:
            raise ValueError(f"must be keyed by member ID, like U024BE7LH; anyone can take a name such as {wrong[0]!r}")
        return {name: {"role": user} if isinstance(user, str) else user for name, user in users.items()}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.token) == bool(self.webhook_url):
            raise ValueError("must have either 'token', a bot's, or 'webhook_url'")
        if self.token and self.escalation_webhook_url:
            raise ValueError("with a token, escalations go to 'escalation_channel', not to a webhook")
        of_bots = ("channel", "escalation_channel", "channels", "signing_secret", "app_token")
        if needless := [name for name in of_bots if self.webhook_url and getattr(self, name)]:
            raise ValueError(f"'{needless[0]}' needs 'token'; an incoming webhook only posts, to its own channel")
        if self.token and not (self.channel or self.channels or self.listens):
            raise ValueError("'channel' is required; quote a name that starts with #, or YAML reads a comment")
        return self

    @property
    def listens(self) -> bool:
        return bool(self.signing_secret or self.app_token)

    @property
    def destinations(self) -> dict[str, str | None]:
        """Each destination's name, and its channel."""
        return {"slack": self.channel} | {f"slack-{name}": channel for name, channel in self.channels.items()}

    @property
    def secrets(self) -> list[str]:
        hooks = [url.rpartition("/")[2] for url in (self.webhook_url, self.escalation_webhook_url) if url]
        return list(filter(None, [self.token, self.signing_secret, self.app_token, *hooks]))
