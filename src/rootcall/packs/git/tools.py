"""The reads of a repository: a model's log, diff and file, and those with which a case names its commits."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import Field

from rootcall.packs.git.deployments import Deployments
from rootcall.packs.git.patches import file_lines
from rootcall.packs.git.reader import MOST_PATHS, Repository, TooLargeError, checked_path, refs_of
from rootcall.packs.git.remotes import parse_remote
from rootcall.packs.git.repositories import Repositories
from rootcall.plugin import BackendError, InputError, Result, Tool, tool
from rootcall.sdk.diffs import MOST_SOURCES, Omitted, Release, Revision, source_lines
from rootcall.sdk.errors import understood
from rootcall.sdk.text import listed, no_such, plural, shortened

MOST_COMMITS = 200  # of a release; the newest are read
MOST_DIFF_LINES = 100_000  # of a release
LOG_COMMITS = 50
FILE_LINES = 200
AT_ONCE = 6  # requests or processes

Item = TypeVar("Item")
Found = TypeVar("Found")


def git_tools(repositories: Repositories, deployments: Deployments) -> list[Tool]:
    reads = _Reads(repositories)

    def confined(arguments: Mapping[str, Any], namespaces: Collection[str]) -> bool:
        return not arguments.get("repository") and repositories.is_within(arguments["component"], namespaces)

    own: list[Callable[..., Any]] = [reads.git_release, reads.git_paths, reads.git_sources]
    own += [deployments.git_deployments] if deployments.followed else []
    offered: list[Callable[..., Any]] = [reads.git_log, reads.git_diff, reads.git_file]
    return [tool(read, for_model=read in offered, confined=confined) for read in (*offered, *own)]


class _Reads:
    def __init__(self, repositories: Repositories) -> None:
        self._repositories = repositories

    async def git_log(self, component: str, ref: str = "HEAD", after: Annotated[str, "a ref"] = "") -> Result:
        """A component's commits, newest first."""
        repository = await self._named(component)
        with understood("the host's answer"):
            base = await _commit(repository, component, after, after) if after else None
            found = await repository.log(await _commit(repository, component, ref, ref), base, LOG_COMMITS + 1)
        lines = [f"{commit.id[:12]} {commit.date} {commit.author}: {commit.subject}" for commit in found[:LOG_COMMITS]]
        return Result(lines, cut=f"only the newest {LOG_COMMITS}" if found[LOG_COMMITS:] else None, echoes=())

    async def git_diff(self, component: str, ref: str, path: str = "") -> Result:
        """What one commit changed."""
        repository = await self._named(component)
        with understood("the host's answer"):
            (revision,) = await repository.log(await _commit(repository, component, ref, ref), None, 1)
            revision.files = [file for file in await repository.diff(revision) if path in file.path]
        lines = list(revision.lines())
        cut = f"only the first {MOST_DIFF_LINES:,} lines; give a path" if lines[MOST_DIFF_LINES:] else None
        return Result(lines[:MOST_DIFF_LINES], cut=cut, link=revision.url or None, echoes=())

    async def git_file(
        self, component: str, path: str, ref: str = "HEAD", line: Annotated[int, Field(ge=1)] = 1
    ) -> Result:
        """A file at a ref, from a line on."""
        repository, path = await self._named(component), checked_path(path)
        with understood("the host's answer"):
            commit = await _commit(repository, component, ref, ref)
            if (content := await repository.file(commit, path)) is None:
                return Result(None, warnings=(f"{commit[:12]} has no such file; paths start at the repository's top",))
        lines, last = file_lines(path, content), line - 1 + FILE_LINES
        cut = f"it has {len(lines)} lines; ask from line {last + 1} for more" if lines[last:] else None
        return Result(source_lines(path, lines[line - 1 : last], line), cut=cut, echoes=())

    async def git_release(
        self,
        component: str,
        repository: str | None = None,
        commit: str | None = None,
        version: str | None = None,
        previous_commit: str | None = None,
        previous_version: str | None = None,
    ) -> Result:
        """The commits that a release brought or took away, with their diffs. Empty if no repository is known."""
        if (found := await self._repositories.find(component, repository)) is None:
            return Result(None)
        if not (previous_commit or previous_version):
            raise BackendError("nothing says what ran before it; record each deploy, with its commit")
        with understood("the host's answer"):
            deployed = await _commit(found, component, commit, version)
            previous = await _commit(found, component, previous_commit, previous_version)
            brought = await found.log(deployed, previous, MOST_COMMITS + 1)
            lost = await found.log(previous, deployed, MOST_COMMITS + 1)
            revisions = [*brought, *(replace(revision, rolled_back=True) for revision in lost)]
            release = Release(found.name, found.folder, previous, deployed, revisions[:MOST_COMMITS])
            gaps = await _read_diffs(found, release.revisions)
        if revisions[MOST_COMMITS:]:
            gaps.insert(0, f"it has more than {MOST_COMMITS} commits, and only the newest {MOST_COMMITS} were read")
        return Result(list(release.lines()), cut="; ".join(gaps) or None, echoes=())

    async def git_paths(self, component: str, commit: str, repository: str | None = None) -> Result:
        """The paths of the files at a commit, the component's own first."""
        found = await self._named(component, repository)
        with understood("the host's answer"):
            paths = await found.paths(await _commit(found, component, commit, None))
        paths.sort(key=lambda path: not path.startswith(found.folder))
        return Result(paths[:MOST_PATHS], cut=f"only {MOST_PATHS:,}" if paths[MOST_PATHS:] else None, echoes=())

    async def git_sources(self, component: str, commit: str, paths: list[str], repository: str | None = None) -> Result:
        """Whole files at a commit. Those that are missing or too large are left out."""
        found = await self._named(component, repository)

        async def read(path: str) -> list[str]:
            try:
                content = await found.file(resolved, checked_path(path))
            except (TooLargeError, InputError):
                return []
            return [] if content is None else source_lines(path, file_lines(path, content))

        with understood("the host's answer"):
            resolved = await _commit(found, component, commit, None)
            files = await _each(read, paths[:MOST_SOURCES])
        return Result([line for file in files for line in file], echoes=())

    async def _named(self, component: str, url: str | None = None) -> Repository:
        """A model may give a repository's URL in place of a component's name."""
        if found := await self._repositories.find(component, component if parse_remote(component) else url):
            return found
        raise InputError(no_such("component with a repository", component, self._repositories.settings))


