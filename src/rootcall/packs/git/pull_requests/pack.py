"""Adds the actions to the git pack, with the destination that comments their verdicts."""

from dataclasses import replace
from functools import partial

from rootcall.packs.git.hosts import Hosts
from rootcall.packs.git.pull_requests import texts
from rootcall.packs.git.pull_requests.actions import DESTINATION, Revert, SetValue
from rootcall.packs.git.pull_requests.allowed import AllowedRepositories
from rootcall.packs.git.pull_requests.clients import REPLY
from rootcall.packs.git.pull_requests.settings import PullRequestSettings
from rootcall.plugin import Delivery, Destination, News, Pack
from rootcall.sdk.errors import understood
from rootcall.sdk.outline import mark_of
from rootcall.sdk.reports import ProposalStatus


def with_pull_requests(pack: Pack, settings: PullRequestSettings, hosts: Hosts) -> Pack:
    repositories = AllowedRepositories(settings, hosts)

    async def probe() -> str:
        return "; ".join([await reach() for reach in (pack.probe, repositories.probe) if reach])

    async def close() -> None:
        await repositories.close()
        if pack.close:
            await pack.close()

    return replace(
        pack,
        # A value is offered first: it is the smaller change, and needs no build.
        actions=[SetValue(repositories, settings.sources), Revert(repositories)],
        destinations=[Destination(DESTINATION, partial(_comment, repositories), (News.VERIFIED,), default=False)],
        probe=probe,
        close=close,
    )


async def _comment(repositories: AllowedRepositories, delivery: Delivery) -> None:
    """Comment the verdict on the pull request, once. One that was closed without being merged gets no comment."""
    proposal, verdict = (delivery.report.proposal, delivery.report.verdict) if delivery.report else (None, None)
    if not (proposal and verdict and proposal.progress) or proposal.status is ProposalStatus.NOT_APPLIED:
        return
    if number := proposal.progress.memo.get("number"):
        client, mark = repositories.of(proposal.plan.connection), mark_of(proposal.id)
        with understood(REPLY):
            if not any(mark in comment for comment in await client.comments(number)):
                await client.comment(number, texts.comment_of(verdict, delivery.url, mark))
