"""Robusta, both ways: its findings and its runner's questions come in, and its playbook actions can be proposed."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.packs.robusta import chat, findings
from rootcall.packs.robusta.playbooks import PlaybookAction, Runner, Settings
from rootcall.plugin import Pack, Source
from rootcall.sdk.settings import validated

SOURCES = (
    Source("robusta", findings.receive),
    Source("robusta-investigate", chat.investigate, "/api/investigate"),
    Source("robusta-stream", partial(chat.investigate, stream=True), "/api/stream/investigate"),
    Source("robusta-chat", chat.chat, "/api/chat"),
    Source("robusta-issue-chat", chat.issue_chat, "/api/issue_chat"),
    Source("robusta-conversation", chat.conversation, "/api/conversation"),
)


def load(settings: Mapping[str, Any]) -> Pack:
    """Load the pack. With no settings it only receives requests, and contacts nothing."""
    if not settings:
        return Pack(name="robusta", sources=SOURCES)
    runner = Runner(validated(Settings, settings, "packs.robusta"))
    return Pack(
        name="robusta",
        sources=SOURCES,
        actions=[PlaybookAction(name, runner) for name in runner.settings.actions],
        probe=runner.probe,
        secrets=runner.settings.secrets,
        close=runner.client.close,
    )
