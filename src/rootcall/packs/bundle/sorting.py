"""Reads each file as what it is, and keeps an account of those that were passed over."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rootcall.packs.bundle.contents import Contents, counted
from rootcall.packs.bundle.folder import File, UnknownFileError, Upload
from rootcall.packs.bundle.own_files import READERS
from rootcall.plugin import InputError
from rootcall.sdk.reports import InputFile
from rootcall.sdk.text import plural
from rootcall.sdk.times import DAY

if TYPE_CHECKING:
    from rootcall.packs.kubernetes.recording import Recording

MOST_EXPLAINED = 3  # files whose problems are spelled out in an error or among the blind spots
HALF_A_YEAR = 182 * DAY

_ONE_OF = ("incident.json", "series.json", "evidence.jsonl")
_PLAIN_NAMES = ("incident.json", "series.json", "metrics.csv", "logs.jsonl", "k8s.json")
"""Those of a bundle's own names that anyone might give to a file of another format."""
_OWN_LINE = re.compile(rb'(?is)(?=.*"service" *:)(?=.*"message" *:)')
_OTHER_TIME = re.compile(rb'(?!.*"time" *:).*"(?:@?timestamp|ts)" *:')


@dataclass
class Reading:
    contents: list[tuple[File, Contents]] = field(default_factory=list)
    cluster: "Recording | None" = None
    """The objects and the pods' logs of all the dumps."""
    problems: list[tuple[File, InputError]] = field(default_factory=list)

    def attempt(self, file: File, read: Callable[[], Contents | None]) -> bool:
        """Keep what a file holds, or its problem. Return False if the reader left it to another."""
        try:
            contents = read()
        except InputError as error:
            self.problems.append((replace(file, data=b""), error))
            return True
        if contents is not None:
            self.contents.append((replace(file, data=b""), contents))
        return contents is not None

    @property
    def files(self) -> list[InputFile]:
        """An exported case is listed as one, since nobody chose its files."""
        export = next((file for file, held in self.contents if held.incident and held.incident.export), None)
        read, exported = list[InputFile](), list[Contents]()
        for file, held in self.contents:
            if export and file.own_name and export.path.parent in file.path.parents:
                exported += [] if file.in_baseline else [held]
            else:
                read.append(InputFile(name=file.name, read_as=held.read_as, detail=held.detail))
        if export:
            sizes = (held.detail.partition(" of ")[0] for held in exported if held.metrics or held.records)
            name = export.path.parent.name or export.name
            read.append(InputFile(name=name, read_as="exported case", detail=", ".join(sizes)))
        passed = (InputFile(name=file.name, detail=_reason(file, error)) for file, error in self.problems)
        return _without_top_folder(sorted((*read, *passed), key=lambda file: (file.read_as is None, file.name)))

    @property
    def losses(self) -> list[str]:
        """Blind spots for the files that may hold evidence, and could not be read."""
        lost = [f"{error}." for _, error in self.problems if not isinstance(error, UnknownFileError)]
        more = len(lost) - MOST_EXPLAINED
        return [*lost[:MOST_EXPLAINED], *([f"{plural(more, 'more file')} could not be read."] if more > 0 else [])]


def _without_top_folder(files: list[InputFile]) -> list[InputFile]:
    """Leave out the one folder that an archive wraps all of its files in."""
    tops = {"".join(file.name.partition("/")[:2]) for file in files}
    if len(tops) > 1 or not (top := "".join(tops)).endswith("/") or top == "cluster-resources/":
        return files
    return [file.model_copy(update={"name": file.name.removeprefix(top)}) for file in files]


def _reason(file: File, error: InputError) -> str:
    return str(error).removeprefix(file.name).lstrip(" ,:").removeprefix("is ")


def read_files(files: list[File], given: Sequence[Path | Upload]) -> Reading:
    """Read the files, taking each out of the list so that its bytes can be freed."""
    reading, others = Reading(), list[File]()
    files[:] = _without_older_copies(files)[::-1]
    while files:
        file = files.pop()
        if file.own_name:
            reading.contents.append((replace(file, data=b""), _own(file)))
        elif file.problem:
            reading.problems.append((file, file.problem))
        else:
            others.append(file)
    for name in _ONE_OF:
        if len(same := [file.name for file, _ in reading.contents if file.own_name == name]) > 1:
            raise InputError(f"there is more than one {name}, as {same[0]} and {same[1]}; give one bundle at a time")
    logs = _read_all_but_logs(reading, others) if others else []
    _gather_cluster(reading)
    if logs:
        _read_logs(reading, logs)
    if not reading.contents:
        raise _nothing_read(reading, given)
    return reading


def _without_older_copies(files: list[File]) -> list[File]:
    """In a bundle that has an `incident.json`, pass over a file of its own that it also has in a folder above."""
    own = [file for file in files if file.own_name]
    if not any(file.own_name == "incident.json" for file in own):
        return files
    folders = {(file.own_name, file.in_baseline, file.path.parent) for file in own}
    return [
        replace(file.passed("named like a file in a folder above it"), path=file.path.parent)
        if file.own_name and any((file.own_name, file.in_baseline, above) in folders for above in file.path.parents[1:])
        else file
        for file in files
    ]


