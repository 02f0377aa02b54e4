"""Ways to use plugins as the commands do, inside the test's own process."""

import asyncio
from pathlib import Path

import yaml

from lab.servers import free_port
from rootcall.app.doctor import examine
from rootcall.app.intake import open_case
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.calls import call_by_hand, offered_tools
from rootcall.cases.steps import investigate

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"


def written(name, content):
    path = Path(name).absolute()
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
    return path


def with_runtime(work, **options):
    async def opened():
        async with open_runtime(Options(**{"keep": False, "config": {}} | options)) as runtime:
            return await work(runtime)

    return asyncio.run(opened())


def called(name, arguments=None, **options):
    return with_runtime(lambda runtime: call_by_hand(runtime, name, arguments or {}, None, None), **options)


def tools_of(**options):
    return {one.name: one for one in with_runtime(lambda runtime: offered_tools(runtime, None), **options)}


def investigated(text="what is wrong?", **options):
    return with_runtime(lambda runtime: investigate(open_case(runtime, text=text)), **options)


def failures(**options):
    """What `doctor` says has failed."""
    probes = asyncio.run(examine(Options(**{"config": {}} | options)))
    return [f"{probe.name}: {probe.detail}" for probe in probes if not probe.ok]


def every_pack(serve, bundle):
    """All on, with their actions. Each is pointed at a server that has nothing, or at a port that is closed."""
    url, closed = serve(lambda request: (404, {})).url, free_port()
    cluster = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": url}}],
        "users": [{"name": "a", "user": {"token": "dummy-token"}}],
    }
    plain = "alertmanager elasticsearch github grafana jaeger jira linear loki notion opensearch"
    database = f"postgresql://dummy@127.0.0.1:{closed}/dummy"
    packs = {
        name: {"url": url, "token": "dummy-token"} for name in f"{plain} pagerduty prometheus robusta tempo".split()
    }
    return packs | {
        "beam": {"node": "app@127.0.0.1", "port": closed, "cookie": "dummy-cookie"},
        "bundle": {"path": str(bundle)},
        "cloudwatch": {"region": "us-east-1", "url": url},
        "confluence": {"url": url, "token": "dummy-token", "spaces": ["OPS"]},
        "datadog": {"url": url, "api_key": "dummy-key", "app_key": "dummy-key"},
        "files": {"logs": [str(written("app.log", "2020-01-01T00:00:00Z INFO started\n"))]},
        "gce": {"url": url, "project": "dummy-project", "token": "dummy-token", "actions": {"token": "dummy-token"}},
        "git": {
            "repositories": {"shop": f"{url}/acme/shop"},
            "hosts": {url.removeprefix("http://"): {"kind": "gitea", "url": url, "write_token": "dummy-token"}},
            "pull_requests": {"repositories": [f"{url}/acme/shop"]},
        },
        "host": {},
        "kubernetes": {"kubeconfig": str(written("kubeconfig", cluster))},
        "mcp": {"url": url},
        "postgres": {"url": database, "actions": {"url": database}},
        "slack": {"token": "xoxb-dummy", "channel": "C1", "url": url},
        "webhook": {"send": {"hook": {"url": url, "secret": "dummy-secret-of-the-hook"}}},
    }
