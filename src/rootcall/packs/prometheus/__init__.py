"""Prometheus, and servers with its API: Thanos, Mimir, VictoriaMetrics, Amazon's managed service."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.packs.prometheus import conditions
from rootcall.packs.prometheus.api import Api
from rootcall.packs.prometheus.feed import gather
from rootcall.packs.prometheus.follow_up import follow_up
from rootcall.packs.prometheus.settings import Settings
from rootcall.packs.prometheus.skill import skill_of
from rootcall.packs.prometheus.tools import PrometheusTools
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated
from rootcall.sdk.technologies import in_use


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.prometheus")
    api, catalogue = Api(settings), in_use()
    skills = [skill_of(name, api, queries) for name, queries in settings.watch.items()]
    if settings.discover and conditions.NAME not in settings.watch:
        skills.append(conditions.conditions_skill(api, catalogue.technologies))
    return Pack(
        name="prometheus",
        tools=PrometheusTools(api, settings).tools(),
        feed=partial(gather, settings, catalogue.technologies),
        follow_up=partial(follow_up, settings, catalogue.technologies),
        skills=skills,
        probe=api.probe,
        secrets=settings.secrets,
        close=api.close,
    )
