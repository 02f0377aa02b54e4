"""Google Compute Engine: instances, managed groups, operations and consoles. docs/gce.md is its manual."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.packs.gce.actions import InstanceReset, RecreateInstance, Resize
from rootcall.packs.gce.api import Api
from rootcall.packs.gce.checks import CAUSES
from rootcall.packs.gce.feed import gather
from rootcall.packs.gce.settings import Settings
from rootcall.packs.gce.tools import tools_of
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated
from rootcall.sdk.text import plural


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.gce")
    reader, writer = Api(settings), Api(settings.for_actions, max_wait=0)

    async def probe() -> str:
        groups = await reader.groups()
        return f"project {settings.project}, {plural(len(groups.items), 'instance group')}"

    async def close() -> None:
        await reader.close()
        await writer.close()

    return Pack(
        name="gce",
        tools=tools_of(reader),
        feed=partial(gather, reader),
        actions=[kind(reader, writer) for kind in (InstanceReset, RecreateInstance, Resize)],
        causes=CAUSES,
        probe=probe,
        secrets=[*settings.secrets, *settings.for_actions.secrets],
        close=close,
    )
