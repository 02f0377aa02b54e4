"""`rootcall investigate` and `rootcall demo`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from rootcall.cli import briefs, flags, tickets
from rootcall.core.errors import InputError


def investigate(
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="What seems to be wrong, or a ticket's key or address.")
    ] = None,
    alert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An Alertmanager or Grafana payload; - for stdin.")
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="With --alert, investigate each rule that is firing, not only the latest.")
    ] = False,
    alertmanager: Annotated[
        str | None, typer.Option(metavar="URL", help="Investigate everything that is firing there.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            "--label", "--filter", metavar="MATCHER", help="With --alertmanager, like severity=page. Repeatable."
        ),
    ] = None,
    query: tickets.Query = None,
    tracker: tickets.TrackerName = None,
    limit: tickets.Limit = 20,
    update: tickets.Update = False,
    open_ticket: tickets.OpenTicket = None,
    bundle: flags.Bundle = None,
    logs: flags.Logs = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    host: flags.Host = False,
    namespace: flags.Namespace = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="When the trouble began, like now-20m.")] = None,
    end: flags.End = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="Answer with triage alone.")] = False,
    escalate: Annotated[bool, typer.Option("--escalate", help="Hand it to a person, and propose no fix.")] = False,
    toolsets: flags.Toolsets = None,
    schema: flags.Schema = None,
    json: flags.Json = False,
    brief: briefs.Flag = False,
    markdown: flags.Markdown = False,
    html: flags.Html = False,
    config: flags.Config = None,
) -> None:
    """Find what broke, from an alert, a ticket, saved files or a description."""
    json = json and not brief
    connected = any((alert, alertmanager, logs, prometheus, kubeconfig, host))
    if text and not connected and Path(text).suffix and os.path.lexists(text):  # --bundle was left out
        bundle, text = [*(bundle or ()), Path(text)], None
    form = flags.form_of(json=json, brief=brief, markdown=markdown, html=html)
    if alertmanager and (alert or bundle or html):
        raise InputError(
            "--alertmanager makes a report for each alert, so it goes with none of --alert, --bundle and --html"
        )
    if query is not None and html:
        raise InputError("--query makes a report for each ticket, so it does not go with --html")
    if each and (html or not alert):
        raise InputError("--each makes a report for each alert in --alert; give that too, and not --html")
    if label and not alertmanager:
        raise InputError("--label filters what --alertmanager pulls; give that too")
    if str(alert) == "-" and "-" in map(str, bundle or ()):
        raise InputError("only one of --alert and --bundle can be read from standard input")
    flags.require_bundle_alone(bundle, prometheus=prometheus, kubeconfig=kubeconfig, host=host)
    if html and text and text.endswith(".html") and " " not in text:
        raise InputError(f"--html prints the page; write it to a file with `--html > {text}`")

    from rootcall.app import intake
    from rootcall.app.wiring import Options, named_packs, open_runtime
    from rootcall.cases import steps
    from rootcall.cli import printing
    from rootcall.cli.running import Progress, run

    shape, progress = intake.read_schema(schema), Progress()
    saved = intake.read_alerts(alert) if alert and each else None
    given = intake.read_alert(alert) if alert and not each else None
    options = Options(
        config=config,
        bundle=intake.read_bundle(bundle),
        logs=intake.log_patterns(logs or ()),
        packs=named_packs(prometheus, kubeconfig, context) | {"alertmanager": {"url": alertmanager}},
        host=host,
        model=model,
        base_url=base_url,
        use_model=not no_model,
        toolsets=toolsets or (),
        **progress.hooks,
    )

    ticket_options = tickets.TicketOptions(update, open_ticket, query, tracker, limit)
    many = alertmanager or each or query is not None

    async def work() -> None:
        async with open_runtime(options) as runtime:
            named = await ticket_options.signals(runtime.packs, text, may_read=not (alert or alertmanager or bundle))
            signals = await intake.firing_alerts(options, label or []) if alertmanager else saved if each else named
            logged = await intake.logged_window(runtime, options)
            reports = []
            for signal in [given] if signals is None else signals:
                with progress:
                    case = intake.open_case(
                        runtime,
                        text=None if named and not many else text,
                        alert=signal,
                        bundle=options.bundle,
                        logged=logged,
                        start=start,
                        end=end,
                        namespace=namespace,
                        escalate=escalate,
                        schema=shape,
                    )
                    reports.append(await steps.investigate(case))
                if not (many and json):
                    if len(reports) > 1 and not brief:
                        printing.say("")
                    briefs.print_report(reports[-1], form)
                await ticket_options.write(runtime.packs, reports[-1])
            if many and (json or (brief and not reports)):
                printing.print_json({"items": [report.model_dump(mode="json") for report in reports]})
            elif not reports and not (alertmanager or each):
                printing.say("No ticket matches.")
            elif not reports:
                printing.say("Nothing is firing" + (" that matches." if label else "."))

    run(work())
    if given and (others := intake.not_investigated(given)):
        from rootcall.render.wording import one_line

        print(one_line(f"note: not investigated: {others}; add --each for a report on each"), file=sys.stderr)
    ticket_options.finish()


def demo(json: flags.Json = False, markdown: flags.Markdown = False, html: flags.Html = False) -> None:
    """Investigate a recorded incident, with no key and no network."""
    from importlib.resources import as_file, files

    from rootcall.app.api import investigate_async
    from rootcall.cli.running import run

    form = flags.form_of(json=json, markdown=markdown, html=html)
    with as_file(files("rootcall.app") / "demo.zip") as path:
        briefs.print_report(run(investigate_async(bundle=path, no_model=True, config={})), form)