def _own(file: File) -> Contents:
    """Read one of a bundle's own files. A mistake in it is an error, unless it is plainly of another format."""
    if file.problem:
        raise file.problem
    assert file.own_name is not None
    first_line = file.data[:4096].lstrip().partition(b"\n")[0] if file.own_name == "logs.jsonl" else b""
    try:
        return _foreign(file) if _OTHER_TIME.match(first_line) else READERS[file.own_name](file)
    except InputError as error:
        if file.own_name in _PLAIN_NAMES and not _OWN_LINE.match(first_line):
            with suppress(InputError):
                return _foreign(file)
        raise error from None


def _foreign(file: File) -> Contents:
    from rootcall.packs.bundle.formats import contents_of
    from rootcall.packs.bundle.formats.logs import read_log, writers

    contents = contents_of(file)
    if contents is None and file.own_name != "logs.jsonl":
        raise file.unknown("in no known format")
    return replace(contents or read_log(file, writers([file], ())[0]), foreign=True)


def _read_all_but_logs(reading: Reading, files: list[File]) -> list[File]:
    """Return the files that can only be logs. Those are read last, since a cluster may say whose they are."""
    from rootcall.packs.bundle.formats import contents_of, split_session

    is_bundle = any(contents.incident or (file.own_name and not file.named) for file, contents in reading.contents)

    def read(file: File) -> Contents | None:
        contents = None if _is_pod_log(file) else contents_of(file)
        if contents and contents.alert and (is_bundle or any(earlier.alert for _, earlier in reading.contents)):
            raise file.unknown("an alert; give it with --alert")
        return contents

    parts = (part for file in files for part in split_session(file))
    return [part for part in parts if not reading.attempt(part, partial(read, part))]


def _is_pod_log(file: File) -> bool:
    """Return whether this is a pod's log in a support bundle, and pass over what such a bundle has beside those."""
    if "cluster-resources" not in file.path.parts or file.named:
        return False
    if file.path.suffix == ".yaml":
        raise file.unknown("the collector's second copy, in YAML")
    if file.path.name.endswith("-errors.log"):
        raise file.unknown("the collector's note that it could not read a log")
    return file.path.suffix == ".log"


def _gather_cluster(reading: Reading) -> None:
    """Join the dumps. A manifest says only what should be, so it gives way to anything that says what is."""
    dumps = [(file, contents) for file, contents in reading.contents if contents.cluster is not None]
    has_text = any(contents.printout for _, contents in reading.contents)
    if not (dumps or has_text):
        return
    from rootcall.packs.kubernetes.recording import Recording

    manifests = {file.name for file, contents in dumps if contents.is_manifest and not file.own_name}
    if len(manifests) < len(reading.contents):
        reading.contents = [(file, contents) for file, contents in reading.contents if file.name not in manifests]
        reason = "a manifest, which does not say what is running"
        reading.problems += ((file, file.unknown(reason)) for file, _ in dumps if file.name in manifests)
    recordings = [contents.cluster for _, contents in reading.contents if contents.cluster is not None]
    if recordings or has_text:
        reading.cluster = recordings[0] if recordings else Recording()
        for recording in recordings[1:]:
            reading.cluster.update(recording)


def _read_logs(reading: Reading, files: list[File]) -> None:
    from rootcall.packs.bundle.formats.logs import read_log, writers

    cluster = reading.cluster
    pods = {pod.name: pod for pod in cluster.resources("Pod")} if cluster is not None else {}
    if cluster is not None and any("cluster-resources" in file.path.parts for file, _ in reading.contents):
        from rootcall.packs.bundle.formats.clusters import read_pod_log

        files = [file for file in files if not reading.attempt(file, partial(read_pod_log, file, cluster, pods))]
    printed = (made for _, held in reading.contents if held.printout for made in held.printout.objects)
    shown = list(pods.values())
    if cluster is not None:
        from rootcall.packs.kubernetes.objects import Resource

        shown += (Resource(made) for made in printed if made["kind"] == "Pod")
    ends = [window.end for _, contents in reading.contents if (window := contents.window)]
    for file, writer in zip(files, writers(files, shown), strict=True):
        # A line with no year takes it from the file's time, which for a copy may be long after the other data.
        dated = replace(file, modified=min(file.modified, max(ends) + HALF_A_YEAR)) if ends else file
        reading.attempt(file, partial(read_log, dated, writer))


def _nothing_read(reading: Reading, given: Sequence[Path | Upload]) -> InputError:
    errors = sorted((error for _, error in reading.problems), key=lambda error: isinstance(error, UnknownFileError))
    if len(errors) == 1:
        return InputError(str(errors[0]))
    if not errors:
        return InputError(f"there are no files in {given[0][0] if isinstance(given[0], tuple) else given[0]}")
    reasons = "; ".join(map(str, errors[:MOST_EXPLAINED])) + ("; …" if len(errors) > MOST_EXPLAINED else "")
    return InputError(f"none of the {counted(len(errors), 'file')} can be read: {reasons}")
