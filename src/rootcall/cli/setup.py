"""`rootcall init` and `rootcall doctor`."""

import json as jsonlib
import os
import re
import sys
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError, RootcallError

TEMPLATE = """\
# rootcall's configuration. ${{NAME}} is replaced by that environment variable.
packs:
{prometheus}
    # token_file: /var/run/secrets/prometheus/token
    # tenant: team-a
{kubernetes}

# With no model, triage answers alone. Keys come from the environment, such as ANTHROPIC_API_KEY.
{model}

# Who calls whom, where no metric says.
# topology:
#   frontend: [checkout, catalog]

# What a model should know: SLOs, owners, known oddities.
# notes: |
#   checkout's p95 must stay under 300 ms.
"""


def init(
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    from_holmes: Annotated[
        Path | None, typer.Option(metavar="CONFIG", help="Convert this HolmesGPT configuration.")
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("rootcall.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if there is one.")] = False,
) -> None:
    """Write a configuration file."""
    from rootcall.agent.models import choose
    from rootcall.app.loading import load_pack

    _require_free(config, force)
    if from_holmes:
        if prometheus or kubeconfig or context or model or base_url:
            raise InputError("--from-holmes takes its settings from that file; edit the result to add more")
        _convert(from_holmes, config, force)
        return
    if prometheus is None and kubeconfig is None and sys.stdin.isatty():
        prometheus = typer.prompt("Prometheus's URL", "http://localhost:9090")
    if prometheus:
        load_pack("prometheus", {"url": prometheus})
    cluster = {"kubeconfig": kubeconfig and str(kubeconfig.expanduser().absolute()), "context": context}
    if cluster := {key: value for key, value in cluster.items() if value}:
        load_pack("kubernetes", cluster)
    if model:
        choose(model, {}, base_url)
    elif base_url:
        raise InputError("--base-url needs --model, to name a model on that server")

    name, url = jsonlib.dumps(model), jsonlib.dumps(base_url)
    choice = f"model: {name}" if model else "# model: anthropic:claude-sonnet-5-5"
    text = TEMPLATE.format(
        prometheus=f"  prometheus:\n    url: {jsonlib.dumps(prometheus)}"
        if prometheus
        else "  # prometheus:\n    # url: http://localhost:9090",
        kubernetes="  kubernetes:" + "".join(f"\n    {key}: {jsonlib.dumps(value)}" for key, value in cluster.items())
        if cluster
        else "  # kubernetes:\n    # kubeconfig: ~/.kube/config",
        model=f"model: served\nmodels:\n  served:\n    model: {name}\n    base_url: {url}" if base_url else choice,
    )
    _write(config, text)
    print(f"Wrote {config}. `rootcall doctor` tries its connections.")


def _convert(source: Path, config: Path, force: bool) -> None:
    import yaml

    from rootcall.app.holmes import converted
    from rootcall.cli import terminal

    beside = config.with_name(f"{config.stem}-toolsets.yaml")
    done = converted(source, beside.name)
    documents = {config: done.config} | ({beside: {"toolsets": done.toolsets}} if done.toolsets else {})
    for path in documents:
        _require_free(path, force)
        if path.resolve() == source.expanduser().resolve():
            raise InputError(f"{path} is the file to convert; name another with --config")
    texts = {path: yaml.safe_dump(data, sort_keys=False, allow_unicode=True) for path, data in documents.items()}
    for path, text in texts.items():
        _write(path, text, private=True)  # it holds whatever credentials the original did
    terminal.say(
        "Carried over:" if done.carried else "Nothing was carried over.", *(f"  {line}" for line in done.carried)
    )
    if done.left:
        terminal.say("Not carried over:", *(f"  {key}: {why}" for key, why in done.left.items()))
    if unset := sorted(set(re.findall(r"(?<!\$)\$\{(\w+)\}", texts[config])) - os.environ.keys()):
        terminal.say(f"Set in the environment before use: {', '.join(unset)}")
    terminal.say(f"Wrote {' and '.join(map(str, texts))}. `rootcall doctor` tries its connections.")


def _require_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} already exists; edit it, or replace it with --force")


def _write(path: Path, text: str, *, private: bool = False) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            if private:
                path.chmod(0o600)
            file.write(text)
    except OSError as error:
        raise RootcallError(f"cannot write {path}: {error.strerror}") from None


def doctor(
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    logs: flags.Logs = None,
    end: flags.End = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    toolsets: flags.Toolsets = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Try each connection, and say how to fix any that fails and what cannot be seen."""
    from rootcall.app import intake
    from rootcall.app.doctor import examine
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import terminal
    from rootcall.cli.running import run

    packs = named_packs(prometheus, kubeconfig, context)
    patterns = intake.log_patterns(logs or ())
    options = Options(
        config=config, packs=packs, logs=patterns, model=model, base_url=base_url, toolsets=toolsets or ()
    )
    probes = run(examine(options, end))
    if json:
        terminal.print_json([vars(probe) for probe in probes])
    else:
        marks = {True: terminal.text("ok", "green"), False: terminal.text("FAILED", "bold red")}
        terminal.show(terminal.grid([marks[probe.ok], probe.name, probe.detail] for probe in probes if not probe.note))
        groups = groupby((probe for probe in probes if probe.note), lambda probe: probe.name)
        if notes := [["" if at else name, probe.detail] for name, group in groups for at, probe in enumerate(group)]:
            terminal.show("", terminal.text("Coverage", "bold"), terminal.grid(notes))
    if not all(probe.ok for probe in probes):
        raise typer.Exit(1)