async def _commit(repository: Repository, component: str, commit: str | None, version: str | None) -> str:
    for ref in refs_of(component.rpartition("/")[2], commit, version):
        if found := await repository.resolve(ref):
            return found
    names = " or ".join(repr(shortened(name, 80)) for name in dict.fromkeys([commit, version]) if name)
    raise BackendError(f"{repository.name} has no commit or tag {names}: {repository.why_missing()}")


async def _read_diffs(repository: Repository, revisions: list[Revision]) -> list[str]:
    """Give each commit its diff, and return what had to be left out."""
    room, too_large = MOST_DIFF_LINES, []

    async def read(revision: Revision) -> None:
        nonlocal room
        try:
            files = await repository.diff(revision)
        except TooLargeError:
            files = None
        size = sum(len(hunk.lines) for file in files or () for hunk in file.hunks)
        if files is None or size > room:
            too_large.append(revision.id[:12])
        else:
            revision.files, room = files, room - size

    # A commit with no parent is where a shallow clone ends. Its diff would be every file there is.
    await _each(read, (revision for revision in revisions if revision.parents))
    gaps = [f"the diff of {listed(sorted(too_large))} is too large"] if too_large else []
    files = [file for revision in revisions for file in revision.files]
    if large := {file.path for file in files if file.omitted == Omitted.TOO_LARGE}:
        gaps.append(f"the changes to {plural(len(large), 'file')} are too large: {listed(sorted(large), 3)}")
    if not all(revision.parents for revision in revisions):
        gaps.append(f"the history does not reach back to the previous release: {repository.why_missing()}")
    return gaps


async def _each(work: Callable[[Item], Awaitable[Found]], items: Iterable[Item]) -> list[Found]:
    """Work on a few items at once. The first failure stops the rest, so that a rate limit is not run into again."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def in_turn(item: Item) -> Found:
        async with slots:
            return await work(item)

    tasks = [asyncio.ensure_future(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
