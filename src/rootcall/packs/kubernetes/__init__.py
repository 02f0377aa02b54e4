"""Kubernetes, live or recorded: tools, and checks that name causes. docs/kubernetes.md is its manual."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rootcall.packs.kubernetes.causes import CAUSES
from rootcall.packs.kubernetes.feed import follow_up, gather
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.settings import Settings
from rootcall.packs.kubernetes.snapshot import listing
from rootcall.packs.kubernetes.source import Source
from rootcall.packs.kubernetes.tools import KubernetesTools
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated
from rootcall.sdk.text import listed


def pack_of(sources: Sequence[Source]) -> Pack:
    return Pack(
        name="kubernetes",
        tools=KubernetesTools(sources).tools(),
        feed=partial(gather, sources),
        follow_up=partial(follow_up, sources),
        causes=CAUSES,
    )


def load(raw: Mapping[str, Any]) -> Pack:
    from rootcall.packs.kubernetes.actions import ClusterClient, actions_on  # a recording needs no HTTP client
    from rootcall.packs.kubernetes.api import Api
    from rootcall.packs.kubernetes.kubeconfig import access_of
    from rootcall.packs.kubernetes.skill import rollouts_tool, skills_of

    settings = validated(Settings, raw, "packs.kubernetes")
    accesses = {name: access_of(cluster_settings) for name, cluster_settings in settings.each().items()}
    apis = [
        Api(name, accesses[name], cluster_settings.namespaces, settings.timeout)
        for name, cluster_settings in settings.each().items()
    ]
    writing = {
        name: access_of(own)
        for name, cluster_settings in settings.each().items()
        if (own := cluster_settings.for_actions)
    }
    clients = [ClusterClient(api, accesses[api.name], (accesses | writing)[api.name], settings.timeout) for api in apis]

    async def describe_access(api: Api) -> str:
        version = await api.version()
        _, namespaces = await listing(api, BUILT_IN["Pod"], "", fields="metadata.name=rootcall-probe")
        where = "every namespace" if "" in namespaces else listed(list(namespaces))
        return f"{f'{api.name}: ' if api.name else ''}{version}, pods readable in {where}"

    async def probe() -> str:
        return "; ".join([await describe_access(api) for api in apis])

    async def close() -> None:
        await asyncio.gather(*(api.close() for api in apis), *(cluster_client.close() for cluster_client in clients))

    pack = pack_of(apis)
    pack = replace(pack, tools=[*pack.tools, rollouts_tool(apis)], skills=skills_of(apis, pack.tools))
    secrets = [secret for access in (*accesses.values(), *writing.values()) for secret in (access.token, access.basic)]
    return replace(pack, actions=actions_on(clients), probe=probe, close=close, secrets=secrets)
