"""Tells what a file is from its content, and reads it. A reader is imported only when its format is met."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rootcall.packs.bundle.contents import Contents
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.noise import PROMPT, without_opening
from rootcall.sdk.text import decoded

HEAD = 2**16  # characters that say what a file is

_JSON = re.compile(r'\{\s*["}]|\[\s*(?:[\[{"]|\]\s*$)|null\s*$')
_COMMENT = re.compile(r'(?://|#).*\n\s*(?=[\[{]\s*[\[{"])')  # that someone put above JSON
# A few lines that a sign-in plugin or curl printed, above the start of a dump or a reply.
_PREFACE = re.compile(r'(?:[^\n{].*\n|\n){1,8}?(?=\{\s*"(?:apiVersion"|kind"|status": ?"success")|apiVersion: )')
_YAML = re.compile(r"^(?:- |  )?(?:apiVersion|kind): \S", re.MULTILINE)
_YAML_START = re.compile(r"(?:- )?(?:apiVersion|kind|metadata|items|data|spec|status):(?:\s|$)|---|#")
_DUMPED_LOG = "==== START logs for container "
_NOT_EVIDENCE = {
    re.compile(r"(?i)<(?:!doctype html|html)"): "a web page, perhaps one that asked you to sign in",
    re.compile(r"# (?:HELP|TYPE) \w+ "): "one scrape of /metrics, which has no history; save a range query",
}
_LOGS_COMMAND = re.compile(r"(?:^|\s)logs\s(.*)")
_FLAG = re.compile(r"(?<!\S)(?:(?:-[ncl]|--(?:namespace|container|tail|since|context|selector))\s+\S+|-\S+)")


def contents_of(file: File) -> Contents | None:
    """Read a file in any format but a log's. None means that it can only be a log, if it is anything."""
    whole = decoded(file.data)
    text, said = without_opening(whole)
    is_data = _JSON.match(text) or _YAML_START.match(text) or text.startswith(_DUMPED_LOG)
    if preface := _COMMENT.match(text) or (None if is_data else _PREFACE.match(text, 0, HEAD)):
        text = text[preface.end() :]
    if not text:
        raise file.unknown(f"only kubectl's message: {said[-1]}" if said else "empty")
    for pattern, what in _NOT_EVIDENCE.items():
        if pattern.match(text):
            raise file.unknown(what)
    if text.startswith(_DUMPED_LOG) or (_YAML_START.match(text) and _YAML.search(text, 0, HEAD)):
        from rootcall.packs.bundle.formats.clusters import read_dump

        return read_dump(file, text, said)
    if _JSON.match(text):
        from rootcall.packs.bundle.formats.documents import read_json

        return read_json(file, text, said)

    from rootcall.packs.bundle.formats.panels import read_sheet
    from rootcall.packs.bundle.kubectl import is_printout, read_printout

    return read_printout(file, whole) if is_printout(text) else read_sheet(file, text)


def split_session(file: File) -> Iterator[File]:
    """Yield the output of each kubectl command in a copy of a terminal, or else the file itself."""
    if file.problem or not PROMPT.match(decoded(file.data[:HEAD]).lstrip("\n `")):
        yield file
        return
    text = decoded(file.data).lstrip("\n `")
    commands = list(PROMPT.finditer(text))
    ends = [*(command.start() for command in commands[1:]), len(text)]
    for number, (command, end) in enumerate(zip(commands, ends, strict=True), 1):
        name = f"{file.name}, command {number}" if len(commands) > 1 else file.name
        logs = _LOGS_COMMAND.search(command["arguments"].partition("|")[0])
        path = file.path.parent / "output.txt"
        if logs and (words := _FLAG.sub("", logs[1]).split()):
            previous = "-previous" if re.search(r"(?<!\S)(?:-p|--previous)\b", logs[1]) else ""
            path = file.path.parent / f"{words[0].rpartition('/')[2]}{previous}.log"
        yield replace(file, name=name, path=path, data=text[command.end() + 1 : end].encode())
