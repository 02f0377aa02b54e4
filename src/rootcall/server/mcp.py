"""rootcall as an MCP server. It can investigate and read; nothing can be approved or changed through it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, TypeAlias

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from rootcall.app import intake, mapping
from rootcall.app.deciding import os_user
from rootcall.app.service import Service, open_service
from rootcall.app.wiring import Options
from rootcall.cases import steps
from rootcall.cases.briefs.brief import Brief
from rootcall.cases.briefs.evidence import evidence_brief
from rootcall.cases.briefs.report import report_brief
from rootcall.cases.briefs.system import Gathered, map_brief, timeline_brief
from rootcall.cases.gathering import discover
from rootcall.cases.tool_names import CALL_TOOL, FIND_TOOLS, OF_TRIAGE
from rootcall.cases.tool_selection import finders, unwrapped
from rootcall.core.access import AccessRole, Caller
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.evidence import Actor
from rootcall.core.report import CaseStatus
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.units import shortened
from rootcall.core.values import Strict, validated
from rootcall.plugin import Policy, Tool
from rootcall.render.markdown import markdown
from rootcall.server import views
from rootcall.server.dependencies import AppState
from rootcall.server.mcp_tools import (
    INSTRUCTIONS,
    OWN,
    Investigate,
    Look,
    ReadEvidence,
    ShowChanges,
    ShowMap,
    own_tool,
    within_budget,
)
from rootcall.server.request_schemas import USUAL_WAIT, NewCase
from rootcall.store import listing

RECENT_CASES = 50
LARGEST_RESOURCE = 4 * 2**20  # characters
_URI = re.compile(r"rootcall://cases/(\w+)(?:/evidence/(\w+))?")


Context: TypeAlias = ServerRequestContext[Any, Any]
Investigator: TypeAlias = Callable[[Investigate, Caller], Awaitable[str]]


class _Handlers:
    def __init__(
        self, service: Service, options: Options, caller_of: Callable[[Context], Caller], investigate: Investigator
    ) -> None:
        """`options` has any recording that is served, which then sets the time that is looked at."""
        self._service, self._options, self._caller_of, self._investigate = service, options, caller_of, investigate

    def server(self) -> Server[Any]:
        return Server(
            "rootcall",
            version=version("rootcall"),
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        caller, refusal = self._caller_of(context), self._service.access_control.refusal
        reads = {} if refusal(caller, "tool.call") else await self._read_tools(caller)
        own = [own_tool(name) for name in OWN if name not in reads and not refusal(caller, _action_of(name))]
        return types.ListToolsResult(tools=within_budget(own, reads))

    async def _read_tools(self, caller: Caller) -> dict[str, Tool]:
        """Return the tools that the caller may use. Those that need approval are left out: MCP cannot ask for it."""
        await discover(self._service.runtime)
        tools = self._service.runtime.toolbox.limited(caller.role, caller.namespaces).tools
        return {
            name: tool
            for name, tool in tools.items()
            if tool.for_model and tool.policy is Policy.AUTO and (name not in OWN or name in OF_TRIAGE)
        }

    async def _call_tool(self, context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        caller, service = self._caller_of(context), self._service
        try:
            name, arguments = unwrapped(call.arguments or {}) if call.name == CALL_TOOL else (call.name, call.arguments)
            await service.access_control.require(caller, _action_of(name))
            if name not in OWN or (name in OF_TRIAGE and name in await self._read_tools(caller)):
                return await self._read(caller, name, arguments or {})
            return await self._answer(caller, validated(OWN[name], arguments or {}, "bad arguments"))
        except RootcallError as error:
            return _tool_result(service.runtime.redactor.text(str(error)), failed=True)

    async def _answer(self, caller: Caller, asked: Strict) -> types.CallToolResult:
        if isinstance(asked, Investigate):
            return await asyncio.to_thread(self._report, caller, await self._investigate(asked, caller), asked.full)
        if isinstance(asked, ReadEvidence):
            brief = await asyncio.to_thread(self._evidence, caller, asked)
        elif isinstance(asked, ShowMap):
            brief = await asyncio.to_thread(map_brief, await self._look(caller, asked), asked.component, asked.depth)
        else:
            assert isinstance(asked, ShowChanges)
            brief = await asyncio.to_thread(timeline_brief, await self._look(caller, asked), asked.component)
        return _tool_result(brief.text())

    def _report(self, caller: Caller, case: str, full: bool) -> types.CallToolResult:
        record = self._service.store.case(case)
        about = {"id": record.id, "status": record.status.value}
        if record.report is None:
            return _tool_result(f"Case {case} is {record.status}, and has no report.", about, failed=True)
        if full:
            view = views.case_view(self._service, caller, record)
            return _tool_result(markdown(record.report), view.model_dump(mode="json", exclude={"charts"}))
        brief = report_brief(record.report, **about)
        return _tool_result(brief.text(), brief.with_calls())

    def _evidence(self, caller: Caller, asked: ReadEvidence) -> Brief:
        record = self._service.access_control.case(caller, asked.case)
        evidence = views.evidence_of(self._service, caller, record, asked.id.strip(" []").lower())
        return evidence_brief(record.id, evidence, record.report, asked.search, asked.offset, raw=asked.raw)

    async def _look(self, caller: Caller, asked: Look) -> Gathered:
        """Return what a case read or, with none, read the sources in a new one."""
        runtime, access_control = self._service.runtime, self._service.access_control
        if asked.case:
            if asked.namespace or asked.start or asked.end:
                raise InputError("a case has its own namespace and window; give either the case or those")
            record = await asyncio.to_thread(access_control.case, caller, asked.case)
            access_control.require_all_of(caller, record)
            return await asyncio.to_thread(mapping.stored, runtime.store, record, runtime.topology)
        terms = _terms(caller, asked.namespace)
        await access_control.require(caller, "tool.call", terms.namespace)
        window = await mapping.window_of(runtime, self._options, asked.start, asked.end)
        gathered = await mapping.look_with(runtime, window, terms)
        await asyncio.to_thread(runtime.store.audit.add, caller.name, "tool.called", gathered.case, tool="system_map")
        return gathered

    async def _read(self, caller: Caller, name: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        runtime, reads = self._service.runtime, await self._read_tools(caller)
        window = await mapping.window_of(runtime, self._options, None, None)
        if name == FIND_TOOLS:
            find = finders(list(reads.values()), {})[0]
            return _tool_result(runtime.redactor.text((await find.run(find.bind(arguments, window))).data))
        if name not in reads:
            raise InputError(f"there is no tool {shortened(name, 80)!r} that {caller.name} can call over MCP")
        signal = Signal(kind=SignalKind.CALL, title=name, time=time.time())
        case = await asyncio.to_thread(runtime.open, signal, window, _terms(caller, None))
        await asyncio.to_thread(runtime.store.audit.add, caller.name, "tool.called", case.id, tool=name)
        async with case.worked():
            evidence = await case.gateway.call(name, arguments, Actor.MODEL)
        return _tool_result(f"{evidence.brief()}\n(case {case.id})", failed=evidence.failed)

    async def _list_resources(
        self, context: Context, asked: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        caller, service = self._caller_of(context), self._service
        try:
            await service.access_control.require(caller, "case.list")
            wanted, cursor = listing.Filter(within=caller.namespaces), asked.cursor if asked else None
            items, following = await asyncio.to_thread(
                listing.page, service.store.database, wanted, RECENT_CASES, cursor
            )
        except RootcallError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        resources = [
            types.Resource(
                uri=f"rootcall://cases/{listed.id}",
                name=listed.title,
                description=listed.summary,
                mime_type="application/json",
            )
            for listed in items
            if not service.access_control.refusal(caller, "case.read", listed.namespace)
        ]
        return types.ListResourcesResult(resources=resources, next_cursor=following)

    async def _list_templates(self, _context: Context, _: object) -> types.ListResourceTemplatesResult:
        known = {"case": "rootcall://cases/{case}", "evidence": "rootcall://cases/{case}/evidence/{id}"}
        return types.ListResourceTemplatesResult(
            resource_templates=[
                types.ResourceTemplate(name=name, uri_template=uri, mime_type="application/json")
                for name, uri in known.items()
            ]
        )

    async def _read_resource(
        self, context: Context, asked: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        caller, service = self._caller_of(context), self._service

        def read() -> str:
            if not (match := _URI.fullmatch(str(asked.uri))):
                raise InputError("a resource is rootcall://cases/CASE, or that with /evidence/ID")
            record = service.access_control.case(caller, match[1])
            if not match[2]:
                return views.case_view(service, caller, record).model_dump_json()
            text = views.WholeEvidence.of(views.evidence_of(service, caller, record, match[2])).model_dump_json()
            if len(text) > LARGEST_RESOURCE:
                raise InputError(f"{match[2]} is too large to send whole; page through it with evidence_read")
            return text

        try:
            text = await asyncio.to_thread(read)
        except RootcallError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=asked.uri, text=text, mime_type="application/json")]
        )


def _terms(caller: Caller, namespace: str | None) -> CaseOptions:
    return CaseOptions(caller=caller, namespace=namespace or (caller.namespaces[0] if caller.namespaces else None))


def _action_of(tool: str) -> str:
    return {"investigate": "case.start", "evidence_read": "case.read"}.get(tool, "tool.call")


def _tool_result(text: str, data: dict[str, Any] | None = None, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=data, is_error=failed)


def _http_caller(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.state.identity.caller
    return caller


def over_http(app_state: AppState) -> StreamableHTTPSessionManager:
    """Build the HTTP transport. It is stateless, so any process can answer any request."""

    async def investigate(asked: Investigate, caller: Caller) -> str:
        given = asked.model_dump(exclude={"full"}) | {"text": asked.text or (None if asked.alert else "What is wrong?")}
        case = await NewCase(**given, destinations=()).opened(app_state.service, caller)
        await app_state.waited(USUAL_WAIT, lambda: app_state.service.store.status(case) is not CaseStatus.OPEN)
        return case

    server = _Handlers(app_state.service, Options(), _http_caller, investigate).server()
    return StreamableHTTPSessionManager(server, stateless=True, json_response=True)


async def serve_stdio(options: Options) -> None:
    """Serve over stdio. No token is needed, since whoever starts the process already has its access."""
    caller = Caller(name=os_user().name, role=AccessRole.OPERATOR)
    async with open_service(options) as service, stdio_server() as (reading, writing):

        async def investigate(asked: Investigate, _caller: Caller) -> str:
            runtime = replace(service.runtime, models=()) if asked.no_model else service.runtime
            alert = None if asked.alert is None else intake.read_alert(asked.alert)
            case = await asyncio.to_thread(
                intake.open_case,
                runtime,
                text=asked.text,
                alert=alert,
                bundle=options.bundle,
                logged=await intake.logged_window(runtime, options),
                start=asked.start,
                end=asked.end,
                namespace=asked.namespace,
            )
            return (await steps.investigate(case)).case

        server = _Handlers(service, options, lambda _context: caller, investigate).server()
        await server.run(reading, writing, server.create_initialization_options())
