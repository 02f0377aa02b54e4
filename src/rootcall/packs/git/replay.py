"""Answers a case's reads of a repository from an exported case, so that its replay names the same commits."""

from collections.abc import Sequence
from typing import Any

from rootcall.plugin import BackendError, Evidence, Pack, Result, Tool
from rootcall.sdk.diffs import PATHS_TOOL, RELEASE_TOOL, SOURCES_TOOL


def replay_pack(recorded: Sequence[Evidence]) -> Pack:
    return Pack(name="git", tools=[_tool(name, recorded) for name in (RELEASE_TOOL, PATHS_TOOL, SOURCES_TOOL)])


def _tool(name: str, recorded: Sequence[Evidence]) -> Tool:
    async def answer(**arguments: Any) -> Result:
        asked = (call for call in recorded if call.tool == name)
        keys = ("component", "commit", "version", "previous_commit", "previous_version")
        call = next(
            (call for call in asked if all(call.arguments.get(key) == arguments.get(key) for key in keys)), None
        )
        if call is None or call.failed:
            raise BackendError(call.digest if call else "the exported case did not read it")
        lines = call.data or []
        if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
            raise BackendError(f"the recording of {call.id} is not a list of lines")
        return Result(lines, cut=call.cut, echoes=())

    return Tool(name, "What the exported case read.", answer, for_model=False, json_schema={"type": "object"})
